"""What is particular to Claude Code."""

import json
import re

from harness.claude import Claude
from harness.lab import expect, expect_reports, finish, scenario, until, watchers
from harness.model import Tool

NEEDS = ["claude"]
STOP_ALL_AGENTS = ["C-x", "C-k"]
TWO_TURNS = "---\nname: short\ndescription: Two turns\nmaxTurns: 2\n---\nWork.\n"


@scenario
def turn_limit(lab):
    lab.write(".claude/agents/short.md", TWO_TURNS)
    claude = Claude(lab).start()
    worker = claude.spawn("a", subagent_type="short")
    wait = claude.wait(worker)
    worker.call(claude.shell("true"))
    worker.call(claude.shell("true"))
    result = wait.result()
    assert "2-turn limit" in result["failed"][0].pop("result"), result
    expect(result, "failed", failed=["error"])
    claude.main.call(claude.follow_up(worker, "Go on.")).output()
    wait = claude.wait(worker)
    wait.holds()
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")


def expect_final_report(claude, worker, end_its_task):
    wait = claude.wait(worker)
    worker.say("Interim report.")
    claude.reaches(worker, "idle")
    wait.holds()
    end_its_task()
    worker.hears("task-notification")
    wait.holds()
    worker.say("Final report.")
    expect_reports(wait.result(), "Final report.")


@scenario
def turn_limit_in_the_foreground(lab):
    lab.write(".claude/agents/short.md", TWO_TURNS)
    claude = Claude(lab).start()
    worker = claude.model.actor("a")
    task = {"description": "worker", "prompt": worker.marker, "subagent_type": "short", "run_in_background": False}
    call = claude.main.call(Tool("Agent", task))
    worker.call(claude.shell("true"))
    worker.call(claude.shell("true"))
    result = claude.wait(re.search(r"agentId: (\w+)", call.output())[1]).result()
    assert "2-turn limit" in result["failed"][0].pop("result"), result
    expect(result, "failed", failed=["error"])


@scenario
def child_is_idle_while_its_grandchild_runs(lab):
    claude = Claude(lab).start(interactive=True)
    child = claude.spawn("a")
    grandchild = claude.spawn("g", parent=child)
    expect_final_report(claude, child, lambda: grandchild.say("Report G."))


@scenario
def child_is_idle_while_a_grandchild_that_it_resumed_runs(lab):
    claude = Claude(lab).start(interactive=True)
    child = claude.spawn("a")
    grandchild = claude.spawn("g", parent=child)
    grandchild.say("Report G.")
    claude.reaches(grandchild, "stopped")
    child.say("Waiting.")
    child.hears("task-notification")
    child.call(claude.follow_up(grandchild, "Go on.")).output()
    expect_final_report(claude, child, lambda: grandchild.say("Second report G."))


@scenario
def child_is_idle_while_its_command_runs(lab):
    claude = Claude(lab).start()
    child = claude.spawn("a")
    child.call(claude.shell(lab.held_command("build"), background=True)).output()
    expect_final_report(claude, child, lambda: lab.release("build"))


@scenario
def teammate(lab):
    teams = {"settings": {"teammateMode": "in-process"}, "env": {"CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS": "1"}}
    claude = Claude(lab, **teams).start(interactive=True)
    worker = claude.spawn("a", name="reviewer")
    wait = claude.wait("reviewer")
    worker.say("Review.")
    expect_reports(wait.result(), "Review.")
    expect_reports(claude.wait(worker).result(), "Review.")


@scenario
def request_as_a_string(lab):
    claude = Claude(lab).start()
    request = json.dumps({"targets": [{"kind": "file", "path": "."}]})
    expect(claude.main.call(claude.tool("wait_for", request=request)).result(), "matched", ready=["ready"])


@scenario
def signal_from_the_sandbox(lab):
    claude = Claude(lab, settings={"sandbox": {"enabled": True, "failIfUnavailable": True}}).start()
    assert "Read-only file system" in claude.main.call(claude.shell("touch ~/outside; waitfold signal k")).output()
    expect(claude.wait(targets=[{"kind": "signal", "key": "k"}], timeout="5s").result(), "matched", ready=["ready"])


@scenario
def typing_ends_a_wait_and_a_notification_does_not(lab):
    claude = Claude(lab).start(interactive=True)
    slow, quick = claude.spawn("slow"), claude.spawn("quick")
    wait = claude.wait(slow)
    until("the wait has begun", watchers)
    quick.say("Quick report.")
    claude.reaches(quick, "stopped")
    wait.holds()
    claude.type("Are you there?")
    expect(wait.result(), "interrupted", pending=["running"])
    # What was typed before a wait began does not end it.
    wait = claude.wait(slow)
    wait.holds()
    slow.say("Slow report.")
    expect_reports(wait.result(), "Slow report.")


@scenario
def user_stops_all_agents(lab):
    claude = Claude(lab).start(interactive=True)
    worker = claude.spawn("a")
    worker.hears()
    wait = claude.wait(worker)
    wait.holds()
    # The second press confirms, but only if it comes soon enough.
    for _ in range(20):
        claude.press(*STOP_ALL_AGENTS)
        if wait.ends_within(1):
            break
    expect(wait.result(), "failed", failed=["aborted"])


@scenario
def permission_prompt(lab):
    claude = Claude(lab).start(interactive=True)
    worker = claude.spawn("a")
    wait = claude.wait(targets=[{"kind": "agent", "id": worker.handle, "states": ["blocked"]}])
    wait.holds()
    worker.call(Tool("WebSearch", {"query": "anything"}))
    expect(wait.result(), "matched", ready=["blocked"])
    expect(claude.wait(worker, timeout="1s").result(), "timed_out", pending=["blocked"])


def switch_session(claude, command, name):
    """Ends the turn, types the command, and begins a turn as the actor `name`."""
    claude.main.say(f"Over to {name}.")
    claude.shows(f"Over to {name}.")
    claude.type(command)
    until("the conversation has left the screen", lambda: f"Over to {name}." not in claude.screen())
    claude.main = claude.model.actor(name)
    claude.type(claude.main.marker)
    session = claude.main.hears().headers["x-claude-code-session-id"]
    assert session != claude.session
    claude.session = session


@scenario
def background_agents_across_clear(lab):
    claude = Claude(lab).start(interactive=True)
    finishing, stopped = claude.spawn("a"), claude.spawn("b")
    finishing.hears()
    stopped.hears()
    from_before = lab.spawn("waitfold", *claude.cli_wait(finishing))
    switch_session(claude, "/clear", "next")
    wait = claude.wait(finishing)
    wait.holds()
    finishing.say("Report A.")
    expect_reports(wait.result(), "Report A.")
    expect_reports(finish(from_before), "Report A.")
    expect_reports(lab.waitfold("wait", "--agent", finishing.handle), "Report A.")
    claude.main.call(claude.stop(stopped)).output()
    expect(claude.wait(stopped).result(), "failed", failed=["aborted"])
    listed = sorted((agent["state"], agent["session"]) for agent in lab.waitfold("agents")["agents"])
    assert listed == [("aborted", claude.session), ("stopped", claude.session)], listed


@scenario
def background_agent_across_resume(lab):
    claude = Claude(lab).start(interactive=True)
    first_session = claude.session
    switch_session(claude, "/clear", "next")
    worker = claude.spawn("a")
    worker.hears()
    from_before = lab.spawn("waitfold", *claude.cli_wait(worker))
    switch_session(claude, f"/resume {first_session}", "main")
    wait = claude.wait(worker)
    wait.holds()
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")
    expect_reports(finish(from_before), "Report A.")
