"""What dsh and opencode share: a plugin of ours, `wait_for_agent`, and the Chat Completions API."""

import json
import re
from typing import Any

from .host import Host
from .lab import Lab, note, until
from .model import IDS, MARKER, Actor, Call, Request, Tool

FOLLOW_UP = "one more thing"


class ChatCompletions:
    def actor_name(self, request: Request) -> str | None:
        prompts = [message for message in request.body["messages"] if message["role"] == "user"]
        marker = MARKER.search(json.dumps(prompts))
        return marker[1] if marker and request.body.get("tools") else None

    def outputs(self, request: Request, call_id: str) -> list[str]:
        return [message["content"] for message in request.body["messages"] if message.get("tool_call_id") == call_id]

    def events(self, request: Request) -> list[dict | str]:
        if isinstance(request.answer, str):
            reason, delta = "stop", {"content": request.answer}
        else:
            calls = [self._call(index, *call) for index, call in enumerate(request.answer)]
            reason, delta = "tool_calls", {"tool_calls": calls}
        reply = {"id": f"chatcmpl_{next(IDS)}", "model": request.body["model"]}
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        return [
            {**reply, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": None}]},
            {**reply, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage},
            "[DONE]",
        ]

    def _call(self, index: int, call_id: str, tool: Tool) -> dict:
        function = {"name": tool.name, "arguments": json.dumps(tool.arguments)}
        return {"index": index, "id": call_id, "type": "function", "function": function}


def expect_answer(call: Call, status: str, report: str | None = None, outcome: str | None = None) -> None:
    """Asserts what `wait_for_agent` gave."""
    answer = call.result()
    seen = (answer.get("settled"), answer.get("status"), answer.get("report") or None, answer.get("outcome"))
    wanted = (status == "settled", status, report, outcome)
    assert seen == wanted, f"expected {wanted}, got {json.dumps(answer)}"


class PluginHost(Host):
    """A subclass adds `start`, `task` and `follow_up`."""

    # What comes before the name of one of our MCP tools.
    PREFIX: str
    WAIT_FOR_AGENT: str
    # Finds a child's id in what the call that started it gave.
    HANDLE: str
    # A call that changes nothing.
    NO_OP: Tool

    def __init__(self, lab: Lab, env: dict[str, str]) -> None:
        super().__init__(lab, ChatCompletions(), env)

    def tool(self, name: str, /, **arguments: Any) -> Tool:
        return Tool(self.PREFIX + name, arguments)

    def offered(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.main.hears().body["tools"]]

    def until_offered(self, name: str, wanted: bool = True) -> None:
        """Only a request shows which tools the host has now, so the main agent makes calls until one does."""

        def look() -> bool:
            self.main.call(self.NO_OP).output()
            return (name in self.offered()) == wanted

        until(f"{name} is {'offered' if wanted else 'withdrawn'}", look)

    def handle_in(self, call: Call) -> str:
        return re.search(self.HANDLE, call.output())[1]

    def spawn(self, name: str, parent: Actor | None = None) -> Actor:
        """Returns once the child is at work."""
        child = self.model.actor(name)
        child.handle = self.handle_in((parent or self.main).call(self.task(child.marker)))
        child.hears()
        return child

    def spawn_idle(self) -> tuple[Actor, Actor]:
        """A child that has ended its turn with an interim report, and its own child, which is at work."""
        child = self.spawn("child")
        grandchild = self.spawn("grandchild", parent=child)
        child.say("INTERIM")
        self.reaches(child, "idle")
        return child, grandchild

    def send_back(self, agent: Actor) -> None:
        self.main.call(self.follow_up(agent, FOLLOW_UP)).output()

    def wait_for_agent(self, agent: Actor) -> Call:
        """The main agent begins a wait."""
        return self.main.call(Tool(self.WAIT_FOR_AGENT, {"agent_id": agent.handle, "timeout_ms": 120_000})).begun()

    def glance(self, agent: Actor) -> Call:
        """A wait that is meant to time out."""
        return self.main.call(Tool(self.WAIT_FOR_AGENT, {"agent_id": agent.handle, "timeout_ms": 300}))

    def states(self) -> dict[str, str]:
        agents = self.lab.waitfold("--provider", self.name, "agents")["agents"]
        return {agent["key"]: agent["state"] for agent in agents}

    def reaches(self, agent: Actor, state: str) -> None:
        """Reads the list of agents, because the model is not told the session that a wait would name."""
        until(f"{agent.name} is {state}", lambda: self.states().get(agent.handle) == state)
        note(f"{agent.name} is {state}")
