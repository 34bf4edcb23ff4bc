"""Claude Code, and the Messages API that it speaks."""

import json
import re

from .host import Host
from .model import IDS, MARKER, Tool

KEY = "dummy-key-for-the-scripted-model"
ALLOWED = ["Bash", "Read", "Write", "Edit", "Agent", "SendMessage", "TaskStop", "Monitor"]


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(content):
    return "\n".join(block.get("text", "") for block in blocks(content))


class Messages:
    def actor_name(self, request):
        prompts = [text_of(message["content"]) for message in request.body["messages"] if message["role"] == "user"]
        marker = MARKER.search("\n".join(prompts))
        return marker[1] if marker and request.body.get("tools") else None

    def outputs(self, request, call_id):
        every_block = [block for message in request.body["messages"] for block in blocks(message["content"])]
        return [text_of(block["content"]) for block in every_block if block.get("tool_use_id") == call_id]

    def events(self, request):
        if isinstance(request.answer, str):
            reason, parts = "end_turn", [({"type": "text", "text": ""}, {"type": "text_delta", "text": request.answer})]
        else:
            reason, parts = "tool_use", [self._call(call_id, tool) for call_id, tool in request.answer]
        usage = {"input_tokens": 100, "output_tokens": 10}
        message = {"id": f"msg_{next(IDS)}", "type": "message", "role": "assistant", "content": [], "usage": usage}
        yield {"type": "message_start", "message": {**message, "model": request.body["model"], "stop_reason": None}}
        for index, (block, delta) in enumerate(parts):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
        yield {"type": "message_stop"}

    def _call(self, call_id, tool):
        block = {"type": "tool_use", "id": call_id, "name": tool.name, "input": {}}
        return block, {"type": "input_json_delta", "partial_json": json.dumps(tool.arguments)}


class Claude(Host):
    name = "claude"
    server = "mcp__waitfold"

    def __init__(self, lab, settings=None, hooks=None, env=None):
        """`settings` and `hooks` (event to shell command) are what the user had before setup."""
        super().__init__(lab, Messages(), env or {})
        self.env |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_TMPDIR": str(lab.tmp),
            "XDG_RUNTIME_DIR": str(lab.tmp),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
            "CLAUDE_CODE_MAX_RETRIES": "1",
        }
        onboarded = {
            "hasCompletedOnboarding": True,
            "projects": {str(lab.project): {"hasTrustDialogAccepted": True}},
            "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
        }
        lab.write(".claude.json", json.dumps(onboarded))
        allowed = {"allow": [*ALLOWED, self.server]}
        own = {"permissions": allowed, "hooks": self.hook_table(hooks or {}), **(settings or {})}
        lab.write(".claude/settings.json", json.dumps(own))
        self.set_up()

    def start(self, *flags, interactive=False):
        mode = [] if interactive else ["-p", "--output-format", "stream-json", "--verbose"]
        self.launch([*mode, "--permission-mode", "manual", *flags, "--", self.main.marker], interactive)
        self.session = self.main.hears().headers["x-claude-code-session-id"]
        # A first turn can begin before the MCP server has connected.
        for _ in range(100):
            if any(tool["name"] == f"{self.server}__wait_for" for tool in self.main.hears().body["tools"]):
                return self
            self.main.call(self.shell("sleep 0.2")).output()
        raise AssertionError("wait_for was never offered to the model")

    def tool(self, name, /, **arguments):
        return Tool(f"{self.server}__{name}", arguments)

    def shell(self, command, background=False):
        return Tool("Bash", {"command": command, "run_in_background": background})

    def spawn(self, name, /, parent=None, **more):
        child = self.model.actor(name)
        task = {"description": f"worker {name}", "prompt": child.marker, "subagent_type": "general-purpose"}
        output = (parent or self.main).call(Tool("Agent", {**task, "run_in_background": True, **more})).output()
        child.handle = re.search(r"agent_?[iI]d: ([\w@-]+)", output)[1]
        return child

    def follow_up(self, agent, message):
        return Tool("SendMessage", {"to": agent.handle, "message": message, "summary": "more work"})

    def stop(self, agent):
        return Tool("TaskStop", {"task_id": agent.handle})
