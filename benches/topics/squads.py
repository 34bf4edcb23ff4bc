"""What a squad adds to its coders' own time."""

import os
from collections.abc import Iterator

from harness.bench import Bench, Row
from harness.peers import system
from harness.process import check, now, timed
from harness.report import Line, seconds, size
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


def make_pipes(tool: Tool) -> None:
    for name in TASKS:
        os.mkfifo(tool.project.parent / f"{name}.ready")
        os.mkfifo(tool.project.parent / f"{name}.go")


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
    make_pipes(tool)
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


def add_dependencies(tool: Tool, packages: int) -> None:
    """Each package has 50 files of 10 kB, and a program in `.bin`."""
    programs = tool.project / "node_modules/.bin"
    programs.mkdir(parents=True)
    for package in range(packages):
        folder = tool.project / f"node_modules/package{package}/lib"
        folder.mkdir(parents=True)
        for number in range(50):
            (folder / f"file{number}.js").write_bytes(os.urandom(10_000))
        (programs / f"program{package}").symlink_to(f"../package{package}/lib/file0.js")


def worktrees(bench: Bench) -> Iterator[Line]:
    """From sending `squad_start` until both of its coders are at work, in a repository of 300 files."""
    packages = bench.scaled(1000)
    tools = {"with": repository(bench, 300), "without": repository(bench, 300)}
    add_dependencies(tools["with"], packages)
    for tool in tools.values():
        (tool.project / ".gitignore").write_text("node_modules/\n")
        make_pipes(tool)
    os.sync()

    def start(tool: Tool, dependencies: str = "auto") -> float:
        options = {"review_window": 0, "tasks": [{"name": name} for name in TASKS], "dependencies": dependencies}
        with tool.serve() as server:
            server.call("squad_start", cwd=str(tool.project), query="Add two files", options=options)
            run = server.reply()["structuredContent"]["run_id"]
            for name in TASKS:
                (tool.project.parent / f"{name}.ready").read_text()
            took = now() - server.sent
        for name in TASKS:
            (tool.project.parent / f"{name}.go").write_text("\n")
        check(tool.run("squad", "status", "--wait", run)[1]["state"] == "done", "the run failed")
        tool.run("wait", "--file", tool.project.parent / f".local/share/waitfold/squads/{run}/layers", "--missing")
        return took

    took = bench.interleave(tools, start, bench.rounds(15, 3))
    measure = f"Two worktrees with {size(packages * 500_000)} of dependencies"
    yield Line(measure, seconds, took["with"], "with none", took["without"], within=2)
    copied = [start(tools["with"], "copy") for _ in range(bench.rounds(3, 1))]
    yield Line(f"{measure}, as copies", seconds, copied, "with none", took["without"])


ROWS: list[Row] = [squad_start, squad_end, worktrees]
