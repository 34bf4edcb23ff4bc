"""What ends a wait before its targets do, and what must not."""

from harness.claude import Claude
from harness.codex import Codex, CodexV1
from harness.lab import expect, expect_reports, scenario, scenario_for, until, watchers
from harness.model import Tool
from harness.project import signal_target

NEEDS = ["codex", "claude"]
in_both_hosts = scenario_for(codex=Codex, claude=Claude)


def ask_main(host, worker):
    if isinstance(host, Claude):
        tool = Tool("SendMessage", {"to": "main", "message": "Which database?", "summary": "a question"})
    elif isinstance(host, CodexV1):
        tool = host.native("send_input", target=host.session, message="Which database?")
    else:
        tool = host.native("send_message", target="/root", message="Which database?")
    worker.call(tool).output()


@scenario_for(codex=Codex, codex_v1=CodexV1, claude=Claude)
def worker_asks_its_parent(lab, host_kind):
    host = host_kind(lab).start()
    worker = host.spawn("a")
    wait = host.wait(worker)
    wait.holds()
    ask_main(host, worker)
    result = wait.result()
    expect(result, "interrupted", pending=["running"])
    host.main.hears("Which database?")
    wait = host.wait(**result["continue_wait"])
    wait.holds()
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")


@in_both_hosts
def worker_asks_while_its_parent_writes_the_call(lab, host_kind):
    host = host_kind(lab).start()
    worker = host.spawn("a")
    ask_main(host, worker)
    expect(host.wait(worker).result(), "interrupted", pending=["running"])
    host.main.hears("Which database?")


@in_both_hosts
def grandchild_asks_a_worker_that_waits(lab, host_kind):
    host = host_kind(lab).start(interactive=True)
    child = host.spawn("a")
    grandchild = host.spawn("g", parent=child)
    outer = host.wait(child)
    inner = child.call(host.wait_tool(grandchild))
    grandchild.call(host.follow_up(child, "Which database?")).output()
    expect(inner.result(), "interrupted", pending=["running"])
    child.hears("Which database?")
    outer.holds()


@scenario
def teammate_asks_its_lead(lab):
    teams = {"settings": {"teammateMode": "in-process"}, "env": {"CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS": "1"}}
    claude = Claude(lab, **teams).start(interactive=True)
    worker = claude.spawn("a", name="reviewer")
    wait = claude.wait(worker)
    worker.call(Tool("SendMessage", {"to": "team-lead", "message": "Which database?", "summary": "a question"}))
    assert wait.result()["reason"] == "reviewer sent you a message: end your turn to read it"
    claude.main.say("Let me read it.")
    claude.main.hears("Which database?")


@scenario_for(daemon=[], no_daemon=["--no-daemon"])
def typing_in_codex(lab, flags):
    codex = Codex(lab).start(*flags, interactive=True)
    worker = codex.spawn("a")
    wait = codex.wait(worker)
    wait.holds()
    codex.type("Are you there?")
    result = wait.result()
    expect(result, "interrupted", pending=["running"])
    codex.main.hears("Are you there?")
    wait = codex.wait(**result["continue_wait"])
    wait.holds()
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")


@in_both_hosts
def worker_leaves_a_dev_server_and_answers(lab, host_kind):
    """Its task was to start the server. The parent must get its answer, and not sit out the timeout."""
    host = host_kind(lab).start()
    worker = host.spawn("a")
    wait = host.wait(worker, timeout="10m")
    worker.call(host.shell("sleep 100000", background=True)).output()
    worker.say("The server is up on port 3000.")
    result = wait.result()
    expect(result, "interrupted", pending=[("idle", "The server is up on port 3000.")])
    assert result["pending"][0]["note"].startswith("interim"), result
    host.wait(**result["continue_wait"]).holds()


@in_both_hosts
def escape_and_wait_again(lab, host_kind):
    host = host_kind(lab).start(interactive=True)
    worker = host.spawn("a")
    host.wait(worker).holds()
    host.press("Escape")
    until("the wait is gone", lambda: not watchers())
    host.shows("nterrupted")
    host.type("Carry on.")
    host.main.hears("Carry on.")
    wait = host.wait(worker)
    wait.holds()
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")


def wait_in_auto_background(lab):
    claude = Claude(lab, env={"CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "1500"}).start(interactive=True)
    assert "background" in claude.wait(targets=signal_target("go"), timeout="1h").output()
    claude.main.say("It is in the background.")
    claude.shows("It is in the background.")
    return claude


@scenario
def auto_background_brings_the_result(lab):
    claude = wait_in_auto_background(lab)
    lab.waitfold("signal", "go", "--data", '{"v": "release-42"}')
    assert claude.main.hears("release-42").text.count("release-42") == 1


@scenario
def auto_background_survives_a_chat(lab):
    """The prompt is free again, so the user asks something else. The wait holds nobody up."""
    claude = wait_in_auto_background(lab)
    claude.type("Meanwhile, what time is it?")
    claude.main.hears("what time is it")
    claude.main.rest("Noon.")
    assert "the user sent a message" not in claude.main.requests[-1].text, "the chat ended the wait"
    lab.waitfold("signal", "go", "--data", '{"v": "release-42"}')
    claude.main.hears("release-42")


@scenario
def wake_survives_a_chat(lab):
    claude = Claude(lab).start(interactive=True)
    claude.wait(targets=signal_target("go"), wake=True).output()
    claude.main.say("I will be woken.")
    claude.shows("I will be woken.")
    claude.type("Meanwhile, what time is it?")
    claude.main.hears("what time is it")
    claude.main.rest("Noon.")
    lab.waitfold("signal", "go", "--data", '{"v": "release-42"}')
    claude.main.hears("release-42")
