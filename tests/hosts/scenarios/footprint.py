"""What waitfold adds to every model request, and the tools that are loaded only on demand."""

import json

from harness.claude import Claude
from harness.codex import Codex
from harness.lab import note, scenario, scenario_for
from harness.model import Tool

NEEDS = ["codex", "claude"]


def claude_with_tool_search(lab):
    """Claude Code searches for tools by default, but not with a model at another address."""
    return Claude(lab, env={"ENABLE_TOOL_SEARCH": "true"})


def size(request):
    """The API does not show the model a tool that is marked as deferred."""
    body = {name: request.body.get(name) for name in ("system", "instructions", "messages", "input")}
    tools = [tool for tool in request.body.get("tools") or [] if not tool.get("defer_loading")]
    return len(json.dumps([body, tools], separators=(",", ":"), ensure_ascii=False).encode())


def added_bytes(host):
    """The size of a session's first request as installed, less its size once waitfold is removed."""
    installed = size(host.start().main.hears())
    host.set_up("--remove")
    bare = host.model.actor("bare")
    host.launch([*host.process.args[1:-1], bare.marker], interactive=False)
    return installed - size(bare.hears())


@scenario_for(codex=(Codex, 3300), claude=(claude_with_tool_search, 2600))
def bytes_added_to_a_request(lab, variant):
    make_host, most = variant
    added = added_bytes(make_host(lab))
    note(f"waitfold adds {added} bytes")
    assert added <= most, added


@scenario
def claude_loads_a_tool_when_asked(lab):
    claude = claude_with_tool_search(lab).start()
    assert "Take turns" not in claude.main.hears().text
    claude.main.call(Tool("ToolSearch", {"query": "select:mcp__waitfold__room"})).output()
    claude.main.hears("Take turns")
    assert claude.main.call(claude.tool("room", action="list")).result() == {"rooms": []}


@scenario
def codex_is_given_the_usage_when_it_asks(lab):
    codex = Codex(lab).start()
    assert "action" in codex.main.call(codex.tool("room")).result()["arguments"]
    assert codex.main.call(codex.tool("room", action="list")).result() == {"rooms": []}
