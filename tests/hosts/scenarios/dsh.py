"""What only dsh does."""

import json

from harness.dsh import Dsh
from harness.lab import AWKWARD_HOME, Lab, scenario
from harness.model import Call, Tool
from harness.plugin_host import expect_answer
from harness.programs import OTHERS_FOLDER

NEEDS = ["dsh", "node"]
HOME = AWKWARD_HOME
PATCH = ".dsh/cordis.patch.yml"


@scenario
def an_interrupted_child_is_aborted(lab: Lab) -> None:
    host = Dsh(lab).start()
    child = host.spawn("child")
    host.main.call(host.stop(child)).output()
    expect_answer(host.wait_for_agent(child), "settled", outcome="aborted")
    host.finish()


@scenario
def another_plugin_can_use_the_helper(lab: Lab) -> None:
    plugin = ".dsh/user-plugin.mjs"
    lab.write(plugin, (OTHERS_FOLDER / "dsh-user-plugin.mjs").read_text())
    row = {"id": "user", "name": (lab.home / plugin).as_uri()}
    lab.write(PATCH, f"- insert:\n    - {json.dumps(row)}\n")
    host = Dsh(lab).start()
    child = host.spawn("child")

    def ask(**options: int) -> Call:
        return host.main.call(Tool("ask", {"id": child.handle, **options}))

    expect_answer(ask(timeoutMs=100), "running")
    assert ask(abortMs=100).output().startswith("TimeoutError")
    refusal = ask(timeoutMs=300_001).output()
    assert "timeout_ms" in refusal and "must be from 1 to 300000" in refusal
    report = " ".join(["word"] * 200)
    wait = ask().begun()
    child.say(report)
    expect_answer(wait, "settled", report)
    host.finish()


@scenario
def a_child_that_settles_while_the_plugin_is_unmounted_is_not_missed(lab: Lab) -> None:
    host = Dsh(lab).start()
    child, grandchild = host.spawn_idle()
    mounted = (lab.home / PATCH).read_text()
    lab.write(PATCH, "[]\n")
    host.until_offered(host.WAIT_FOR_AGENT, wanted=False)
    grandchild.say("GRANDCHILD")
    child.say("FINAL")
    host.reaches(child, "stopped")
    lab.write(PATCH, mounted)
    host.until_offered(host.WAIT_FOR_AGENT)
    expect_answer(host.wait_for_agent(child), "settled", "FINAL")
    host.finish()


@scenario
def a_projects_set_up_works_with_the_patch_flag(lab: Lab) -> None:
    host = Dsh(lab, "--project", ".").start("--patch", PATCH)
    child = host.spawn("child")
    wait = host.wait_for_agent(child)
    child.say("FINAL")
    expect_answer(wait, "settled", "FINAL")
    host.finish()


@scenario
def the_web_profile_waits_too(lab: Lab) -> None:
    host = Dsh(lab).start_web()
    child, grandchild = host.spawn_idle()
    wait = host.wait_for_agent(child)
    grandchild.say("GRANDCHILD")
    child.say("FINAL")
    expect_answer(wait, "settled", "FINAL")
