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
def a_line_and_a_stop_in_claude(lab):
    claude = Claude(lab).start()
    handle = start(claude, "echo up; sleep 600")
    expect(claude.wait(targets=[{"kind": "job", "name": handle, "text": "up"}]).result(), "matched", ready=["running"])
    claude.main.call(Tool("TaskStop", {"task_id": handle})).output()
    expect(claude.wait(jobs=[handle], timeout="20s").result(), "failed", failed=["killed"])
