"""What it costs to start."""

from collections.abc import Iterator
from functools import partial

from harness import inputs
from harness.bench import Bench, Row
from harness.process import Argv, check, timed
from harness.report import Line, seconds
from harness.tool import Tool, matched


def hook(bench: Bench) -> Iterator[Line]:
    """Spawn to exit of `hook claude` for a running subagent's stop, which another process must then find stored."""

    def sample(tool: Tool) -> float:
        return tool.stop_hook(*inputs.agent_hooks(bench.random, tool.project, inputs.session_id(bench.random)))

    took = bench.interleave(bench.pair(), sample, bench.rounds(31, 7))
    yield Line("`hook`, whole process", seconds, took["waitfold"], "superwait", took["superwait"], ahead=30)


def cold_wait(bench: Bench) -> Iterator[Line]:
    """Spawn to exit of a wait on a file that exists."""
    project, peers = bench.project(), bench.settings.peers
    file = project / "done"
    file.touch()

    def by_request(tool: Tool) -> float:
        took, result = tool.run("wait", stdin={"targets": [{"kind": "file", "path": str(file)}]})
        matched(result)
        return took

    def by_flags(argv: Argv, proof: bytes) -> float:
        took, output = timed(argv, project)
        check(proof in output, f"{argv[0]} printed {output!r}")
        return took

    contenders = {name: partial(by_request, tool) for name, tool in bench.pair().items()} | {
        "tarry": partial(by_flags, peers.tarry(file), b'"met"'),
        "ct-await": partial(by_flags, peers.ct_await(file), b"SUCCESS"),
    }
    took = bench.interleave(contenders, lambda sample: sample(), bench.rounds(31, 5))
    line = partial(Line, "`wait` on a file that exists, whole process", seconds, took["waitfold"])
    yield line("superwait", took["superwait"], ahead=100)
    yield line("tarry", took["tarry"], within=1.3)
    yield line("ct-await", took["ct-await"])


def serve(bench: Bench) -> Iterator[Line]:
    """Spawn of `serve`, through `initialize`, to the reply to `tools/list`."""

    def sample(tool: Tool) -> float:
        with tool.serve() as server:
            check("wait_for" in server.tools(), f"{tool.name} lists no wait_for")
            return server.heard - server.process.began

    took = bench.interleave(bench.pair(), sample, bench.rounds(11, 2))
    yield Line("`serve` start to `tools/list`", seconds, took["waitfold"], "superwait", took["superwait"], ahead=150)


ROWS: list[Row] = [hook, cold_wait, serve]
