"""Workers that run commands of their own."""

import re

from harness.claude import Claude
from harness.codex import Codex
from harness.lab import expect, expect_reports, scenario, scenario_for
from harness.model import Tool
from harness.project import start_held_job

NEEDS = ["codex", "claude"]
in_both_hosts = scenario_for(codex=Codex, claude=Claude)


@in_both_hosts
def own_job_and_then_an_answer(lab, host_kind):
    host = host_kind(lab).start()
    worker = host.spawn("a")
    outer = host.wait(worker, timeout="30s")
    start_held_job(host, worker, "t", "go", 0)
    inner = worker.call(host.wait_tool(jobs=["t"]))
    inner.holds()
    lab.release("go")
    expect(inner.result(), "matched", ready=["exited"])
    worker.say_until("Green.", outer)
    expect_reports(outer.result(), "Green.")


@scenario
def claude_command_outlasts_its_timeout(lab):
    """The host moves the command to the background, and the worker ends its turn to wait for it."""
    claude = Claude(lab).start()
    worker = claude.spawn("a")
    wait = claude.wait(worker)
    assert "background" in worker.call(Tool("Bash", {"command": lab.held_command("go"), "timeout": 1000})).output()
    worker.say("The tests are still running.")
    wait.holds()
    lab.release("go")
    worker.hears("task-notification")
    worker.say("Green.")
    expect_reports(wait.result(), "Green.")


@scenario
def claude_dev_server_stopped(lab):
    claude = Claude(lab).start()
    worker = claude.spawn("a")
    wait = claude.wait(worker, timeout="20s")
    started = worker.call(claude.shell("sleep 100000", background=True)).output()
    worker.call(Tool("TaskStop", {"task_id": re.search(r"ID: (\w+)", started)[1]})).output()
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")


@scenario
def codex_dev_server_stopped(lab):
    codex = Codex(lab).start()
    worker = codex.spawn("a")
    wait = codex.wait(worker, timeout="20s")
    shell = worker.call(
        codex.terminal("exec_command", cmd="sleep 100000", tty=True, login=False, yield_time_ms=500)
    ).result()
    worker.call(codex.terminal("write_stdin", session_id=shell["session_id"], chars="\x03")).output()
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")


@in_both_hosts
def waiting_for_idle_brings_the_report(lab, host_kind):
    """The hint for a worker that left a server running."""
    host = host_kind(lab).start()
    worker = host.spawn("a")
    wait = host.wait(targets=[{"kind": "agent", "id": worker.handle, "states": ["idle", "stopped"]}])
    worker.call(host.shell("sleep 100000", background=True)).output()
    worker.say("The server is up on port 3000.")
    expect(wait.result(), "matched", ready=["idle"])
    for _ in range(20):
        if "port 3000" in host.main.hears().text:
            return
        host.main.call(host.shell("sleep 0.2")).output()
    raise AssertionError("the report never came")


@scenario_for(approved=["Enter"], refused=["Escape"])
def claude_goes_on_after_a_prompt(lab, keys):
    claude = Claude(lab, settings={"permissions": {"allow": ["Agent", "mcp__waitfold"]}}).start(interactive=True)
    worker = claude.spawn("a")
    wait = claude.wait(worker, timeout="40s")
    call = worker.call(claude.shell("python3 -c 1"))
    claude.shows("Do you want to proceed?")
    wait.holds()
    claude.press(*keys)
    call.output()
    wait.holds()
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")


@scenario
def codex_goes_on_after_a_prompt(lab):
    codex = Codex(lab).start("--no-daemon", interactive=True)
    worker = codex.spawn("a")
    wait = codex.wait(worker)
    escalated = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
    call = worker.call(codex.terminal("exec_command", cmd="true", **escalated))
    codex.shows("May I?")
    wait.holds()
    codex.press("Enter")
    call.output()
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")


@scenario
def codex_command_fails_after_the_answer(lab):
    """Codex does not run the worker again, so its answer can never become the final one."""
    codex = Codex(lab).start()
    worker = codex.spawn("a")
    wait = codex.wait(worker, timeout="25s")
    worker.call(codex.shell(f"{lab.held_command('go')}; exit 7", background=True)).output()
    worker.say("The tests are running.")
    wait.holds()
    lab.release("go")
    result = wait.result()
    assert re.match(r"after its answer, its command \d+ exited 7", result["failed"][0]["note"]), result


@scenario
def codex_refused_spawn_is_not_answered_by_the_old_worker(lab):
    codex = Codex(lab).start()
    worker = codex.spawn("a")
    worker.say("Report A.")
    expect_reports(codex.wait(worker).result(), "Report A.")
    codex.main.call(codex.native("spawn_agent", task_name="a", message="again", fork_turns="none")).output()
    result = codex.wait(worker).result()
    assert "refused its name" in result["failed"][0]["note"], result


@scenario
def codex_session_number_is_no_pid(lab):
    codex = Codex(lab).start()
    command = codex.terminal("exec_command", cmd=lab.held_command("go"), login=False, yield_time_ms=500)
    number = codex.main.call(command).result()["session_id"]
    answer = codex.wait(targets=[{"kind": "process", "pid": number}]).output()
    assert "wait for it as a job" in answer, answer
