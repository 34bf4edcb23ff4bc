"""dsh, which speaks Chat Completions."""

import json
import uuid
from typing import Any, Self
from urllib.request import Request, urlopen

from .lab import PATIENCE, Lab, until
from .model import Actor, Tool
from .plugin_host import PluginHost

# Free, since each scenario has a network of its own.
WEB_PORT = 3080


class Dsh(PluginHost):
    name = "dsh"
    PREFIX = "mcp__waitfold__"
    WAIT_FOR_AGENT = "wait_for_agent"
    HANDLE = r"started subagent ([\w-]+)"
    NO_OP = Tool("list_agents", {})

    def __init__(self, lab: Lab, *setup_options: str) -> None:
        super().__init__(lab, {"DEEPSEEK_API_KEY": "dummy"})
        self.env["DEEPSEEK_BASE_URL"] = self.model.url
        self.use_node()
        self.set_up(*setup_options)

    def start(self, *flags: str) -> Self:
        self.launch(["--profile", "headless", *flags, self.main.marker], interactive=False)
        self.main.hears()
        return self

    def start_web(self) -> Self:
        """Starts the web profile, and a session in it as its page would."""
        self.launch(["web", "--no-open", "--port", str(WEB_PORT)], interactive=False)
        until("dsh listens", lambda: f":{WEB_PORT}" in (self.lab.folder / "dsh-output.txt").read_text())
        session = self._rpc("session.create", cwd=str(self.lab.project))["sessionId"]
        prompt = [{"type": "text", "text": self.main.marker}]
        self._rpc("session.prompt", sessionId=session, mode="queue", content=prompt)
        self.main.hears()
        return self

    def _rpc(self, method: str, **payload: Any) -> Any:
        body = json.dumps({"type": "client-request", "rpcId": str(uuid.uuid4()), "method": method, "payload": payload})
        url = f"http://127.0.0.1:{WEB_PORT}/api/{method}"
        with urlopen(Request(url, body.encode(), {"content-type": "application/json"}), timeout=PATIENCE) as response:
            return json.load(response)["result"]["value"]

    def task(self, prompt: str) -> Tool:
        return Tool("subagent", {"description": "job", "prompt": prompt})

    def follow_up(self, agent: Actor, message: str) -> Tool:
        return Tool("send_message", {"subagent_id": agent.handle, "message": message})

    def stop(self, agent: Actor) -> Tool:
        return Tool("interrupt_agent", {"agent_id": agent.handle})
