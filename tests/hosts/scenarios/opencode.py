"""What only opencode does."""

from harness.lab import AWKWARD_HOME, Lab, scenario, scenario_for
from harness.opencode import Opencode
from harness.plugin_host import FOLLOW_UP, expect_answer
from harness.programs import OTHERS_FOLDER
from harness.project import room_member

NEEDS = ["opencode"]
HOME = AWKWARD_HOME


@scenario
def a_foreground_child_settles_with_its_report(lab: Lab) -> None:
    host = Opencode(lab).start()
    child = host.model.actor("child")
    task = host.main.call(host.task(child.marker, background=False))
    child.say("FINAL")
    child.handle = host.handle_in(task)
    expect_answer(host.wait_for_agent(child), "settled", "FINAL")
    host.finish()


@scenario
def a_child_that_an_earlier_process_left_is_ready_and_can_be_resumed(lab: Lab) -> None:
    host = Opencode(lab).start()
    child = host.spawn("child")
    host.finish()

    host.start("--continue")
    expect_answer(host.wait_for_agent(child), "ready")
    host.send_back(child)
    wait = host.wait_for_agent(child)
    child.hears(FOLLOW_UP)
    child.say("RESUMED")
    expect_answer(wait, "settled", "RESUMED")
    host.finish()


@scenario_for(running=False, idle=True)
def a_cancelled_child_is_aborted(lab: Lab, is_idle: bool) -> None:
    lab.write(".config/opencode/plugins/canceller.js", (OTHERS_FOLDER / "opencode-user-plugin.js").read_text())
    host = Opencode(lab).start()
    child = host.spawn_idle()[0] if is_idle else host.spawn("child")
    answer = host.wait_for_agent(child).result()
    assert (answer["status"], answer.get("outcome")) == ("settled", "aborted"), answer
    host.finish()


@scenario
def each_agent_is_one_member_of_a_room(lab: Lab) -> None:
    host = Opencode(lab).start()
    parent = room_member(host, host.main)
    child = host.model.actor("child")
    host.main.call(host.task(child.marker, background=False))
    assert room_member(host, child) != parent
    child.say("FINAL")
    host.finish()
