"""Handing over the turn must cost little more than any other wake-up."""

import json
import time
from collections.abc import Iterator

from harness.bench import Bench, Row
from harness.process import Process, check, now
from harness.report import Line, seconds
from harness.tool import Json, Server, Tool

LONGEST_PAUSE = 0.02


def room_handover(bench: Bench) -> Iterator[Line]:
    """The spawn of `room release` to the next holder's blocked MCP reply or line of output, against the spawn of
    `signal` to the same of a wait on that signal."""
    tool = bench.waitfold()
    holder, waiter = "a", "b"
    tool.run("room", "try", "--agent", holder)

    def wake(server: Server | None, call: tuple[str, Json], command: list[str], cause: list[str]) -> tuple[float, Json]:
        if server:
            server.call(call[0], **call[1])
            return answered(bench, tool, server.process, cause)
        with Process(tool.argv(*command), tool.project) as process:
            return answered(bench, tool, process, cause)

    def hand_over(server: Server | None) -> float:
        nonlocal holder, waiter
        call, command = {"action": "wait", "agent": waiter}, ["room", "wait", "--events", "--agent", waiter]
        took, result = wake(server, ("room", call), command, ["room", "release", "--agent", holder, "--status", "done"])
        check(result["status"] == "your_turn" and result["from_agent_id"] == holder, f"the waiter got {result}")
        holder, waiter = waiter, holder
        return took

    def signal(server: Server | None) -> float:
        key = bench.name("review")
        call = {"request": tool.request({"kind": "signal", "key": key})}
        took, result = wake(server, ("wait_for", call), ["wait", "--signal", key], ["signal", key])
        check(result["status"] == "matched", f"the waiter got {result}")
        return took

    def compare(end: str, server: Server | None) -> Line:
        took = bench.interleave({"room": hand_over, "signal": signal}, lambda run: run(server), bench.rounds(61, 9))
        return Line(f"`room release` starts to {end}", seconds, took["room"], "a signal", took["signal"], within=2)

    with tool.serve() as server:
        yield compare("MCP reply", server)
    yield compare("`room wait`'s output", None)


def answered(bench: Bench, tool: Tool, waiter: Process, cause: list[str]) -> tuple[float, Json]:
    """The time from the spawn of `cause` to the waiter's next line, and the result in that."""
    waiter.await_sleep()
    time.sleep(bench.random.random() * LONGEST_PAUSE)
    with Process(tool.argv(*cause), tool.project) as sender:
        line = waiter.line()
        took = now() - sender.began
        sender.finish()
    message = json.loads(line)
    return took, message["result"]["structuredContent"] if "jsonrpc" in message else message


ROWS: list[Row] = [room_handover]
