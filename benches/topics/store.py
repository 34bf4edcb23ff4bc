"""A long history must not slow anything."""

import math
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing

from harness import inputs, seeding
from harness.bench import Bench, Row
from harness.process import check
from harness.report import Line, seconds
from harness.tool import Tool, await_upkeep, matched

LISTED = 50
# Enough to bring any event of a seeded store past the 30 days that are kept.
AGEING_MICROSECONDS = 40 * 86_400 * 10**6


def count(tool: Tool, through: float = math.inf) -> int:
    with closing(sqlite3.connect(tool.store)) as database:
        return int(database.execute("SELECT count(*) FROM events WHERE seq <= ?", [through]).fetchone()[0])


def hooks_while_pruning(bench: Bench, tool: Tool, events: int) -> Iterator[Line]:
    with closing(sqlite3.connect(tool.store)) as database:
        (last_old,) = database.execute("SELECT seq FROM events ORDER BY seq LIMIT 1 OFFSET ?", [events // 2]).fetchone()
        database.execute("UPDATE events SET at = at - ? WHERE seq <= ?", [AGEING_MICROSECONDS, last_old])
        database.commit()
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    old, took, reports = count(tool, last_old), [], {}
    cursor = tool.events("--last", "1")[1][0]["seq"]
    for _ in range(bench.rounds(1000, 150)):
        start, stop = inputs.agent_hooks(bench.random, tool.project, inputs.session_id(bench.random))
        took += [tool.run("hook", "claude", stdin=payload)[0] for payload in (start, stop)]
        reports[stop["agent_id"]] = stop["last_assistant_message"][:40]
    await_upkeep(tool.program)
    stored = {event["data"]["id"]: str(event["data"]) for event in tool.events("agent", "--after", str(cursor))[1]}
    check(all(report in stored.get(agent, "") for agent, report in reports.items()), "a stop was lost")
    pruned = old - count(tool, last_old)
    check(pruned > 0, "nothing was pruned while the hooks ran")
    yield Line(f"`hook` with {events:,} events, as {pruned:,} of {old:,} old ones go", seconds, took, tail_within=3)
    yield Line("The slowest of those hooks", seconds, [max(took)])


def store(bench: Bench) -> Iterator[Line]:
    """Spawn to exit of each command on a store filled with copies of real sessions, against a store that holds only
    what the samples themselves need, or for `agents` 60 agents. Then the older half is dated back past what is kept,
    and 2,000 hooks, starts and stops in turn, run one after another while the helpers that they start prune it."""
    events = bench.scaled(1_000_000)
    full, empty = bench.waitfold(), bench.waitfold()
    seeding.record_sessions(bench, full)
    pattern = seeding.pattern(full)
    seeding.fill_file(bench, full.store, pattern, math.ceil(events / len(pattern)))

    def compare(command: str, sample: Callable[[Tool], float], base: Tool = empty, called: str = "empty") -> Line:
        took = bench.interleave({"full": full, "base": base}, sample, bench.rounds(101, 15))
        return Line(f"{command} with {events:,} events", seconds, took["full"], called, took["base"], within=1.3)

    def hook(tool: Tool) -> float:
        return tool.stop_hook(*inputs.agent_hooks(bench.random, tool.project, inputs.session_id(bench.random)))

    def agents(tool: Tool) -> float:
        took, result = tool.run("agents")
        check(len(result["agents"]) == LISTED, f"listed {len(result['agents'])} agents")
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
    # An empty store has nothing to print. This tells the cost of the history from the cost of the list.
    short = bench.waitfold()
    for _ in range(3):
        seeding.record_sessions(bench, short)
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
    check(count(full) >= events, f"only {count(full):,} events stayed in the store")
    yield from hooks_while_pruning(bench, full, events)


ROWS: list[Row] = [store]
