"""Codex, and the Responses API that it speaks."""

import json

from .host import Host
from .model import IDS, MARKER, Tool

CONFIG = """\
model = "{model}"
model_provider = "scripted"
check_for_update_on_startup = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "OPENAI_API_KEY"
request_max_retries = 0
stream_max_retries = 0

[analytics]
enabled = false

[features]
plugins = false
apps = false

[projects.{project}]
trust_level = "trusted"

# The home is under /tmp, which the sandbox would otherwise leave writable.
[sandbox_workspace_write]
exclude_slash_tmp = true

{more}
"""


class Responses:
    def __init__(self):
        self.names = {}

    def actor_name(self, request):
        # A forked thread begins with its parent's history, so its own marker is the last.
        markers = MARKER.findall(json.dumps(request.body["input"]))
        is_side_request = "format" in (request.body.get("text") or {})
        name = markers[-1] if markers and not is_side_request else None
        return name and self.names.setdefault(request.headers["thread-id"], name)

    def outputs(self, request, call_id):
        items = [item for item in request.body["input"] if item.get("call_id") == call_id and "output" in item]
        outputs = [item["output"] for item in items]
        return [out if isinstance(out, str) else "\n".join(part.get("text", "") for part in out) for out in outputs]

    def events(self, request):
        if isinstance(request.answer, str):
            content = [{"type": "output_text", "text": request.answer}]
            message = {"type": "message", "role": "assistant", "phase": "final_answer", "content": content}
            items = [{**message, "id": f"msg_{next(IDS)}"}]
        else:
            items = [{"call_id": call_id, "name": tool.name, **self._call(tool)} for call_id, tool in request.answer]
        response = {"id": f"resp_{next(IDS)}"}
        usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        return [
            {"type": "response.created", "response": response},
            *({"type": "response.output_item.done", "item": item} for item in items),
            {"type": "response.completed", "response": {**response, "usage": usage}},
        ]

    def _call(self, tool):
        if isinstance(tool.arguments, str):
            return {"type": "custom_tool_call", "input": tool.arguments}
        return {"type": "function_call", "arguments": json.dumps(tool.arguments), "namespace": tool.namespace}


class Codex(Host):
    """With its default model, which has code mode and version 2 of the multi-agent tools."""

    name = "codex"
    MODEL, NAMESPACE, CONFIG = "gpt-6.3-astra", "collaboration", ""

    def __init__(self, lab, config="", hooks=None):
        """`config` (TOML) and `hooks` (event to shell command) are what the user had before setup."""
        super().__init__(lab, Responses(), {"OPENAI_API_KEY": "dummy"})
        project, more = json.dumps(str(lab.project)), f"{self.CONFIG}\n{config}"
        lab.write(".codex/config.toml", CONFIG.format(model=self.MODEL, url=self.model.url, project=project, more=more))
        if hooks:
            lab.write(".codex/hooks.json", json.dumps({"hooks": self.hook_table(hooks)}))
        self.set_up()

    def start(self, *flags, interactive=False, sandbox="workspace-write"):
        """The trust flag stands in for a person approving, in /hooks, the hooks that were just written."""
        mode = [] if interactive else ["exec", "--json", "--skip-git-repo-check"]
        # With -s, Codex would ignore a permission profile.
        mode += ["-s", sandbox] if sandbox else []
        self.launch([*mode, "--dangerously-bypass-hook-trust", *flags, self.main.marker], interactive)
        self.session = self.main.hears().headers["session-id"]
        return self

    def tool(self, name, /, **arguments):
        return Tool(name, arguments, "mcp__waitfold")

    def native(self, name, /, **arguments):
        """One of Codex's own multi-agent tools."""
        return Tool(name, arguments, self.NAMESPACE)

    def terminal(self, name, /, **arguments):
        """`exec_command` or `write_stdin`."""
        return Tool("exec", f"text(await tools.{name}({json.dumps(arguments)}))")

    def shell(self, command, background=False):
        return self.terminal("exec_command", cmd=command, login=False, yield_time_ms=250 if background else 25_000)

    def spawn(self, name, parent=None, fork="none"):
        child = self.model.actor(name)
        tool = self.native("spawn_agent", task_name=name, message=child.marker, fork_turns=fork)
        child.handle = (parent or self.main).call(tool).result()["task_name"]
        return child

    def follow_up(self, agent, message):
        return self.native("followup_task", target=agent.handle, message=message)

    def stop(self, agent):
        return self.native("interrupt_agent", target=agent.handle)


class CodexV1(Codex):
    """With a model that has plain function tools and version 1 of the multi-agent tools."""

    MODEL, NAMESPACE, CONFIG = "gpt-5.5", "multi_agent_v1", "[agents]\nmax_depth = 2"

    def terminal(self, name, /, **arguments):
        return Tool(name, arguments)

    def spawn(self, name, parent=None):
        child = self.model.actor(name)
        child.handle = (parent or self.main).call(self.native("spawn_agent", message=child.marker)).result()["agent_id"]
        return child

    def follow_up(self, agent, message):
        return self.native("send_input", target=agent.handle, message=message)

    def stop(self, agent):
        return self.native("close_agent", target=agent.handle)
