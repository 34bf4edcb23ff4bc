"""The ways in which people install, approve and upgrade waitfold."""

import os
import shutil
import time

from harness.claude import Claude
from harness.codex import Codex
from harness.lab import MARK, expect, expect_reports, scenario, scenario_for
from harness.project import make_repository, signal_target

NEEDS = ["codex", "claude"]
in_both_hosts = scenario_for(codex=Codex, claude=Claude)


def install_in_cargo_bin(lab):
    binary = lab.home / ".cargo/bin/waitfold"
    binary.parent.mkdir(parents=True)
    shutil.copy(lab.programs["waitfold"], binary)
    lab.env["PATH"] = f"{binary.parent}:/usr/bin:/bin"
    return binary


@in_both_hosts
def binary_upgraded_under_a_session(lab, host_kind):
    binary = install_in_cargo_bin(lab)
    host = host_kind(lab).start(interactive=True)
    worker = host.spawn("a")
    wait = host.wait(worker)
    wait.holds()
    os.replace(shutil.copy(binary, binary.with_suffix(".new")), binary)
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")
    host.wait(targets=signal_target("go"), wake=True).output()
    host.main.rest("I will be woken.")
    lab.waitfold("signal", "go", "--data", '{"v": "release-42"}')
    host.main.hears("release-42" if host_kind is Claude else MARK)


@scenario
def codex_finds_cargo_bin_through_the_profile(lab):
    """The host was started from an IDE or a service. The profile has the line that rustup adds."""
    install_in_cargo_bin(lab)
    for profile in [".profile", ".bashrc"]:
        lab.write(profile, 'export PATH="$HOME/.cargo/bin:$PATH"\n')
    host = Codex(lab)
    host.env["PATH"] = "/usr/bin:/bin"
    host.start()
    command = "waitfold run --name t -- true"
    host.main.call(host.terminal("exec_command", cmd=command)).output()
    expect(host.wait(jobs=["t"]).result(), "matched", ready=["exited"])


@in_both_hosts
def project_setup_beside_user_setup(lab, host_kind):
    make_repository(lab)
    host = host_kind(lab, settings={"enableAllProjectMcpServers": True}) if host_kind is Claude else host_kind(lab)
    host.set_up("--project", str(lab.project))
    host.start(interactive=host_kind is Codex)
    worker = host.spawn("a")
    wait = host.wait(worker)
    worker.say("First report.")
    expect_reports(wait.result(), "First report.")
    host.main.call(host.follow_up(worker, "Once again.")).output()
    wait = host.wait(worker)
    wait.holds()
    worker.say("Second report.")
    expect_reports(wait.result(), "Second report.")
    expect(host.wait(targets=signal_target("go"), wake=True).result(), "pending")
    host.main.rest("I will be woken.")
    lab.waitfold("signal", "go")
    assert host.main.hears(MARK).text.count(MARK) == 1


@scenario_for(at_start_up=True, in_the_hooks_screen=False)
def codex_hooks_approved_by_a_person(lab, at_start_up):
    codex = Codex(lab)
    codex.launch(["-s", "workspace-write"], True)
    codex.shows("Hooks need review")
    # Keys that come together are taken as pasted text.
    time.sleep(1)
    for key in ["Down", "Enter"] if at_start_up else ["Escape"]:
        codex.press(key)
        time.sleep(1)
    if not at_start_up:
        codex.type("/hooks")
        codex.shows("trust all")
        for key in ["t", "Escape"]:
            time.sleep(1)
            codex.press(key)
    time.sleep(1)
    codex.type(codex.main.marker)
    worker = codex.spawn("a")
    wait = codex.wait(worker)
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")
    assert lab.waitfold("doctor", "codex").get("findings", []) == []
    codex.main.call(codex.shell("waitfold run --name t -- true")).output()
    expect(codex.wait(jobs=["t"]).result(), "matched", ready=["exited"])
    for tool in [codex.tool("signal", key="k"), codex.tool("list_agents"), codex.tool("room", action="join")]:
        codex.main.call(tool).result()
