"""The requests and bytes that `setup` saves or adds in the real hosts, and what the hold and `audit` cost."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from harness import inputs, transcripts
from harness.bench import Bench, Row
from harness.process import Process, check
from harness.report import Line, figure, seconds, size
from harness.tool import Json

ROOT = Path(__file__).resolve().parents[2]
NO_HOLD = "--no-hold"


def requests(value: float) -> str:
    return f"{value:,.0f} requests"


def percent(value: float) -> str:
    return f"{figure(value)}%"


def delay(value: float) -> str:
    """Of one run, so it has no percentile. It is negative if the news came sooner."""
    return f"{value:.1f} s"


def in_hosts(bench: Bench, module: str) -> dict[str, dict[str, float]]:
    """Runs all the cases of one file in tests/hosts/measurements at once. They sleep nearly all the time."""
    file = bench.folder / "figures.json"
    options: list[str | Path] = ["--bin", bench.settings.binary, "--jobs", "100", "--measure", file, f"{module}."]
    ran = subprocess.run([sys.executable, "-B", ROOT / "tests/hosts/run.py", *options], stdout=sys.stderr, check=False)
    check(ran.returncode == 0, "a case failed in the host")
    return {name.removeprefix(f"{module}."): figures for name, figures in json.loads(file.read_text()).items()}


def polls(bench: Bench) -> Iterator[Line]:
    """The pinned Codex and a scripted model that takes 2 s to answer and polls with the default times, once as
    installed and once after `setup --no-hold`. Requests count from the one that starts the work to the first that has
    the news. The question and the ready line come 30 s into a silent command. All run at once, for ten minutes."""
    cases = in_hosts(bench, "polls")

    def both(case: str, name: str) -> tuple[list[float], str, list[float]]:
        return [cases[f"{case}.installed"][name]], NO_HOLD, [cases[f"{case}.no_hold"][name]]

    for case, measure, most in [
        ("command.build_90", "A silent 90 s build", 5),
        ("command.functions_90", "The same, with function tools", 5),
        ("command.chatty_90", "A 90 s build that prints each second", 5),
        ("command.build_600", "A silent 600 s build", 9),
        ("worker.v2", "`wait_agent`, version 2, on a 100 s worker", 3),
        ("worker.v1", "`wait_agent`, version 1, on a 100 s worker", 3),
    ]:
        yield Line(measure, requests, *both(case, "requests"), at_most=most)
        yield Line(f"{measure}: from its end to the news", delay, *both(case, "late"), at_most=5)
    for case, measure in [("command.question", "A question"), ("command.ready_line", "A ready line")]:
        line = Line(f"{measure}: from the event to the news", delay, *both(case, "late"))
        yield line
        yield Line(f"{measure}: later than with no hold", delay, [line.ours[0] - line.theirs[0]], at_most=10)


def replay(bench: Bench) -> Iterator[Line]:
    """The runs of polls in --polls, through the policy of this checkout, whatever --bin is. They have no output, so
    no hold is cut short by news. The longer yield is taken to remove every code-mode `wait`."""
    build = ["cargo", "build", "--locked", "--workspace", "--example", "replay_polls", "--message-format", "json"]
    messages = map(json.loads, subprocess.check_output(build, cwd=ROOT).splitlines())
    program = next(message["executable"] for message in messages if message.get("executable"))
    report = json.loads(subprocess.check_output([program, bench.settings.polls]))
    for name, measure in [("hold", "the hold alone"), ("hold_and_yield", "the hold and the longer yield")]:
        saving = report[name]
        yield Line(f"Of {saving['polls']:,} polls, removed by {measure}", percent, [saving["percent"]], at_least=50)
        if saving["delays"]:
            yield Line(f"With {measure}: the delay of a model that moved on", seconds, saving["delays"])


def added_bytes(bench: Bench) -> Iterator[Line]:
    """The bytes of a session's first request in the pinned host as installed, less those after `setup --remove`.
    Codex's request names the home folder eight times more, so a longer TMPDIR than /tmp adds to its figure."""
    cases = in_hosts(bench, "footprint")
    for host, name, most in [("claude", "Claude Code", 2600), ("codex", "Codex", 3300)]:
        yield Line(f"Added to every request in {name}", size, [cases[f"added.{host}"]["bytes"]], at_most=most)


def unheld_hook(bench: Bench) -> Iterator[Line]:
    """Spawn to exit of `hook codex --hold` before a request that it does not hold, against the `hook` row's hook."""
    tool = bench.waitfold()
    path = tool.project.parent / "rollout.jsonl"
    length = bench.scaled(200 * 10**6)
    rollout = transcripts.Rollout(transcripts.Texts(bench.random))
    transcripts.write(path, rollout, length)
    payload = {
        "hook_event_name": "PreModelRequest",
        "kind": "sampling",
        "attempt_number": 1,
        "session_id": rollout.session,
        "thread_id": rollout.session,
        "transcript_path": str(path),
        "cwd": str(tool.project),
    }

    def record() -> float:
        return tool.stop_hook(*inputs.agent_hooks(bench.random, tool.project, inputs.session_id(bench.random)))

    def pass_request() -> float:
        took, reply = tool.run("hook", "codex", "--hold", stdin=payload)
        check(reply == {} and not (path.parent / ".codex/tmp/waitfold-last-hold").exists(), "the request was held")
        return took

    endings: list[tuple[str, Callable[[], str]]] = [
        ("other work", rollout.work),
        ("a poll that found the command ended", rollout.polled_build),
        ("a poll that brought news", lambda: rollout.running_build("error: no such file\n")),
    ]
    for last_call, ending in endings:
        with path.open("a") as file:
            file.write(ending())
        took = bench.interleave({"ours": pass_request, "record": record}, lambda run: run(), bench.rounds(101, 11))
        measure = f"The hook after {last_call}, with a {size(length)} transcript"
        yield Line(measure, seconds, took["ours"], "a recording hook", took["record"], within=1.5)


def audit(bench: Bench) -> Iterator[Line]:
    """Spawn to exit of `audit` on generated transcripts of 2 MB each, two thirds of them Codex's, in the page cache.
    Its counts must be the generator's. Peak memory is read every millisecond in one more run."""
    tool = bench.waitfold()
    length = bench.scaled(10**9)
    expected = transcripts.write_corpus(tool.project, bench.random, length)

    def verify(report: Json) -> None:
        counts = {host["host"]: (host["requests"], host["waiting_requests"]) for host in report["hosts"]}
        check(counts == expected and not report["problems"], f"wanted {expected}, got {counts} {report['problems']}")

    samples = []
    for _ in range(bench.rounds(5, 2)):
        took, report = tool.run("audit", ".")
        verify(report)
        samples.append(took)
    yield Line(f"`audit` on {size(length)} of transcripts", seconds, samples)
    peak = 0
    with Process(tool.argv("audit", "."), tool.project) as process:
        # A process that has exited has no such line in its status.
        with suppress(IndexError):
            while True:
                peak = process.peak_bytes()
                time.sleep(0.001)
        verify(json.loads(process.finish()))
    yield Line("Its peak memory", size, [peak], under=100e6)


ROWS: list[Row] = [polls, replay, added_bytes, unheld_hook, audit]
