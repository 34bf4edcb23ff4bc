"""Gemini CLI, and the generateContent API that it speaks."""

import json
from typing import Any, Self

from .host import Host
from .lab import Lab
from .model import MARKER, Request, Tool


class GenerateContent:
    def actor_name(self, request: Request) -> str | None:
        prompts = [content for content in request.body["contents"] if content["role"] == "user"]
        marker = MARKER.search(json.dumps(prompts))
        return marker[1] if marker and request.body.get("tools") else None

    def outputs(self, request: Request, call_id: str) -> list[str]:
        parts = [part for content in request.body["contents"] for part in content["parts"]]
        responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
        return ["\n".join(each["response"].values()) for each in responses if each.get("id") == call_id]

    def events(self, request: Request) -> list[dict]:
        if isinstance(request.answer, str):
            parts = [{"text": request.answer}]
        else:
            calls = [{"id": call_id, "name": tool.name, "args": tool.arguments} for call_id, tool in request.answer]
            parts = [{"functionCall": call} for call in calls]
        return [{"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}]


class Gemini(Host):
    name = "gemini"

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab, GenerateContent(), {"GEMINI_API_KEY": "dummy", "GEMINI_CLI_TRUST_WORKSPACE": "true"})
        self.env["GOOGLE_GEMINI_BASE_URL"] = self.model.url
        self.use_node()
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        lab.write(".gemini/settings.json", json.dumps(settings, indent=2))
        self.set_up()

    def start(self) -> Self:
        self.launch(["-m", "gemini-2.5-flash", "--approval-mode", "yolo", "-p", self.main.marker], interactive=False)
        self.main.hears()
        return self

    def tool(self, name: str, /, **arguments: Any) -> Tool:
        return Tool(f"mcp_waitfold_{name}", arguments)

    def shell(self, command: str) -> Tool:
        return Tool("run_shell_command", {"command": command})
