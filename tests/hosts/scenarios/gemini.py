"""Gemini CLI, which has only the MCP server and the skill."""

import json

from harness.gemini import Gemini
from harness.lab import AWKWARD_HOME, Lab, scenario
from harness.project import room_member, signal_target

NEEDS = ["gemini", "node"]
HOME = AWKWARD_HOME


@scenario
def waits_for_a_file_and_a_signal_and_has_the_skill(lab: Lab) -> None:
    host = Gemini(lab).start()
    assert "<name>waitfold</name>" in json.dumps(host.main.hears().body["systemInstruction"])
    targets = [{"kind": "file", "path": str(lab.project / "built")}, *signal_target("tested")]
    # Gemini CLI adds `wait_for_previous` to every tool's schema, so a model may pass it.
    tool = host.tool("wait_for", request={"targets": targets, "timeout": "2m"}, wait_for_previous=True)
    wait = host.main.call(tool).begun()
    lab.release("built")
    lab.waitfold("signal", "tested")
    result = wait.result()
    assert (result["status"], [card["kind"] for card in result["ready"]]) == ("matched", ["file", "signal"]), result
    host.finish()


@scenario
def each_session_is_one_member_of_a_room(lab: Lab) -> None:
    host = Gemini(lab).start()
    first = room_member(host, host.main)
    host.finish()
    assert room_member(host.start(), host.main) != first
    host.finish()
