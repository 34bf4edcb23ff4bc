"""Reading a large log for the first time."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from harness import inputs
from harness.bench import Bench, Row
from harness.peers import system
from harness.process import Argv, check, timed
from harness.report import Line, seconds, size
from harness.tool import Tool, encode, matched

STYLES = ("plain", "coloured")
LAST_LINE = f"{inputs.PROOF} FATAL TS2304 IOException: café déjà on port 54321, finished in 12.5s"
# Each matches the last line alone. All lines may hold letters that are not ASCII, which makes `\b` costly.
REGEXES = {
    256 * inputs.MIB: (
        r"FATAL|Traceback|panicked",
        r"(?i)fatal",
        r"finished in \d+\.\d+s",
        r"^Server .*\ds$",
        r"\bport \d{5}\b",
        r"\bcafé déjà\b",
        r"\w+Exception\b",
    ),
    # It has no text to look for first, which is far slower.
    8 * inputs.MIB: (r"\b[A-Z]{2}\d{4}\b",),
}


def new_log(bench: Bench, tool: Tool, length: int, style: str) -> Path:
    log = tool.project / "service.log"
    inputs.write_log(log, length, bench.random, is_coloured=style == "coloured", ending=f"{LAST_LINE}\n")
    return log


def compare(bench: Bench, tool: Tool, log: Path, measure: str, pattern: str, is_regex: bool) -> Line:
    rg: Argv = [system("rg"), "--max-count=1", *([] if is_regex else ["--fixed-strings"])]

    def ours() -> float:
        took, result = tool.run("wait", "--file", log, "--regex" if is_regex else "--contains", pattern)
        check(matched(result)[0]["line"] == LAST_LINE, f"the last line is not quoted in {result}")
        return took

    def theirs() -> float:
        took, output = timed([*rg, pattern, log], tool.project)
        check(output.decode() == f"{LAST_LINE}\n", f"rg printed {output!r}")
        return took

    contenders: dict[str, Callable[[], float]] = {"waitfold": ours, "rg": theirs}
    took = bench.interleave(contenders, lambda sample: sample(), bench.rounds(7, 1), budget=1 if is_regex else 3)
    return Line(measure, seconds, took["waitfold"], "rg", took["rg"], within=2)


def scan(bench: Bench) -> Iterator[Line]:
    """Spawn to exit of `wait --contains` and of `rg -F` for the last line of a log in the page cache, and the peak
    memory of a server that has done the same scan."""
    tool, length = bench.waitfold(), bench.scaled(inputs.GIB)
    for style in STYLES:
        log = new_log(bench, tool, length, style)
        measure = f"First scan of a {length / inputs.GIB:.3g} GiB {style} log"
        yield compare(bench, tool, log, measure, inputs.PROOF, is_regex=False)
        with tool.serve() as server:
            server.call("wait_for", request=tool.request({"kind": "file", "path": str(log), "text": inputs.PROOF}))
            server.ready()
            yield Line(f"{measure}: peak memory", size, [server.process.peak_bytes()], under=20e6)


def regex_scan(bench: Bench) -> Iterator[Line]:
    """Spawn to exit of `wait --regex` and of `rg` for the last line of a log in the page cache, whose text is not all
    ASCII. `rg` does not look through colours, so it has less to do."""
    tool = bench.waitfold()
    for style in STYLES:
        for full_length, regexes in REGEXES.items():
            length = bench.scaled(full_length)
            log = new_log(bench, tool, length, style)
            for regex in regexes:
                measure = f"`{regex}` in a {length / inputs.MIB:,.4g} MiB {style} log"
                yield compare(bench, tool, log, measure, regex, is_regex=True)


def digest(bench: Bench) -> Iterator[Line]:
    """Spawn to exit of a wait for a host's own command that has failed, which digests all its output at once, and of
    `rg -c` for the usual words of failure. One line in twenty is a logged error, and the cause is in the middle."""
    tool, length = bench.waitfold(), bench.scaled(30_000_000)
    cause, task, session = "src/cart.c:3:1: error: unknown type name 'price'", "b1", inputs.session_id(bench.random)
    log, transcript = tool.project / "tasks" / f"{task}.output", tool.project / "transcript.jsonl"
    log.parent.mkdir()
    inputs.write_log(log, length // 2, bench.random)
    half = log.read_bytes()
    log.write_bytes(half + f"{cause}\n".encode() + half)
    transcript.touch()
    start = {
        "hook_event_name": "PostToolUse",
        "session_id": session,
        "transcript_path": str(transcript),
        "cwd": str(tool.project),
        "tool_name": "Bash",
        "tool_input": {"command": "make"},
        "tool_response": {"backgroundTaskId": task, "backgroundOutputPath": str(log)},
    }
    timed(tool.argv("hook", "claude"), tool.project, encode(start))
    summary = '<status>failed</status><summary>Command "make" failed with exit code 1</summary>'
    notice = f"<task-notification>\n<task-id>{task}</task-id>\n{summary}"
    ended = {"type": "queue-operation", "operation": "enqueue", "timestamp": datetime.now(UTC).isoformat()}
    transcript.write_bytes(encode(ended | {"content": notice}) + b"\n")

    def ours() -> float:
        script = f'CLAUDE_CODE_SESSION_ID={session} "$@"; test $? = 1'
        argv: Argv = [system("sh"), "-c", script, "sh", *tool.argv("wait")]
        took, output = timed(argv, tool.project, encode({"jobs": [task]}))
        check(cause in output.decode(), f"the cause is not in {output!r}")
        return took

    def theirs() -> float:
        return timed([system("rg"), "-c", "FATAL|Traceback|panicked|error:", log], tool.project)[0]

    contenders: dict[str, Callable[[], float]] = {"waitfold": ours, "rg": theirs}
    took = bench.interleave(contenders, lambda sample: sample(), bench.rounds(15, 1))
    yield Line(f"The digest of a {size(length)} log", seconds, took["waitfold"], "rg", took["rg"], within=5)


ROWS: list[Row] = [scan, regex_scan, digest]
