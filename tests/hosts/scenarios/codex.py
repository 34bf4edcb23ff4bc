"""What is particular to Codex."""

import json
import os
import signal

from harness.codex import Codex, CodexV1
from harness.lab import expect, expect_reports, scenario, scenario_for, until, watchers

NEEDS = ["codex"]
in_both_versions = scenario_for(v2=Codex, v1=CodexV1)


@scenario_for(fresh=("none", []), forked=("all", []), ephemeral=("none", ["--ephemeral"]))
def three_workers_in_two_requests(lab, variant):
    fork, flags = variant
    codex = Codex(lab).start(*flags)
    a, b, c = (codex.spawn(name, fork=fork) for name in "abc")
    before = len(codex.main.requests) - 1
    wait = codex.wait("/root/a", "b", "c")
    c.say("Report C.")
    a.say("Report A.")
    wait.holds()
    b.say("Report B.")
    expect_reports(wait.result(), "Report A.", "Report B.", "Report C.")
    codex.main.say("Done.")
    assert codex.process.wait() == 0
    assert len(codex.main.requests) - before == 2


@scenario
def session_given_by_the_model(lab):
    codex = Codex(lab).start()
    worker = codex.spawn("a")
    wait = codex.wait("a", session=codex.session)
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")


@scenario_for(finished=True, cut_short=False)
def follow_up_in_a_resumed_session(lab, has_finished):
    codex = Codex(lab).start()
    worker = codex.spawn("a")
    if has_finished:
        worker.say("First report.")
        codex.reaches(worker, "stopped")
    else:
        worker.hears()
    codex.main.say("Done.")
    assert codex.process.wait() == 0
    codex.start("resume", codex.session)
    codex.main.call(codex.follow_up(worker, "Once again.")).output()
    wait = codex.wait(worker)
    worker.hears("Once again.")
    wait.holds()
    worker.say("Second report.")
    expect_reports(wait.result(), "Second report.")


@scenario
def grandchild_by_its_path(lab):
    codex = Codex(lab).start()
    child = codex.spawn("a")
    grandchild = codex.spawn("g", parent=child)
    wait = codex.wait("/root/a/g")
    child.say("Report A.")
    grandchild.say("Report G.")
    expect_reports(wait.result(), "Report G.")


@in_both_versions
def child_is_idle_while_its_grandchild_runs(lab, version):
    codex = version(lab).start()
    child = codex.spawn("a")
    wait = codex.wait(child)
    grandchild = codex.spawn("g", parent=child)
    child.say("Report A.")
    codex.reaches(child, "idle")
    wait.holds()
    grandchild.say("Report G.")
    expect_reports(wait.result(), "Report A.")


@in_both_versions
def child_is_idle_while_its_command_runs(lab, version):
    codex = version(lab).start()
    child = codex.spawn("a")
    wait = codex.wait(child)
    child.call(codex.shell(lab.held_command("build"), background=True)).output()
    child.say("Report A.")
    wait.holds()
    codex.reaches(child, "idle")
    lab.release("build")
    expect_reports(wait.result(), "Report A.")


@scenario
def ephemeral_child_is_idle_while_its_command_runs(lab):
    codex = Codex(lab).start("--ephemeral")
    busy, other = codex.spawn("a"), codex.spawn("b")
    busy.call(codex.shell(lab.held_command("build"), background=True)).output()
    busy.say("Report A.")
    codex.reaches(busy, "idle")
    other.say("Report B.")
    expect_reports(codex.wait(other).result(), "Report B.")
    expect(codex.wait(busy, timeout="1s").result(), "timed_out", pending=["idle"])
    lab.release("build")
    expect_reports(codex.wait(busy).result(), "Report A.")


@scenario
def ephemeral_follow_up(lab):
    codex = Codex(lab).start("--ephemeral")
    worker = codex.spawn("a")
    wait = codex.wait("a")
    worker.say("First report.")
    expect_reports(wait.result(), "First report.")
    codex.main.call(codex.follow_up(worker, "Once again.")).output()
    wait = codex.wait("a")
    wait.holds()
    worker.say("Second report.")
    expect_reports(wait.result(), "Second report.")


