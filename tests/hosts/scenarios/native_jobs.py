"""A host's own background commands, waited for by the host's ids."""

import re

from harness.claude import Claude
from harness.codex import Codex, CodexV1
from harness.lab import expect, scenario, scenario_for
from harness.model import Tool

NEEDS = ["codex", "claude"]
in_each_host = scenario_for(codex=Codex, codex_v1=CodexV1, claude=Claude)


def start(host, script, actor=None):
    """Returns the id as the model was given it: a number in Codex."""
    output = (actor or host.main).call(host.shell(script, background=True)).output()
    handle = re.search(r'(?:session ID |"session_id": ?|with ID: )(\w+)', output)[1]
    return int(handle) if handle.isdigit() else handle


@in_each_host
def one_call_collects_a_command(lab, host_kind):
    host = host_kind(lab).start()
    handle = start(host, f"{lab.held_command('go')}; echo last words; exit 7")
    wait = host.wait(jobs=[handle])
    wait.holds()
    assert [(job["id"], job["state"]) for job in lab.waitfold("jobs")["jobs"]] == [(str(handle), "running")]
    lab.release("go")
    result = wait.result()
    expect(result, "failed", failed=["exited"])
    assert (result["failed"][0]["exit_code"], result["failed"][0]["output"]) == (7, "last words"), result


@in_each_host
def from_a_shell(lab, host_kind):
    host = host_kind(lab).start()
    handle = start(host, f"{lab.held_command('go')}; echo fine")
    output = host.main.call(host.shell(f"touch go; waitfold wait --job {handle} --timeout 20s")).output()
    assert "matched" in output and "fine" in output, output


@scenario_for(codex=Codex, claude=Claude)
def in_a_subagent(lab, host_kind):
    host = host_kind(lab).start()
    worker = host.spawn("worker")
    wait = worker.call(host.wait_tool(jobs=[start(host, lab.held_command("go"), worker)]))
    wait.holds()
    lab.release("go")
    expect(wait.result(), "matched", ready=["exited"])


@scenario
def a_monitor_in_claude(lab):
    claude = Claude(lab).start()

    def wait_for(script, milliseconds=30000):
        arguments = {"command": script, "description": "d", "timeout_ms": milliseconds, "persistent": False}
        output = claude.main.call(Tool("Monitor", arguments)).output()
        return claude.wait(jobs=[re.search(r"task (\w+)", output)[1]], timeout="20s").result()

    expect(wait_for("echo fine"), "matched", ready=["exited"])
    expect(wait_for("true"), "matched", ready=["exited"])
    card = wait_for("echo boom; exit 3")["failed"][0]
    assert (card["exit_code"], card["output"]) == (3, "boom"), card
    expect(wait_for("echo up; sleep 600", 1000), "failed", failed=["killed"])


@scenario
def in_the_script_that_started_it(lab):
    """The command outlasts the 2 s after which an unknown id is an error."""
    codex = Codex(lab).start()
    script = """
        const started = await tools.exec_command({cmd: 'sleep 4; exit 3', login: false, yield_time_ms: 250});
        const cmd = `waitfold --text wait --job ${started.session_id}; echo code $?`;
        text(await tools.exec_command({cmd, login: false, yield_time_ms: 20000}))"""
    output = codex.main.call(Tool("exec", script)).output()
    assert "exited" in output and "code 1" in output, output


@scenario
def from_before_codex_was_resumed(lab):
    codex = Codex(lab).start()
    ended = start(codex, f"{lab.held_command('go')}; exit 7")
    unfinished = start(codex, "sleep 600")
    lab.release("go")
    codex.wait(jobs=[ended]).result()
    codex.main.say("Done")
    codex.process.wait()
    flags = ["--json", "--skip-git-repo-check", "-s", "workspace-write", "--dangerously-bypass-hook-trust"]
    codex.launch(["exec", *flags, "resume", codex.session, codex.main.marker], False)
    assert codex.wait(jobs=[ended], timeout="20s").result()["failed"][0]["exit_code"] == 7
    assert codex.wait(jobs=[unfinished], timeout="20s").result()["status"] == "failed"


@scenario
def a_line_and_a_stop_in_claude(lab):
    claude = Claude(lab).start()
    handle = start(claude, "echo up; sleep 600")
    expect(claude.wait(targets=[{"kind": "job", "name": handle, "text": "up"}]).result(), "matched", ready=["running"])
    claude.main.call(Tool("TaskStop", {"task_id": handle})).output()
    expect(claude.wait(jobs=[handle], timeout="20s").result(), "failed", failed=["killed"])
