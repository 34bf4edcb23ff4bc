"""Codex's permission profiles, which take the place of `writable_roots`."""

from harness.codex import Codex
from harness.lab import Lab, expect, scenario
from harness.project import signal_target

NEEDS = ["codex"]
PROFILE = """\
[permissions.daily]
extends = ":workspace"

# The home is under /tmp, which the profile would otherwise leave writable.
[permissions.daily.filesystem]
":slash_tmp" = "read"
"""


def sandbox_findings(lab: Lab) -> list[str]:
    findings = lab.waitfold("doctor", "codex", exits=(0, 1))["findings"]
    return [finding["problem"] for finding in findings if finding["check"] == "sandbox"]


@scenario
def setup_grants_the_store_in_the_chosen_profile(lab: Lab) -> None:
    codex = Codex(lab, config=PROFILE)
    config = lab.home / ".codex/config.toml"
    config.write_text(f'default_permissions = "daily"\n{config.read_text()}')
    assert "permission profile" in sandbox_findings(lab)[0]
    codex.start(sandbox=None)
    assert "cannot use the store" in codex.main.call(codex.shell("waitfold signal early")).output()
    codex.main.say("Done.")
    assert codex.process.wait() == 0

    codex.set_up()
    assert sandbox_findings(lab) == []
    codex.main = codex.model.actor("later")
    codex.start(sandbox=None)
    codex.main.call(codex.shell("waitfold signal built; touch ../outside")).output()
    expect(codex.wait(targets=signal_target("built"), timeout="5s").result(), "matched", ready=["ready"])
    assert not (lab.home / "outside").exists()

    lab.waitfold("setup", "codex", "--remove")
    assert PROFILE in config.read_text()
    assert ".local/state" not in config.read_text()
