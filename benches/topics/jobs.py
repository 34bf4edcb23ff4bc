"""What `run` adds to a command."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from harness import inputs
from harness.bench import Bench, Row
from harness.peers import system
from harness.process import Argv, Process, check, now, timed
from harness.report import Line, seconds, size
from harness.tool import Tool, await_upkeep, matched

# A longer log loses its middle. Together they pass the cap, so neither follows --scale.
LOG_BYTES, LOGS = 30 * inputs.MIB, 40
# Maintenance rests after each round, and a job that ends meanwhile starts none.
REST = 1.0


def check_recorded(tool: Tool, name: str) -> None:
    """With time to spare, a wait by name would first pause for a newer run."""
    matched(tool.run("wait", "--job", name, "--timeout", "1ms")[1])


def drain(commands: list[Argv], project: Path, length: int) -> float:
    """Times a pipeline into `wc -c` until all of it has exited."""
    commands = [*commands, [system("wc"), "-c"]]
    with ExitStack() as stack:
        stages: list[Process] = []
        for argv in commands:
            stages.append(stack.enter_context(Process(argv, project, stages[-1] if stages else b"")))
        counted, *_ = [stage.finish() for stage in reversed(stages)]
        took = now() - stages[0].began
    check(int(counted) == length, f"{int(counted)} of {length} bytes came through")
    return took


def run_output(bench: Bench) -> Iterator[Line]:
    """Spawn to exit of `run -- cat LOG | wc -c` and of `cat LOG | tee FILE | wc -c`, each in a new folder."""
    log = bench.folder / "build.log"
    inputs.write_log(log, bench.scaled(inputs.GIB), bench.random)
    cat, length = [system("cat"), log], log.stat().st_size

    def sample(name: str) -> float:
        tool = bench.waitfold()
        if name == "waitfold":
            took = drain([tool.argv("run", "--name", "build", "--", *cat)], tool.project, length)
            check_recorded(tool, "build")
        else:
            took = drain([cat, [system("tee"), tool.project / "copy.log"]], tool.project, length)
        shutil.rmtree(tool.project.parent)
        return took

    contenders = {"waitfold": "waitfold", "tee": "tee"}
    took = bench.interleave(contenders, sample, bench.rounds(3, 1), warm_up=not bench.settings.is_quick)
    measure = f"`run` around {length / inputs.GIB:.3g} GiB of output"
    yield Line(measure, seconds, took["waitfold"], "tee", took["tee"], within=1.3)


def run_start(bench: Bench) -> Iterator[Line]:
    """Spawn to exit of `run -- true` and of `signal`, on the same store."""
    tool, true = bench.waitfold(), system("true")

    def job() -> float:
        name = bench.name("build")
        took, _ = timed(tool.argv("run", "--name", name, "--", true), tool.project)
        check_recorded(tool, name)
        return took

    contenders: dict[str, Callable[[], float]] = {"run": job, "signal": lambda: tool.signal(bench.name("review"))}
    took = bench.interleave(contenders, lambda sample: sample(), bench.rounds(101, 15))
    yield Line("`run -- true`, whole process", seconds, took["run"], "`signal`", took["signal"], within=3)


def job_logs(bench: Bench) -> Iterator[Line]:
    """The bytes of logs that are left, with no `prune`, after 40 jobs have printed 30 MiB each, the last after a pause
    of a second. Those left must be the newest, and whole."""
    tool, log = bench.waitfold(), bench.folder / "build.log"
    inputs.write_log(log, LOG_BYTES, bench.random)
    length = log.stat().st_size
    for number in range(LOGS):
        if number == LOGS - 1:
            await_upkeep(tool.program)
            time.sleep(REST)
        drain([tool.argv("run", "--name", f"build-{number}", "--", system("cat"), log)], tool.project, length)
    await_upkeep(tool.program)
    left = {file.stem: file.stat().st_size for file in tool.store.parent.glob("*.d/jobs/*.log")}
    newest = [job["id"] for job in tool.run("jobs")[1]["jobs"]][: len(left)]
    check(left and left == dict.fromkeys(newest, length), f"these are not the newest logs, whole: {left}")
    yield Line(f"Job logs on disk after {size(LOGS * length)} of output", size, [sum(left.values())], under=inputs.GIB)


ROWS: list[Row] = [run_output, run_start, job_logs]
