"""Both hosts at once, with one home, project and store."""

from harness.claude import Claude
from harness.codex import Codex
from harness.lab import expect, expect_reports, scenario

NEEDS = ["codex", "claude"]


@scenario
def each_waits_for_the_other(lab):
    codex, claude = Codex(lab).start(), Claude(lab).start()
    wait = codex.wait(targets=[{"kind": "signal", "key": "built"}])
    wait.holds()
    claude.main.call(claude.shell("waitfold signal built")).output()
    expect(wait.result(), "matched", ready=["ready"])

    # No host hands Codex this report, so it comes whole.
    worker, report = claude.spawn("a"), "Findings. " * 200 + "The end."
    wait = codex.wait(worker)
    worker.say(report)
    expect_reports(wait.result(), report)
