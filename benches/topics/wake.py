"""From a cause to the waiter's answer. Each cause comes at a random phase after the waiter has gone to sleep."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

from harness import inputs
from harness.bench import Bench, Row
from harness.process import Argv, Process, check, now
from harness.report import Line, seconds
from harness.tool import SUPERWAIT_FASTEST, Json, Server, Tool, encode, matched

Pause = Callable[[], None]

# The seconds between each program's first looks. waitfold does not poll, and gets superwait's pauses.
DEFAULT_PERIODS = {"waitfold": 1.0, "superwait": 1.0, "tarry": 2.0, "wait-on": 0.25, "ct-await": 5.0}


def create(file: Path) -> float:
    began = now()
    os.close(os.open(file, os.O_CREAT | os.O_WRONLY))
    return began


def pauses(bench: Bench, period: float, rounds: int, warm_up: bool = True) -> Pause:
    phases = chain([0.0] * warm_up, bench.phases(period, rounds))
    return lambda: time.sleep(next(phases))


@contextmanager
def signalling(tool: Tool, key: str) -> Iterator[float]:
    """Gives the time of the spawn, and does not wait for the exit until the reply has been heard."""
    with Process(tool.argv("signal", key), tool.project) as sender:
        yield sender.began
        sender.finish()


def over_mcp(bench: Bench, sample: Callable[[Tool, Server, Pause], float], rounds: int) -> dict[str, list[float]]:
    with ExitStack() as stack:
        contenders = {
            name: (tool, stack.enter_context(tool.serve()), pauses(bench, SUPERWAIT_FASTEST, rounds))
            for name, tool in bench.pair().items()
        }
        return bench.interleave(contenders, lambda contender: sample(*contender), rounds)


def file_wake(bench: Bench) -> Iterator[Line]:
    """A file's creation to the reply of a blocked `wait_for`, with superwait at its fastest interval, 50 ms."""

    def sample(tool: Tool, server: Server, pause: Pause) -> float:
        file = tool.project / bench.name("done")
        server.block_on(tool.request({"kind": "file", "path": str(file)}))
        pause()
        began = create(file)
        check(server.ready()[0]["path"] == str(file), f"{tool.name} named another file")
        return server.heard - began

    took = over_mcp(bench, sample, bench.rounds(41, 9))
    yield Line("File appears to MCP reply", seconds, took["waitfold"], "superwait", took["superwait"], ahead=30)


def defaults(bench: Bench) -> Iterator[Line]:
    """A file's creation, in the first polling period, to the first line of each command at its defaults (wait-on,
    which prints nothing, to its exit)."""
    rounds, peers, tools = bench.rounds(2, 1), bench.settings.peers, bench.pair()
    commands: dict[str, tuple[Callable[[Path], Argv], bytes]] = {
        "waitfold": (lambda _: tools["waitfold"].argv("wait"), b'"matched"'),
        "superwait": (lambda _: tools["superwait"].argv("wait"), b'"matched"'),
        "tarry": (peers.tarry, b'"met"'),
        "wait-on": (peers.wait_on, b""),
        "ct-await": (peers.ct_await, b"SUCCESS"),
    }
    pause = {name: pauses(bench, period, rounds, warm_up=False) for name, period in DEFAULT_PERIODS.items()}

    def sample(name: str) -> float:
        (command, proof), project = commands[name], bench.project()
        file = project / "done"
        with Process(command(file), project, encode({"targets": [{"kind": "file", "path": str(file)}]})) as waiter:
            waiter.await_sleep()
            pause[name]()
            began = create(file)
            output = waiter.line() if proof else waiter.finish()
            took = now() - began
            check(proof in output, f"{name} printed {output!r}")
            return took

    took = bench.interleave({name: name for name in commands}, sample, rounds, warm_up=False)
    ours = took.pop("waitfold")
    for peer, theirs in took.items():
        yield Line("File appears to a command's output, at its defaults", seconds, ours, peer, theirs)


def signal_wake(bench: Bench) -> Iterator[Line]:
    """The spawn of `signal` to the reply of a blocked `wait_for`, or to the line of a blocked `wait`, with superwait
    at 50 ms."""

    def new_signal() -> Json:
        return {"kind": "signal", "key": bench.name("review")}

    def to_server(tool: Tool, server: Server, pause: Pause) -> float:
        signal = new_signal()
        server.block_on(tool.request(signal))
        pause()
        with signalling(tool, signal["key"]) as began:
            check(server.ready()[0]["key"] == signal["key"], f"{tool.name} named another signal")
        return server.heard - began

    def to_command(tool: Tool, pause: Pause) -> float:
        signal = new_signal()
        with Process(tool.argv("wait"), tool.project, encode(tool.request(signal))) as waiter:
            waiter.await_sleep()
            pause()
            with signalling(tool, signal["key"]) as began:
                line = waiter.line()
                took = now() - began
        check(matched(json.loads(line))[0]["key"] == signal["key"], f"{tool.name} named another signal")
        return took

    took = over_mcp(bench, to_server, bench.rounds(31, 5))
    yield Line("`signal` starts to MCP reply", seconds, took["waitfold"], "superwait", took["superwait"], ahead=25)
    rounds = bench.rounds(15, 3)
    commands = {
        name: partial(to_command, tool, pauses(bench, SUPERWAIT_FASTEST, rounds)) for name, tool in bench.pair().items()
    }
    took = bench.interleave(commands, lambda sample: sample(), rounds)
    yield Line(
        "`signal` starts to `wait`'s output", seconds, took["waitfold"], "superwait", took["superwait"], ahead=25
    )


def log_wake(bench: Bench) -> Iterator[Line]:
    """A line's append to a large log, which the waiter has read once, to the reply of `wait_for`, with superwait at
    50 ms."""
    size = bench.scaled(256 * inputs.MIB)

    def sample(tool: Tool, server: Server, pause: Pause) -> float:
        log, text = tool.project / "service.log", f"{inputs.PROOF} {bench.name('build')}"
        if not log.exists():
            inputs.write_log(log, size, bench.random)
        with log.open("ab", buffering=0) as file:
            server.block_on(tool.request({"kind": "file", "path": str(log), "event": "contains", "text": text}))
            pause()
            began = now()
            file.write(f"{text}\n".encode())
            server.ready()
        return server.heard - began

    took = over_mcp(bench, sample, bench.rounds(15, 3))
    measure = f"Line appended to a {size // inputs.MIB:,} MiB log to MCP reply"
    yield Line(measure, seconds, took["waitfold"], "superwait", took["superwait"], ahead=80)


ROWS: list[Row] = [file_wake, defaults, signal_wake, log_wake]
