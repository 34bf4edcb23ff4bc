"""The user's own permission rules, for a wrapped command and for waitfold's tools."""

from harness.claude import Claude
from harness.codex import Codex, CodexV1
from harness.lab import expect, scenario, scenario_for
from harness.model import Tool
from harness.project import signal_target

NEEDS = ["codex", "claude"]
REMOVALS = [
    "waitfold run --name clean -- rm keep",
    "true && waitfold --json run --name=$USER-clean rm keep 2>&1 | tail -1",
    "waitfold run -- sh -c 'true && rm keep'",
    "waitfold run waitfold run rm keep",
    'waitfold run --name "c-$(date +%s)" -- rm keep',
    "waitfold run --name `basename $PWD` -- rm $(echo keep)",
    "waitfold run -- $(which rm) keep",
    "waitfold wait --command 'rm keep' --timeout 2s",
]


def only_harmless_commands_run(host):
    host.lab.write("project/keep", "x")
    for line in ["rm keep", *REMOVALS]:
        host.main.call(host.shell(line)).output()
        assert (host.lab.project / "keep").exists(), f"the rule was passed by: {line}"
    host.main.call(host.shell("waitfold run --name t -- touch made")).output()
    expect(host.wait(jobs=["t"]).result(), "matched", ready=["exited"])
    assert (host.lab.project / "made").exists()


@scenario_for(
    wrapper_allowed={"allow": ["Bash(waitfold run *)", "Bash(touch *)"], "deny": ["Bash(rm:*)"]},
    all_allowed={"allow": ["Bash"], "deny": ["Bash(rm:*)"]},
)
def claude_deny_rule_covers_the_wrapped_command(lab, permissions):
    """`waitfold run *` is the rule that Claude Code offers at the first prompt."""
    claude = Claude(lab, settings={"permissions": permissions})
    claude.set_up("--approve")
    only_harmless_commands_run(claude.start())


@scenario
def claude_deny_rule_covers_a_monitors_wrapped_command(lab):
    claude = Claude(lab, settings={"permissions": {"allow": ["Bash", "Monitor"], "deny": ["Bash(rm:*)"]}}).start()
    for line, is_started in [("waitfold run -- rm keep", False), ("waitfold run -- touch made", True)]:
        monitor = Tool("Monitor", {"command": line, "description": "d", "timeout_ms": 9000, "persistent": False})
        output = claude.main.call(monitor).output()
        assert ("Monitor started" in output) == is_started, output


@scenario_for(deny="--disallowedTools=Bash(rm:*)", ask='--settings={"permissions": {"ask": ["Bash(rm:*)"]}}')
def claude_rule_in_a_flag_covers_a_workers_wrapped_command(lab, flag):
    lab.write("project/keep", "x")
    claude = Claude(lab).start(flag)
    claude.spawn("a").call(claude.shell(REMOVALS[0])).output()
    assert (lab.project / "keep").exists(), "the rule was passed by"


@scenario_for(
    forbidden=(Codex, ".codex", "forbidden"),
    in_the_project=(CodexV1, "project/.codex", "forbidden"),
    prompt=(Codex, ".codex", "prompt"),
)
def codex_rule_covers_the_wrapped_command(lab, variant):
    host_kind, folder, decision = variant
    lab.write(f"{folder}/rules/default.rules", f'prefix_rule(pattern=["rm"], decision="{decision}")\n')
    only_harmless_commands_run(host_kind(lab).start())


@scenario
def approve_lets_claude_wait_unasked(lab):
    claude = Claude(lab, settings={"permissions": {}})
    claude.set_up("--approve")
    claude.start()
    claude.main.call(claude.tool("signal", key="go")).result()
    expect(claude.wait(targets=signal_target("go")).result(), "matched", ready=["ready"])
