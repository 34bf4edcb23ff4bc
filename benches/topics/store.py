"""A long history must not slow anything."""

import math
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing

from harness import inputs
from harness.bench import Bench, Row
from harness.process import check
from harness.report import Line, seconds
from harness.tool import Tool, encode, matched

# In every id of the first sessions. Each copy of them has other digits in its place.
TAG = "7a6b5c4d"
# Younger than what is pruned, so that the store stays full.
HISTORY_MICROSECONDS = 20 * 86_400 * 10**6
LISTED = 50


def record_sessions(bench: Bench, tool: Tool) -> None:
    """Small and large sessions of two hosts, with signals whose keys are used once and signals whose keys recur."""
    for host, agents in (("claude", 1), ("codex", 3), ("claude", 4), ("codex", 2), ("claude", 10)):
        session = TAG + inputs.session_id(bench.random)[len(TAG) :]
        for _ in range(agents):
            words = 8 + int(bench.random.expovariate(1 / 60))
            for payload in inputs.agent_hooks(bench.random, tool.project, session, words, TAG):
                tool.run("hook", host, stdin=payload)
            key = bench.random.choice(["build", "tests", bench.name(f"review-{TAG}")])
            tool.run("signal", key, "--data", encode({"note": inputs.prose(bench.random, 5)}).decode())
        tool.run("hook", host, stdin={"hook_event_name": "SessionEnd", "session_id": session, "reason": "other"})


def fill(bench: Bench, tool: Tool, events: int) -> None:
    """Copies the rows that the program itself wrote, under new ids and spread over time, until there are enough.
    The index of live agents is left out, since the program clears it of those that have ended."""
    record_sessions(bench, tool)
    with closing(sqlite3.connect(tool.store)) as database:
        database.executescript("""
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -500000;
            CREATE TEMP TABLE pattern AS SELECT * FROM events WHERE subject NOT GLOB 'live.*' ORDER BY seq;
            DELETE FROM events;
        """)
        copies = math.ceil(events / database.execute("SELECT count(*) FROM pattern").fetchone()[0])
        first, step = time.time_ns() // 1000 - HISTORY_MICROSECONDS, HISTORY_MICROSECONDS // copies
        tags = bench.random.sample(range(1 << 32), copies)
        database.executemany(
            """INSERT INTO events (subject, topic, at, body)
               SELECT replace(subject, :old, :new), replace(topic, :old, :new), :at + seq, replace(body, :old, :new)
               FROM pattern""",
            ({"old": TAG, "new": f"{tag:08x}", "at": first + index * step} for index, tag in enumerate(tags)),
        )
        database.commit()
        database.execute("PRAGMA journal_mode = WAL")
    with tool.store.open("rb") as file:
        os.fsync(file.fileno())


def store(bench: Bench) -> Iterator[Line]:
    """Spawn to exit of each command on a store filled with copies of real sessions, against a store that holds only
    what the samples themselves need."""
    events = bench.scaled(1_000_000)
    full, empty = bench.waitfold(), bench.waitfold()
    fill(bench, full, events)

    def compare(command: str, sample: Callable[[Tool], float], base: Tool = empty, called: str = "empty") -> Line:
        took = bench.interleave({"full": full, "base": base}, sample, bench.rounds(101, 15))
        return Line(f"{command} with {events:,} events", seconds, took["full"], called, took["base"], within=1.3)

    def hook(tool: Tool) -> float:
        return tool.stop_hook(*inputs.agent_hooks(bench.random, tool.project, inputs.session_id(bench.random)))

    def agents(tool: Tool) -> float:
        took, result = tool.run("agents")
        check(len(result["agents"]) == (0 if tool is empty else LISTED), f"listed {len(result['agents'])} agents")
        return took

    def room_state(tool: Tool) -> float:
        took, result = tool.run("room", "state")
        check(result["room"]["state"] == "owned", f"the room is {result['room']}")
        return took

    def wait(tool: Tool, *flags: str) -> float:
        took, result = tool.run("wait", *flags)
        matched(result)
        return took

    for tool in (full, empty):
        tool.signal("build")
    yield compare("`agents`", agents)
    # An empty store has nothing to print. This tells the cost of the history from the cost of the list.
    short = bench.waitfold()
    for _ in range(3):
        record_sessions(bench, short)
    yield compare("`agents`", agents, short, "60 agents")
    yield compare("`wait` on a signal", lambda tool: wait(tool, "--signal", "build"))
    start, stop = inputs.agent_hooks(bench.random, bench.project(), inputs.session_id(bench.random))
    for tool in (full, empty):
        tool.stop_hook(start, stop)
    yield compare("`wait` on an agent", lambda tool: wait(tool, "--agent", stop["agent_id"]))
    yield compare("`signal`", lambda tool: tool.signal(bench.name("review")))
    yield compare("`hook`", hook)
    for tool in (full, empty):
        tool.run("room", "try")
    yield compare("`room state`", room_state)
    with closing(sqlite3.connect(full.store)) as database:
        (left,) = database.execute("SELECT count(*) FROM events").fetchone()
    check(left >= events, f"only {left:,} events stayed in the store")


ROWS: list[Row] = [store]
