"""Many conditions in one wait, and many waits at once."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from harness import inputs
from harness.bench import Bench, Row
from harness.peers import system
from harness.process import PATIENCE, Argv, Failure, Process, check, now
from harness.report import Line, figure, seconds, size
from harness.tool import Json, Tool, matched

# The larger is the most that a request may hold, so neither follows --scale.
FEW, MANY = 1_000, 10_000
INOTIFY_INSTANCES = 128


def new_target(bench: Bench, tool: Tool, kind: str) -> Json:
    name = bench.name("shard")
    return {"kind": kind} | ({"path": str(tool.project / name)} if kind == "file" else {"key": name})


def fulfil(tool: Tool, targets: list[Json]) -> None:
    """Signals go through a server, which is quicker than a process for each."""
    with tool.serve() as sender:
        for target in targets:
            if target["kind"] == "file":
                Path(target["path"]).touch()
            else:
                sender.call("signal", key=target["key"])
                sender.reply()


def costs(bench: Bench, kind: str, count: int) -> tuple[float, float, float]:
    tool = bench.waitfold()
    targets = [new_target(bench, tool, kind) for _ in range(count)]
    with tool.serve() as server:
        before = server.process.cpu_seconds()
        server.block_on({"targets": targets})
        fulfil(tool, bench.random.sample(targets, count))
        server.ready(count)
        cpu, memory = server.process.cpu_seconds() - before, server.process.peak_bytes()
    with tool.serve() as server:
        server.call("wait_for", request={"targets": targets})
        server.ready(count)
        return server.heard - server.sent, cpu, memory


def conditions(bench: Bench) -> Iterator[Line]:
    """A new server's CPU time and peak memory for one wait whose conditions come true one by one in random order,
    and the time from request to reply once they all hold."""
    measures = (("time when all hold", seconds), ("CPU as they arrive", seconds), ("peak memory", size))
    for kind in ("file", "signal"):
        samples = defaultdict(list)
        for _ in range(bench.rounds(3, 1)):
            for count in bench.random.sample([FEW, MANY], 2):
                samples[count].append(costs(bench, kind, count))
        for index, (measure, unit) in enumerate(measures):
            many, few = ([sample[index] for sample in samples[count]] for count in (MANY, FEW))
            yield Line(f"{MANY:,} {kind}s: {measure}", unit, many, f"{FEW:,}", few, within=12)


def regexes(bench: Bench) -> Iterator[Line]:
    """A new server's peak memory once it has matched every one of a request's different regexes in one log, or has
    refused them as too large."""
    count = min(bench.scaled(5000), MANY)
    for regex in (r"shard-N (passed|failed) in [0-9]+ms", r"\bshard-N \w+ in \d+ms", r"shard-N .* \w{40}"):
        tool, outcome = bench.waitfold(), "all matched"
        log = tool.project / "tests.log"
        log.write_text("".join(f"✓ shard-{n} passed in {n % 97}ms {'é' * 40}\n" for n in range(count)))
        targets = [{"kind": "file", "path": str(log), "regex": regex.replace("N", str(n))} for n in range(count)]
        with tool.serve() as server:
            server.call("wait_for", request={"targets": targets})
            try:
                server.ready(count)
            except Failure as failure:
                if "too large in total" not in str(failure):
                    raise
                outcome = "refused"
            memory = server.process.peak_bytes()
        yield Line(
            f"Peak memory of {count:,} regexes like `{regex}`, {outcome}", size, [memory], under=512 * inputs.MIB
        )


def has_woken(waiter: Process) -> bool:
    try:
        matched(json.loads(waiter.finish()))
    except Failure:
        return False
    return True


def crowd(bench: Bench) -> Iterator[Line]:
    """Processes in a user namespace with 128 inotify instances, half asleep on one file and half on one signal, must
    all exit matched once those come, long before the last look at their deadline."""
    count, tool = bench.scaled(500), bench.waitfold()
    limit = f"echo {INOTIFY_INSTANCES} > /proc/sys/user/max_inotify_instances && echo limited && read -r _"
    file = tool.project / "done"
    tool.signal("earlier")
    with ExitStack() as stack:
        unshare: Argv = [system("unshare"), "--user", "--map-root-user", system("sh"), "-c", limit]
        namespace = stack.enter_context(Process(unshare, tool.project, stdin=None))
        namespace.line()
        enter: Argv = [system("nsenter"), "--user", "--preserve-credentials", "--target", str(namespace.pid)]
        commands = [tool.argv("wait", "--file", file), tool.argv("wait", "--signal", "go")]
        waiters = [stack.enter_context(Process([*enter, *commands[n % 2]], tool.project)) for n in range(count)]
        for waiter in waiters:
            waiter.await_sleep()
        instances = sum(waiter.inotify_instances() for waiter in waiters)
        check(instances <= INOTIFY_INSTANCES, f"the limit did not hold: {instances} instances")
        began = now()
        file.touch()
        tool.signal("go")
        # The first that stays silent uses up all the patience.
        woken = sum(now() < began + PATIENCE and has_woken(waiter) for waiter in waiters)
        took = now() - began
    yield Line(f"Woken of {count:,} processes that hold {instances} inotify instances", figure, [woken], exactly=count)
    yield Line("Until the last of them has exited", seconds, [took])


ROWS: list[Row] = [conditions, regexes, crowd]