@scenario
def ephemeral_model_error(lab):
    codex = Codex(lab).start("--ephemeral")
    worker = codex.spawn("a")
    wait = codex.wait("a")
    worker.fail(500)
    result = wait.result()
    assert result["failed"][0].pop("result"), result
    expect(result, "failed", failed=["error"])


@scenario
def permission_prompt(lab):
    codex = Codex(lab).start("--no-daemon", interactive=True)
    worker = codex.spawn("a")
    wait = codex.wait(targets=[{"kind": "agent", "id": "a", "states": ["blocked"]}])
    escalated = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
    worker.call(codex.terminal("exec_command", cmd="true", **escalated))
    expect(wait.result(), "matched", ready=["blocked"])


@scenario_for(daemon=[], no_daemon=["--no-daemon"])
def in_the_terminal_interface(lab, flags):
    codex = Codex(lab).start(*flags, interactive=True)
    codex.main.say("What shall I do?")
    codex.shows("What shall I do?")
    codex.type("Start a worker.")
    codex.main.hears("Start a worker.")
    worker = codex.spawn("a")
    wait = codex.wait("a")
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")


@scenario
def signal_from_the_sandbox(lab):
    codex = Codex(lab).start()
    worker = codex.spawn("a")
    wait = codex.wait(targets=[{"kind": "signal", "key": "k"}])
    shell = worker.call(codex.shell("touch ~/outside; waitfold signal k")).result()
    assert shell["exit_code"] == 0 and "Read-only file system" in shell["output"], shell
    expect(wait.result(), "matched", ready=["ready"])


def read_terminal(codex, shell, is_enough):
    """Polls a running command as a model would. Returns the last reply, with all the output."""
    while not is_enough(shell):
        assert "session_id" in shell, f"the command has ended: {shell}"
        more = codex.main.call(codex.terminal("write_stdin", session_id=shell["session_id"], chars="")).result()
        shell = {**more, "output": shell["output"] + more["output"]}
    return shell


def has_exited(shell):
    return "exit_code" in shell


def begin_cli_wait(codex):
    codex.lab.waitfold("signal", "sent")
    command = "waitfold wait --signal sent --signal never --output result.json; exit $?"
    start = codex.terminal("exec_command", cmd=command, tty=True, login=False, yield_time_ms=500)
    return read_terminal(codex, codex.main.call(start).result(), lambda shell: "1 of 2 ready" in shell["output"])


@scenario
def sigint_in_the_sandbox(lab):
    codex = Codex(lab).start()
    shell = begin_cli_wait(codex)
    [waiter] = until("the wait has begun", watchers)
    os.kill(waiter, signal.SIGINT)
    assert read_terminal(codex, shell, has_exited)["exit_code"] == 130
    result = json.loads((lab.project / "result.json").read_text())
    expect(result, "cancelled", ready=["ready"], pending=["pending"])


@scenario
def ctrl_c_in_the_sandbox(lab):
    """Codex passes no signal on: it ends the whole sandbox. The wait must go with it and leave the store usable."""
    codex = Codex(lab).start()
    ctrl_c = codex.terminal("write_stdin", session_id=begin_cli_wait(codex)["session_id"], chars="\x03")
    assert read_terminal(codex, codex.main.call(ctrl_c).result(), has_exited)["exit_code"] != 0
    until("the wait is gone", lambda: not watchers())
    lab.waitfold("signal", "never")
    expect(lab.waitfold("wait", "--signal", "sent", "--signal", "never"), "matched", ready=["ready", "ready"])


@scenario
def read_only_store_in_the_sandbox(lab):
    codex = Codex(lab).start(sandbox="read-only")
    worker = codex.spawn("a")
    worker.hears()
    refused = codex.main.call(codex.shell("touch ~/.local/state/waitfold/probe")).result()
    assert "Read-only file system" in refused["output"], refused
    shell = codex.main.call(codex.shell("waitfold wait --agent a --timeout 60s", background=True)).result()
    until("the wait has begun", watchers)
    worker.say("Report A.")
    shell = read_terminal(codex, shell, has_exited)
    assert shell["exit_code"] == 0, shell
    expect_reports(json.loads(shell["output"].splitlines()[-1]), "Report A.")
