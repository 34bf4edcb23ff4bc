"""waitfold or superwait, which share their command line, requests and MCP tools."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .process import Argv, Process, check, now, timed, until

Json = dict[str, Any]

SUPERWAIT_FASTEST = 0.05


def encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def matched(result: Json, count: int = 1) -> list[Json]:
    """The ready cards of a result that must have exactly `count`."""
    cards: list[Json] = result.get("ready", [])
    check(result.get("status") == "matched" and len(cards) == count, f"wanted {count} ready, got {result}")
    return cards


def await_upkeep(program: Path) -> None:
    """Until no detached `maintain` helper is left, which would take time from the next row."""

    def is_helper(process: Path) -> bool:
        with suppress(OSError):
            return (process / "exe").readlink() == program and (process / "cmdline").read_bytes().endswith(
                b"\0maintain\0"
            )
        return False

    until(lambda: not any(map(is_helper, Path("/proc").glob("[0-9]*"))), "maintenance has ended")


class Server:
    """An MCP session over stdio. `heard` is when the last reply arrived, before it was parsed."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.sent = self.heard = 0.0
        self._id = 0
        client = {"name": "bench", "version": "1"}
        self.send("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        self.instructions: str = self.reply().get("instructions", "")
        process.write(encode({"jsonrpc": "2.0", "method": "notifications/initialized"}) + b"\n")

    def send(self, method: str, params: Json) -> None:
        self._id += 1
        line = encode({"jsonrpc": "2.0", "id": self._id, "method": method, "params": params}) + b"\n"
        self.sent = now()
        self.process.write(line)

    def reply(self) -> Json:
        while True:
            line = self.process.line()
            self.heard = now()
            message = json.loads(line)
            if message.get("id") == self._id:
                result: Json = message.get("result", {"isError": True})
                check(not result.get("isError"), f"{self.process.name} refused: {line[:300]!r}")
                return result

    def tools(self) -> dict[str, Json]:
        self.send("tools/list", {})
        return {tool["name"]: tool for tool in self.reply()["tools"]}

    def call(self, tool: str, **arguments: object) -> None:
        self.send("tools/call", {"name": tool, "arguments": arguments})

    def block_on(self, request: Json) -> None:
        self.call("wait_for", request=request)
        self.process.await_sleep()

    def ready(self, count: int = 1) -> list[Json]:
        return matched(self.reply()["structuredContent"], count)


@dataclass(frozen=True)
class Tool:
    """A program with a project, a home and a store of its own."""

    name: str
    program: Path
    project: Path
    address: str = ""
    """Of a server, in place of the store's file."""

    @property
    def store(self) -> Path:
        return self.project.parent / "state" / "events.sqlite3"

    def argv(self, *words: str | Path) -> Argv:
        return [self.program, "--db", self.address or self.store, *words]

    def request(self, *targets: Json) -> Json:
        """waitfold runs at its defaults, and superwait at its fastest interval."""
        return {"targets": targets} | ({"interval": SUPERWAIT_FASTEST} if self.name == "superwait" else {})

    def run(self, *words: str | Path, stdin: Json | None = None) -> tuple[float, Json]:
        seconds, output = timed(self.argv(*words), self.project, encode(stdin) if stdin else b"")
        return seconds, json.loads(output)

    def events(self, *words: str) -> tuple[float, list[Json]]:
        seconds, output = timed(self.argv("events", *words), self.project)
        return seconds, [json.loads(line) for line in output.splitlines()]

    def signal(self, key: str) -> float:
        seconds, result = self.run("signal", key)
        check(result["seq"] > 0, f"{self.name} stored no signal: {result}")
        return seconds

    def stop_hook(self, start: Json, stop: Json) -> float:
        """Times the hook for an agent's stop, and has another process find its report."""
        self.run("hook", "claude", stdin=start)
        seconds, _ = self.run("hook", "claude", stdin=stop)
        agents = self.run("agents", "claude", "--session", stop["session_id"])[1]["agents"]
        summaries = [agent["data"].get("summary", "") for agent in agents if agent["key"] == stop["agent_id"]]
        check(summaries and summaries[0][:40] == stop["last_assistant_message"][:40], f"{self.name} lost a stop")
        return seconds

    @contextmanager
    def serve(self) -> Iterator[Server]:
        with Process(self.argv("serve"), self.project, stdin=None) as process:
            yield Server(process)
