"""The binary under test, with a home of its own. Unlike in a benchmark, a refusal is an answer here."""

import json
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from random import Random
from typing import Any, Self

from harness.process import PATIENCE, Argv, Process, check
from harness.tool import Json, Server, Tool, encode

ONE_LOOK = "1ms"


def signal(key: str) -> Json:
    return {"kind": "signal", "key": key}


def agent(name: str) -> Json:
    return {"kind": "agent", "provider": "codex", "session": "s", "id": name}


def start(name: str) -> Json:
    return {"hook_event_name": "SubagentStart", "session_id": "s", "agent_id": name}


def stop(name: str, report: str = "done") -> Json:
    return start(name) | {"hook_event_name": "SubagentStop", "last_assistant_message": report}


def refused(result: Json, *causes: str) -> None:
    """It must be an error that names one of `causes`."""
    is_named = any(cause in result.get("reason", "") for cause in causes)
    check(result.get("status") == "error" and is_named, f"wanted an error naming one of {causes}, got {result}")


def answer(server: Server) -> Json:
    """The result of the last call, an error included."""
    while "id" not in (message := json.loads(server.process.line())):
        pass
    if "error" in message:
        return {"status": "error", "reason": message["error"]["message"]}
    result: Json = message["result"]["structuredContent"]
    return result


def ask(server: Server, tool: str, **arguments: object) -> Json:
    server.call(tool, **arguments)
    return answer(server)


@dataclass(frozen=True)
class Lab:
    tool: Tool
    random: Random
    is_quick: bool
    events: int
    wrapper: Argv = ()

    def size(self, full: int, quick: int) -> int:
        return quick if self.is_quick else full

    def under(self, *wrapper: str) -> Self:
        """The same store, with the binary run by `wrapper`."""
        return replace(self, wrapper=["/usr/bin/env", *wrapper])

    def argv(self, *words: str) -> Argv:
        return [*self.wrapper, *self.tool.argv(*words)]

    def spawn(self, *words: str) -> "subprocess.Popen[bytes]":
        pipe, project = subprocess.PIPE, self.tool.project
        env = {"HOME": str(project.parent)}
        return subprocess.Popen(self.argv(*words), cwd=project, env=env, stdin=pipe, stdout=pipe, stderr=pipe)

    def run(self, *words: str, stdin: bytes = b"") -> Json:
        """What it printed, with its stderr as `warning`. It must not crash."""
        child = self.spawn(*words)
        output, errors = child.communicate(stdin, PATIENCE)
        check(child.returncode in (0, 1, 2, 124) and output, f"{words[0]} exited {child.returncode}: {errors!r}")
        result: Json = json.loads(output)
        return result | {"warning": errors.decode()}

    def wait(self, *targets: Json, **fields: object) -> Json:
        return self.run("wait", stdin=encode({"targets": targets, "timeout": "60s"} | fields))

    def hook(self, payload: Json) -> str:
        """Its warning. With none, the event is acknowledged."""
        return str(self.run("hook", "codex", stdin=encode(payload))["warning"])

    @contextmanager
    def serve(self) -> Iterator[Server]:
        with Process(self.argv("serve"), self.tool.project, stdin=None) as process:
            yield Server(process)

    def sql(self, query: str) -> list[Any]:
        with closing(sqlite3.connect(self.tool.store, timeout=PATIENCE, isolation_level=None)) as database:
            return database.execute(query).fetchall()

    def check_store(self) -> None:
        verdict = self.sql("PRAGMA integrity_check")
        check(verdict == [("ok",)], f"the store is damaged: {verdict}")
