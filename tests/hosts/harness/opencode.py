"""opencode, with a provider that speaks Chat Completions."""

import json
from typing import Any, Self

from .lab import Lab
from .model import Actor, Tool
from .plugin_host import PluginHost


class Opencode(PluginHost):
    name = "opencode"
    PREFIX = "waitfold_"
    WAIT_FOR_AGENT = "waitfold_wait_for_agent"
    HANDLE = r"(ses_\w+)"
    NO_OP = Tool("todowrite", {"todos": []})

    def __init__(self, lab: Lab) -> None:
        env = {
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
            "OPENCODE_EXPERIMENTAL_BACKGROUND_SUBAGENTS": "true",
            "npm_config_offline": "true",
        }
        super().__init__(lab, env)
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"},
            "models": {"m": {}},
        }
        settings = {
            "model": "scripted/m",
            "provider": {"scripted": provider},
            "enabled_providers": ["scripted"],
            "autoupdate": False,
            "subagent_depth": 2,
            "agent": {"general": {"permission": {"task": "allow"}}},
        }
        lab.write(".config/opencode/opencode.jsonc", f"// The user's own.\n{json.dumps(settings, indent=2)}\n")
        self.set_up()

    def start(self, *flags: str) -> Self:
        self.launch(["run", "--format", "json", *flags, self.main.marker], interactive=False)
        self.main.hears()
        return self

    def shell(self, command: str) -> Tool:
        return Tool("bash", {"command": command, "description": "a command"})

    def task(self, prompt: str, **more: Any) -> Tool:
        task = {"description": "job", "prompt": prompt, "subagent_type": "general", "background": True}
        return Tool("task", task | more)

    def follow_up(self, agent: Actor, message: str) -> Tool:
        return self.task(message, task_id=agent.handle)
