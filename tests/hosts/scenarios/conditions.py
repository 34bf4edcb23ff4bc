"""Signals, files, URLs, processes and CI, as a model asks for them."""

from harness.claude import Claude
from harness.codex import Codex
from harness.lab import expect, expect_unmatched, scenario, scenario_for
from harness.project import git, make_repository, signal_target

NEEDS = ["codex", "claude"]
in_both_hosts = scenario_for(codex=Codex, claude=Claude)
GH = """#!/usr/bin/python3
# Stands in for gh. The commit in ~/green has passed; every other has failed.
import json, pathlib, re, sys
path, green = sys.argv[-1], (pathlib.Path.home() / "green").read_text()
body = {"total_count": 0, "workflow_runs": []}
if "/status" in path:
    body = {"total_count": 0, "statuses": []}
elif "check-runs" in path:
    check = {"id": 1, "name": "test", "status": "completed", "conclusion": "success" if green in path else "failure"}
    check |= {"head_sha": path.split("/")[4], "completed_at": "2020-01-01T00:00:00Z"}
    body = {"total_count": 1, "check_runs": [check]}
print("HTTP/2.0 200 OK\\r\\nContent-Type: application/json\\r\\n\\r\\n" + json.dumps(body))
"""


@in_both_hosts
def signal_left_by_an_earlier_session(lab, host_kind):
    make_repository(lab)
    yesterday = host_kind(lab).start()
    yesterday.main.call(yesterday.tool("signal", key="tests-pass")).output()
    yesterday.main.say("Done.")
    assert yesterday.process.wait() == 0
    today = yesterday.another_session()
    today.spawn("a").hears()
    expect_unmatched(today.wait(targets=signal_target("tests-pass"), timeout="5s").result())


@scenario
def signal_that_says_failed(lab):
    claude = Claude(lab).start()
    worker = claude.spawn("a")
    wait = claude.wait(targets=signal_target("migration"))
    worker.call(claude.tool("signal", key="migration", state="failed"))
    expect_unmatched(wait.result())


@scenario
def pid_that_the_sandbox_printed(lab):
    """The model passes on the only pid that it can know. The wait must follow that process, or be refused."""
    codex = Codex(lab).start()
    started = codex.terminal("exec_command", cmd="sleep 8 & echo $!; wait", login=False, yield_time_ms=1000)
    pid = int(codex.main.call(started).result()["output"])
    result = codex.wait(targets=[{"kind": "process", "pid": pid}], timeout="20s").result()
    if result["status"] != "error":
        expect(result, "matched", ready=["exited"])


@in_both_hosts
def log_line_and_url(lab, host_kind):
    host = host_kind(lab).start()
    line = {"kind": "file", "path": "app.log", "text": "Listening", "fail_regex": "panic|FATAL"}
    url = {"kind": "http", "url": "http://localhost:8123/health.json", "status": 200, "json": {"/ok": True}}
    lab.write("project/health.json", '{"ok": true}')
    wait = host.wait(targets=[line, url], timeout="2m")
    wait.holds()
    lab.spawn("python3", "-m", "http.server", "--bind", "127.0.0.1", "8123")
    lab.write("project/app.log", "Listening on 8123\n")
    assert wait.result()["status"] == "matched"


def repository_with_green_ci(lab):
    make_repository(lab)
    git(lab, "remote", "add", "origin", "https://github.com/octo/app.git")
    lab.write("green", (lab.project / ".git/refs/heads/main").read_text().strip())
    lab.write("bin/gh", GH)
    (lab.home / "bin/gh").chmod(0o755)
    lab.env["PATH"] = f"{lab.home / 'bin'}:{lab.env['PATH']}"


@in_both_hosts
def ci_of_head(lab, host_kind):
    repository_with_green_ci(lab)
    host = host_kind(lab).start()
    expect(host.wait(targets=[{"kind": "ci", "commit": "HEAD"}]).result(), "matched", ready=["passed"])
    git(lab, "commit", "--allow-empty", "-m", "broken")
    assert host.wait(targets=[{"kind": "ci", "commit": "HEAD"}]).result()["status"] == "failed"


@scenario
def file_in_plan_mode(lab):
    claude = Claude(lab).start("--permission-mode", "plan")
    expect(claude.wait(targets=[{"kind": "file", "path": "."}]).result(), "matched", ready=["ready"])
