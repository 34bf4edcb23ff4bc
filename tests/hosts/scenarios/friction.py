"""Ordinary work that must not end in a needless error, turn or false state."""

import re
import time

from harness.claude import Claude
from harness.codex import Codex
from harness.lab import expect, expect_reports, running, scenario, scenario_for, until
from harness.model import QUIET_SECONDS
from harness.project import signal_target

NEEDS = ["codex", "claude"]
in_both_hosts = scenario_for(codex=Codex, claude=Claude)


@in_both_hosts
def first_run_behind_a_slow_first_step(lab, host_kind):
    host = host_kind(lab).start()
    host.main.call(host.shell("sleep 6 && waitfold run --name tests -- true", background=True)).output()
    expect(host.wait(jobs=["tests"]).result(), "matched", ready=["exited"])


@scenario
def the_hosts_own_background_command_can_be_waited_for(lab):
    """The model has started its tests as it always does, and has the id that the host gave."""
    claude = Claude(lab).start()
    started = claude.main.call(claude.shell("sleep 4", background=True)).output()
    expect(claude.wait(jobs=[re.search(r"ID: (\w+)", started)[1]]).result(), "matched", ready=["exited"])


@scenario_for(by_name=(True, True), by_the_hosts_id=(False, True), in_print_mode=(True, False))
def a_job_with_wake_wakes_once(lab, variant):
    """Claude Code itself wakes the agent when a background command ends."""
    is_wrapped, is_interactive = variant
    claude = Claude(lab).start(interactive=is_interactive)
    lab.write("project/work.sh", f"touch began; {lab.held_command('go')}")
    command = "waitfold run --name t -- sh work.sh" if is_wrapped else "sh work.sh"
    started = claude.main.call(claude.shell(command, background=True)).output()
    until("the job runs", (lab.project / "began").exists)
    pending = claude.wait(jobs=["t" if is_wrapped else re.search(r"ID: (\w+)", started)[1]], wake=True).result()
    claude.main.rest("I will be woken.")
    asked = len(claude.main.requests)
    lab.release("go")
    claude.main.hears("exit code 0")
    claude.main.say("Seen.")
    until("nothing is left that could wake it", lambda: not running("--rewake") and not running("background-wait"))
    time.sleep(QUIET_SECONDS)
    assert len(claude.main.requests) - asked == 1, f"{len(claude.main.requests) - asked} model requests for one job"
    expect(lab.waitfold("wait", "--resume", pending["continue_wait"]["resume"]), "matched", ready=["exited"])


@in_both_hosts
def blocker_that_was_dealt_with_in_an_earlier_task(lab, host_kind):
    host = host_kind(lab).start()
    a = host.spawn("a")
    wait = host.wait(a, wake_on=signal_target("blocked"))
    a.call(host.tool("signal", key="blocked", data={"why": "no API key"})).output()
    wait = host.wait(**wait.result()["continue_wait"])
    a.say("Report A.")
    expect_reports(wait.result(), "Report A.")
    b = host.spawn("b")
    wait = host.wait(b, wake_on=signal_target("blocked"))
    wait.holds()
    b.say("Report B.")
    expect_reports(wait.result(), "Report B.")


@in_both_hosts
def approved_worker_is_no_longer_blocked(lab, host_kind):
    """The user has approved a long command, which is running."""
    lab.write("project/slow.sh", f"touch began; {lab.held_command('go')}")
    if host_kind is Claude:
        host = Claude(lab, settings={"permissions": {"allow": ["Agent", "mcp__waitfold"]}}).start(interactive=True)
        tool, prompt = host.shell("sh slow.sh"), "Do you want to proceed?"
    else:
        host, prompt = Codex(lab).start("--no-daemon", interactive=True), "May I?"
        escalated = {"sandbox_permissions": "require_escalated", "justification": prompt, "yield_time_ms": 30_000}
        tool = host.terminal("exec_command", cmd="sh slow.sh", **escalated)
    worker = host.spawn("a")
    worker.call(tool)
    host.shows(prompt)
    host.reaches(worker, "blocked")
    # A prompt ignores the keys that come just after it has opened.
    time.sleep(QUIET_SECONDS)
    host.press("Enter")
    until("the command runs", (lab.project / "began").exists)
    expect(host.wait(worker, timeout="5s").result(), "timed_out", pending=["running"])


@in_both_hosts
def store_pinned_with_db(lab, host_kind):
    """The shell's `waitfold run` must land in the store that the server reads."""
    host = host_kind(lab)
    host.set_up("--db", str(lab.home / "stores/work/events.sqlite3"))
    host.start()
    host.main.call(host.shell("waitfold run --name t -- true")).output()
    expect(host.wait(jobs=["t"]).result(), "matched", ready=["exited"])


@scenario
def json_check_as_a_model_would_guess_it(lab):
    """The tool's description does not mention JSON pointers."""
    claude = Claude(lab).start()
    lab.write("project/health.json", '{"ok": true}')
    lab.spawn("python3", "-m", "http.server", "--bind", "127.0.0.1", "8123")
    url = {"kind": "http", "url": "http://localhost:8123/health.json", "json": {"ok": True}}
    result = claude.wait(targets=[url], timeout="10s").result()
    assert result["status"] == "matched", result
