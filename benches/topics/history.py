"""Commands and tools with 100 times the history, for the same output."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness import inputs, seeding
from harness.bench import Bench, Row
from harness.peers import system
from harness.process import Process, check, timed, until
from harness.report import Line, seconds
from harness.tool import Json, Server, Tool, await_upkeep, matched

from .machines import nats_server

# Enough to fill every list, so it does not follow --scale.
FEW_COPIES = 5
MEMBER = "measured"

Fill = Callable[[str, seeding.Pattern, int], None]
Sample = tuple[float, int]
"""Seconds, and how many things were put out."""


def build(tool: Tool) -> float:
    took, output = timed(tool.argv("run", "--name", "build", "--", system("echo"), "built"), tool.project)
    check(output == b"built\n", f"the job printed {output!r}")
    return took


def record_work(bench: Bench, tool: Tool) -> None:
    """Sessions and signals, runs of one job, waits that ended, and turns and messages in one room."""
    seeding.record_sessions(bench, tool)
    for number in range(12):
        build(tool)
        key = bench.name(f"review-{seeding.TAG}")
        with Process(tool.argv("wait", "--signal", key), tool.project) as waiter:
            open_wait(tool)
            tool.signal(key)
            matched(json.loads(waiter.finish()))
        member = "ab"[number % 2]
        tool.run("room", "try", "--agent", member)
        tool.run("room", "msg", "send", "--agent", member, "room", inputs.prose(bench.random, 12))
        tool.run("room", "release", "--agent", member, "--status", "done")
    for member in "ab":
        tool.run("room", "leave", "--agent", member)


def open_wait(tool: Tool) -> str:
    """The id of the one wait that is open, once there is one."""
    found: list[str] = []

    def is_listed() -> bool:
        found.extend(wait["id"] for wait in tool.run("waits")[1]["waits"] if wait["state"] == "waiting")
        return bool(found)

    until(is_listed, "the wait is listed")
    return found[0]


@dataclass
class Seeded:
    """One store, with the same latest work on top of its history. Each method takes one sample."""

    bench: Bench
    tool: Tool
    server: Server

    def __post_init__(self) -> None:
        start, self.stop = inputs.agent_hooks(
            self.bench.random, self.tool.project, inputs.session_id(self.bench.random)
        )
        self.tool.stop_hook(start, self.stop)
        self.tool.signal("build")
        self.tool.signal("rare")
        build(self.tool)
        self.cursor = self.tool.events("--last", "1")[1][0]["seq"]
        self.turn()

    def listing(self, key: str, *words: str) -> Sample:
        took, result = self.tool.run(*words)
        return took, len(result[key])

    def events(self, *words: str) -> Sample:
        took, events = self.tool.events(*words)
        return took, len(events)

    def wait(self, *flags: str) -> Sample:
        took, result = self.tool.run("wait", *flags)
        return took, len(matched(result))

    def wait_by_name(self) -> Sample:
        """A name gives a caller a run only once, so each wait comes from a new shell."""
        wait = self.tool.argv("wait", "--job", "build", "--timeout", "1ms")
        took, output = timed([system("sh"), "-c", '"$@"; exit $?', "sh", *wait], self.tool.project)
        return took, len(matched(json.loads(output)))

    def logs(self) -> Sample:
        took, output = timed(self.tool.argv("logs", "build"), self.tool.project)
        return took, output.count(b"built\n")

    def room_events(self) -> Sample:
        took, output = timed(self.tool.argv("room", "events", "--after", str(self.cursor)), self.tool.project)
        return took, len(json.loads(output))

    def turn(self) -> Sample:
        claiming, result = self.tool.run("room", "try", "--agent", MEMBER)
        releasing, _ = self.tool.run("room", "release", "--agent", MEMBER, "--status", "done")
        return claiming + releasing, result["status"] == "your_turn"

    def message(self) -> Sample:
        text = self.bench.name("hello")
        self.tool.run("room", "join", "--agent", "sender")
        sending, _ = self.tool.run("room", "msg", "send", "--agent", "sender", MEMBER, text)
        receiving, output = timed(self.tool.argv("room", "msg", "recv", "--agent", MEMBER), self.tool.project)
        return sending + receiving, output.count(text.encode())

    def hook(self) -> Sample:
        random = self.bench.random
        return self.tool.stop_hook(*inputs.agent_hooks(random, self.tool.project, inputs.session_id(random))), 1

    def cancel(self) -> Sample:
        with Process(self.tool.argv("wait", "--signal", "never"), self.tool.project) as waiter:
            took, _ = timed(self.tool.argv("cancel", open_wait(self.tool)), self.tool.project)
            return took, json.loads(waiter.line())["status"] == "cancelled"

    def kill(self) -> Sample:
        command = self.tool.argv("run", "--name", "build", "--", system("sh"), "-c", "echo up; read -r _")
        with Process(command, self.tool.project, stdin=None) as job:
            job.line()
            took, _ = timed(self.tool.argv("kill", "build"), self.tool.project)
        return took, self.tool.run("jobs")[1]["jobs"][0]["state"] == "killed"

    def call(self, tool: str, count: Callable[[Json], int], **arguments: object) -> Sample:
        self.server.call(tool, **arguments)
        result = self.server.reply()["structuredContent"]
        return self.server.heard - self.server.sent, count(result)

    def wait_for(self, target: Json) -> Sample:
        caller = {"provider": "claude", "session": self.bench.name("session"), "is_main": True}
        request = {"targets": [target], "timeout": "1ms"}
        return self.call("wait_for", lambda result: len(matched(result)), request=request, _caller=caller)


# Those that write come last, so that the short history is still short for the others. Turns come before messages,
# since the room would keep the next turn for the sender.
SAMPLES: dict[str, Callable[[Seeded], Sample]] = {
    "`agents`": lambda it: it.listing("agents", "agents"),
    "`jobs`": lambda it: it.listing("jobs", "jobs"),
    "`waits`": lambda it: it.listing("waits", "waits"),
    "`logs NAME`": Seeded.logs,
    "`events --last 20`": lambda it: it.events("--last", "20"),
    "`events SUBJECT` of one signal": lambda it: it.events("signal.rare"),
    "`events SUBJECT` of one session": lambda it: it.events(f"agent.claude.{it.stop['session_id']}"),
    "`events job --last 20`": lambda it: it.events("job", "--last", "20"),
    "`room state`": lambda it: it.listing("members", "room", "state"),
    "`room list`": lambda it: it.listing("rooms", "room", "list"),
    "`room events`": Seeded.room_events,
    "`wait --signal`": lambda it: it.wait("--signal", "build"),
    "`wait --agent`": lambda it: it.wait("--agent", it.stop["agent_id"]),
    "`wait --job NAME`": Seeded.wait_by_name,
    "Tool `list_agents`": lambda it: it.call("list_agents", lambda result: len(result["agents"]), provider="claude"),
    "Tool `wait_for` on a signal": lambda it: it.wait_for({"kind": "signal", "key": "build"}),
    "Tool `wait_for` on a job": lambda it: it.wait_for({"kind": "job", "name": "build"}),
    "Tool `room`": lambda it: it.call("room", lambda result: len(result["members"]), action="state"),
    "Tool `signal`": lambda it: it.call("signal", lambda result: result["seq"] > 0, key="tests"),
    "`signal`": lambda it: (it.tool.signal("tests"), 1),
    "`hook`": Seeded.hook,
    "`run`": lambda it: (build(it.tool), 1),
    "`room try` and `release`": Seeded.turn,
    "`room msg send` and `recv`": Seeded.message,
    "`cancel`": Seeded.cancel,
    "`kill NAME`": Seeded.kill,
}


def compare(bench: Bench, measure: str, sample: Callable[[Seeded], Sample], stores: dict[str, Seeded]) -> Line:
    counts = set()

    def take(subject: Seeded) -> float:
        took, count = sample(subject)
        counts.add(count)
        check(count and len(counts) == 1, f"{measure}: the outputs are empty or differ in length: {counts}")
        return took

    took = bench.interleave(stores, take, bench.rounds(21, 1), budget=0.5)
    (short, theirs), (long, ours) = took.items()
    return Line(f"{measure} with {long}", seconds, ours, short, theirs, within=2)


def with_history(bench: Bench, place: str, fill: Fill) -> Iterator[Line]:
    """All the stores are of one project, so that the copies' jobs and room are its own."""
    first = replace(bench.waitfold(), address=f"{place}/pattern")
    record_work(bench, first)
    pattern, stores = seeding.pattern(first), {}
    with ExitStack() as stack:
        for copies in (FEW_COPIES, FEW_COPIES * max(2, bench.scaled(100))):
            tool, events = replace(first, address=f"{place}/copies{copies}"), copies * len(pattern)
            tool.signal("first")
            fill(tool.address, pattern, copies)
            check(tool.events("--last", "1")[1][0]["seq"] == events + 1, "the store does not hold every copy")
            stores[f"{events:,} events"] = Seeded(bench, tool, stack.enter_context(tool.serve()))
        for measure, sample in SAMPLES.items():
            await_upkeep(first.program)
            yield compare(bench, measure, sample, stores)
    await_upkeep(first.program)


def history_sqlite(bench: Bench) -> Iterator[Line]:
    """Spawn to exit of each command, or request to reply of each tool, on 500 copies of some real work against 5, with
    outputs of as many items. A wait for a job has a timeout of 1 ms, since its pause for a newer run would hide the
    search."""
    yield from with_history(bench, str(bench.folder), lambda to, *copies: seeding.fill_file(bench, Path(to), *copies))


def history_nats(bench: Bench) -> Iterator[Line]:
    """The same, in two namespaces of one NATS server on loopback."""
    with nats_server(bench) as server:
        yield from with_history(bench, server, partial(seeding.fill_stream, bench))


ROWS: list[Row] = [history_sqlite, history_nats]
