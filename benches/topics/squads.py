"""What a squad adds to its coders' own time."""

import os
from collections.abc import Iterator

from harness.bench import Bench, Row
from harness.peers import system
from harness.process import check, now, timed
from harness.report import Line, seconds
from harness.tool import Tool

# It says that it is at work, and exits when it is told to. Both go through named pipes.
CODER = "echo new > $WAITFOLD_TASK.txt; echo > ~/$WAITFOLD_TASK.ready; read line < ~/$WAITFOLD_TASK.go"
TASKS = ("a", "b")


def repository(bench: Bench, files: int) -> Tool:
    tool = bench.waitfold()
    config = tool.project.parent / ".config/waitfold/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text(f"squad.coder.command = ['sh', '-c', '{CODER}']\n")
    for number in range(files):
        path = tool.project / f"part{number // 600}/folder{number // 6}/file{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{number}\n")
    settings = ["-c", "user.name=Bench", "-c", "user.email=bench@example.invalid", "-c", "gc.auto=0"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        timed([system("git"), *settings, *words], tool.project)
    return tool


def squad_start(bench: Bench) -> Iterator[Line]:
    """From sending `squad_start` to its reply. Each run is cancelled in its review window before the next starts."""
    files = bench.scaled(30_000)
    tool, took = repository(bench, files), []
    with tool.serve() as server:
        for _ in range(bench.rounds(9, 3)):
            server.call("squad_start", cwd=str(tool.project), query="Add a feature", options={"review_window": "1h"})
            run = server.reply()["structuredContent"]["run_id"]
            took.append(server.heard - server.sent)
            tool.run("wait", stdin={"targets": [{"kind": "squad", "run_id": run, "event": "planned"}]})
            check(tool.run("squad", "cancel", run)[1]["state"] == "cancelled", "the run was not cancelled")
    yield Line(f"`squad_start` reply on {files:,} files", seconds, took, under=0.1)


def squad_end(bench: Bench) -> Iterator[Line]:
    """From telling the second of two coders to exit, in a repository of 8 files, to the reply of a blocked
    `squad_status` that has their merged patch."""
    tool, took = repository(bench, 8), []
    home = tool.project.parent
    for name in TASKS:
        os.mkfifo(home / f"{name}.ready")
        os.mkfifo(home / f"{name}.go")
    with tool.serve() as server:
        for _ in range(bench.rounds(21, 5)):
            options = {"review_window": 0, "tasks": [{"name": name} for name in TASKS]}
            server.call("squad_start", cwd=str(tool.project), query="Add two files", options=options)
            run = server.reply()["structuredContent"]["run_id"]
            for name in TASKS:
                (home / f"{name}.ready").read_text()
            (home / "a.go").write_text("\n")
            tool.run("wait", "--file", tool.project / f".codex/supervisor-squad/runs/{run}/task-a.diff")
            server.call("squad_status", run_id=run, options={"wait": True})
            began = now()
            (home / "b.go").write_text("\n")
            reply = server.reply()["structuredContent"]
            took.append(server.heard - began)
            check(reply["state"] == "done" and "A a.txt, A b.txt" in reply["summary"][0], f"the run gave {reply}")
    yield Line("Last coder's exit to the director's reply", seconds, took, under=0.25)


ROWS: list[Row] = [squad_start, squad_end]
