"""The Claude Code plugin, installed from this repository's marketplace."""

import shutil
from pathlib import Path

from harness.claude import Claude
from harness.lab import PATIENCE, expect, expect_reports, scenario_for
from scenarios.wake import is_woken_by_message

NEEDS = ["claude"]
REPOSITORY = Path(__file__).resolve().parents[3]


class WithPlugin(Claude):
    server = "mcp__plugin_waitfold_waitfold"

    def set_up(self):
        market = self.lab.folder / "market"
        for part in (".claude-plugin", "plugins"):
            shutil.copytree(REPOSITORY / part, market / part)
        for args in (["validate", market], ["marketplace", "add", market], ["install", "waitfold@waitfold"]):
            process = self.lab.spawn(self.lab.programs["claude"], "plugin", *args, env=self.env)
            output = process.communicate(timeout=PATIENCE)[0]
            assert process.returncode == 0, f"plugin {args} failed: {output}"


class WithBoth(WithPlugin):
    """Every hook then runs twice."""

    def set_up(self):
        super().set_up()
        Claude.set_up(self)


@scenario_for(alone=WithPlugin, beside_setup=WithBoth)
def waits_for_a_worker(lab, host):
    claude = host(lab).start()
    claude.main.hears("waitfold:waitfold")
    worker = claude.spawn("a")
    wait = claude.wait(worker)
    wait.holds()
    worker.say("First report.")
    expect_reports(wait.result(), "First report.")

    claude.main.call(claude.follow_up(worker, "Once more.")).output()
    wait = claude.wait(worker)
    wait.holds()
    worker.say("Second report.")
    expect_reports(wait.result(), "Second report.")

    claude.main.call(claude.shell("waitfold signal built")).output()
    expect(claude.wait(targets=[{"kind": "signal", "key": "built"}]).result(), "matched", ready=["ready"])
    problems = [finding["problem"] for finding in lab.waitfold("doctor", "claude")["findings"]]
    assert ["both the plugin" in problem for problem in problems] == [True] * (host is WithBoth), problems


@scenario_for(alone=WithPlugin, beside_setup=WithBoth)
def wakes_once(lab, host):
    claude = host(lab).start()
    is_woken_by_message(claude)
    claude.main.say("Done.")
    assert claude.process.wait(PATIENCE) == 0
