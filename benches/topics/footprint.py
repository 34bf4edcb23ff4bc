"""What it costs to wait while nothing happens."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from harness.bench import Bench, Row
from harness.report import Line, seconds, size

IDLE_SECONDS = 5


def idle(bench: Bench) -> Iterator[Line]:
    """The scheduler's count of CPU time over the same 5 s for two new servers, each at its default interval and
    blocked on files and signals in equal parts, and then their peak resident memory."""
    count = min(bench.scaled(100), 10_000)
    cpu: dict[str, list[float]] = {"waitfold": [], "superwait": []}
    memory: dict[str, list[float]] = {"waitfold": [], "superwait": []}
    for _ in range(bench.rounds(2, 1)):
        with ExitStack() as stack:
            servers, files = {}, list[Path]()
            for name, tool in bench.pair().items():
                tool.signal("earlier")
                paths = [tool.project / bench.name("done") for _ in range(count - count // 2)]
                targets = [{"kind": "file", "path": str(path)} for path in paths]
                targets += [{"kind": "signal", "key": bench.name("review")} for _ in range(count // 2)]
                servers[name] = stack.enter_context(tool.serve())
                servers[name].block_on({"targets": targets, "mode": "any"})
                files.append(paths[0])
            before = {name: server.process.cpu_seconds() for name, server in servers.items()}
            time.sleep(IDLE_SECONDS)
            for name, server in servers.items():
                cpu[name].append(server.process.cpu_seconds() - before[name])
                memory[name].append(server.process.peak_bytes())
            # A server that had stopped watching would look the best of all.
            for file, server in zip(files, servers.values(), strict=True):
                file.touch()
                server.ready()
    measure = f"CPU in {IDLE_SECONDS} s of waiting on {count:,} conditions"
    yield Line(measure, seconds, cpu["waitfold"], "superwait", cpu["superwait"], ahead=50)
    yield Line("Peak memory of that server", size, memory["waitfold"], "superwait", memory["superwait"], ahead=7)


ROWS: list[Row] = [idle]
