"""Reading a large log for the first time."""

from collections.abc import Callable, Iterator

from harness import inputs
from harness.bench import Bench, Row
from harness.peers import system
from harness.process import check, timed
from harness.report import Line, seconds, size
from harness.tool import encode, matched


def first_scan(bench: Bench, style: str, within: float) -> Iterator[Line]:
    tool, length, rg = bench.waitfold(), bench.scaled(inputs.GIB), system("rg")
    log = tool.project / "service.log"
    inputs.write_log(log, length, bench.random, is_coloured=style == "coloured", ending=f"{inputs.PROOF}\n")

    def ours() -> float:
        took, result = tool.run("wait", "--file", log, "--contains", inputs.PROOF)
        check(inputs.PROOF.encode() in encode(matched(result)), f"the line is not quoted in {result}")
        return took

    def theirs() -> float:
        took, output = timed([rg, "--fixed-strings", "--max-count=1", inputs.PROOF, log], tool.project)
        check(output.decode() == f"{inputs.PROOF}\n", f"rg printed {output!r}")
        return took

    contenders: dict[str, Callable[[], float]] = {"waitfold": ours, "rg": theirs}
    took = bench.interleave(contenders, lambda sample: sample(), bench.rounds(7, 1))
    measure = f"First scan of a {length / inputs.GIB:.3g} GiB {style} log"
    yield Line(measure, seconds, took["waitfold"], "rg", took["rg"], within=within)
    with tool.serve() as server:
        server.call("wait_for", request=tool.request({"kind": "file", "path": str(log), "text": inputs.PROOF}))
        server.ready()
        yield Line(f"{measure}: peak memory", size, [server.process.peak_bytes()], under=20e6)
    log.unlink()


def scan(bench: Bench) -> Iterator[Line]:
    """Spawn to exit of `wait --contains` and of `rg -F` for the last line of a log in the page cache, and the peak
    memory of a server that has done the same scan."""
    yield from first_scan(bench, "plain", within=2)
    yield from first_scan(bench, "coloured", within=4)


ROWS: list[Row] = [scan]
