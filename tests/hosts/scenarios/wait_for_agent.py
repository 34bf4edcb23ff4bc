"""What must hold in every host that has `wait_for_agent`."""

import json
import re
import shutil
import subprocess

from harness.dsh import Dsh
from harness.lab import AWKWARD_HOME, PATIENCE, Lab, scenario_for, until
from harness.opencode import Opencode
from harness.plugin_host import FOLLOW_UP, PluginHost, expect_answer

NEEDS = ["dsh", "opencode", "node"]
HOME = AWKWARD_HOME
in_both = scenario_for(dsh=Dsh, opencode=Opencode)


@in_both
def holds_through_a_grandchild_and_a_follow_up(lab: Lab, kind: type[PluginHost]) -> None:
    host = kind(lab).start()
    child, grandchild = host.spawn_idle()
    expect_answer(host.glance(child), "idle")
    wait = host.wait_for_agent(child)
    grandchild.say("GRANDCHILD")
    child.say("FINAL")
    expect_answer(wait, "settled", "FINAL")

    host.send_back(child)
    expect_answer(host.glance(child), "running")
    wait = host.wait_for_agent(child)
    child.say("SECOND")
    expect_answer(wait, "settled", "SECOND")
    host.finish()
    assert host.states() == {child.handle: "stopped", grandchild.handle: "stopped"}
    assert "_caller" not in host.main.requests[-1].text


@in_both
def a_follow_up_to_a_busy_child_never_yields_the_first_report(lab: Lab, kind: type[PluginHost]) -> None:
    host = kind(lab).start()
    child = host.spawn("child")
    host.send_back(child)
    wait = host.wait_for_agent(child)
    child.say("FIRST")
    child.hears(FOLLOW_UP)
    child.say("SECOND")
    expect_answer(wait, "settled", "SECOND")
    host.finish()


@in_both
def a_failed_child_is_an_error_and_can_be_sent_back(lab: Lab, kind: type[PluginHost]) -> None:
    host = kind(lab).start()
    child = host.spawn("child")
    wait = host.wait_for_agent(child)
    child.hears().give(400)
    expect_answer(wait, "settled", "scripted failure", outcome="error")

    host.send_back(child)
    wait = host.wait_for_agent(child)
    child.say("MENDED")
    expect_answer(wait, "settled", "MENDED")
    host.finish()


@in_both
def a_long_report_reaches_the_model_whole_exactly_once(lab: Lab, kind: type[PluginHost]) -> None:
    host = kind(lab).start()
    report = "word " * 200 + "VERDICT"
    child, grandchild = host.spawn_idle()
    wait = host.wait_for_agent(child)
    grandchild.say("GRANDCHILD")
    child.say(f"{report} ONE")
    wait.output()
    host.send_back(child)
    wait = host.wait_for_agent(child)
    child.say(f"{report} TWO")
    wait.output()

    # The host's own notice may come a request later than our answer.
    def has_heard() -> bool:
        host.glance(child).output()
        return "VERDICT TWO" in host.main.hears().text

    until("the second report arrives", has_heard)
    host.finish()
    verdicts = re.findall(r"VERDICT \w+", host.main.requests[-1].text)
    assert verdicts == ["VERDICT ONE", "VERDICT TWO"], verdicts


@in_both
def the_mcp_tools_know_the_callers_session(lab: Lab, kind: type[PluginHost]) -> None:
    host = kind(lab)
    stranger = {"hook_event_name": "start", "session_id": "elsewhere", "agent_id": "stranger"}
    lab.spawn("waitfold", "hook", host.name, stdin=subprocess.PIPE).communicate(json.dumps(stranger).encode(), PATIENCE)
    list_agents = host.tool("list_agents")
    host.start().until_offered(list_agents.name)
    child = host.spawn("child")
    agents = child.call(list_agents).result()["agents"]
    assert [agent["key"] for agent in agents] == [child.handle], agents
    child.say("FINAL")
    expect_answer(host.wait_for_agent(child), "settled", "FINAL")
    host.finish()
    assert host.states()["stranger"] == "running"


@in_both
def a_killed_host_leaves_its_children_lost(lab: Lab, kind: type[PluginHost]) -> None:
    host = kind(lab).start()
    child, grandchild = host.spawn_idle()
    host.process.kill()
    host.process.wait(PATIENCE)
    assert host.states() == {child.handle: "lost", grandchild.handle: "lost"}


@in_both
def a_host_that_exits_leaves_its_children_lost(lab: Lab, kind: type[PluginHost]) -> None:
    host = kind(lab).start()
    child, grandchild = host.spawn_idle()
    host.finish()
    assert host.states() == {child.handle: "lost", grandchild.handle: "lost"}


@in_both
def the_host_works_on_when_the_binary_is_gone(lab: Lab, kind: type[PluginHost]) -> None:
    host = kind(lab)
    copy = lab.home / "waitfold"
    shutil.copy(lab.programs["waitfold"], copy)
    assert lab.spawn(copy, "setup", host.name).wait(PATIENCE) == 0
    copy.unlink()
    host.start().spawn("child").say("FINAL")
    host.finish()
    assert host.states() == {}, "another binary recorded the child"


@in_both
def the_host_starts_without_our_tools_after_removal(lab: Lab, kind: type[PluginHost]) -> None:
    host = kind(lab)
    host.set_up("--remove")
    offered = host.start().offered()
    assert not any("wait_for" in name for name in offered), offered
    host.finish()
