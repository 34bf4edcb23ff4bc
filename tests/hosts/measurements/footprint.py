"""The bytes that waitfold adds to every request, for benches/topics/saving.py."""

from collections.abc import Callable

from harness.codex import Codex
from harness.host import Host
from harness.lab import Lab, scenario_for
from scenarios.footprint import added_bytes, claude_with_tool_search

NEEDS = ["codex", "claude"]


@scenario_for(codex=Codex, claude=claude_with_tool_search)
def added(lab: Lab, make_host: Callable[[Lab], Host]) -> dict[str, float]:
    return {"bytes": added_bytes(make_host(lab))}
