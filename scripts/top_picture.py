#!/usr/bin/env python3
"""Makes docs/top.svg: `scripts/top_picture.py target/release/waitfold`. Needs tmux and git.

It runs the real binary in a temporary home. Shell scripts stand in for the coders and the builds, and the agents are
Claude Code's hook payloads.
"""

import contextlib
import html
import json
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

COLUMNS, LINES = 100, 24
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 19, 14
BACKGROUND, FOREGROUND, DIM, SELECTED = "#15181e", "#d8dee9", "#8691a1", "#323b4a"
COLOURS = {1: "#f2777a", 2: "#8fce88", 3: "#f5c76b", 6: "#6cc7dc"}
SESSION = "5b1e7c52-90aa-4e0d-b3c1-27d84f3f2a1c"
CODER = """case $WAITFOLD_TASK in
api) echo 'Editing api/refunds.py'; sleep 600 ;;
web) echo 'Running npm test -- RefundForm'; sleep 600 ;;
docs) echo Refunds > docs/refunds.md; echo 'Wrote docs/refunds.md' ;;
esac"""


class Stage:
    """A home with one repository, and all that runs in it."""

    def __init__(self, binary: Path, home: Path) -> None:
        self.binary, self.home, self.project = binary, home, home / "shop"
        self.env = {"HOME": str(home), "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "USER": "ann"}
        self.ending = contextlib.ExitStack()

    def run(self, *argv: str | Path, stdin: str = "") -> str:
        done = subprocess.run(argv, env=self.env, cwd=self.project, input=stdin, text=True, stdout=subprocess.PIPE)
        done.check_returncode()
        return done.stdout

    def waitfold(self, *args: str, stdin: str = "") -> str:
        return self.run(self.binary, *args, stdin=stdin)

    def start(self, *args: str, **env: str) -> None:
        null = subprocess.DEVNULL
        argv = [str(self.binary), *args]
        child = subprocess.Popen(argv, env=self.env | env, cwd=self.project, stdin=null, stdout=null, stderr=null)
        self.ending.enter_context(child)
        self.ending.callback(child.send_signal, signal.SIGTERM)

    def hook(self, event: str, **fields: object) -> None:
        self.waitfold("hook", "claude", stdin=json.dumps({"hook_event_name": event, "session_id": SESSION} | fields))

    def tmux(self, *args: str) -> str:
        return self.run("tmux", "-u", "-f", "/dev/null", "-S", self.home / "tmux", *args)

    def screen(self, *wanted: str) -> str:
        """The screen with its colours, once it shows all that is wanted."""
        deadline = time.monotonic() + 60
        while True:
            shown = self.tmux("capture-pane", "-epN")
            if all(text in shown for text in wanted):
                return shown
            if time.monotonic() > deadline:
                sys.exit(f"top never showed {wanted}:\n{shown}")
            time.sleep(0.2)


def make_project(stage: Stage) -> None:
    for part in ("api", "web", "docs"):
        (stage.project / part).mkdir(parents=True)
        (stage.project / part / "README.md").write_text(f"# {part}\n")
    stage.run("git", "init", "-q")
    stage.run("git", "add", ".")
    stage.run("git", "-c", "user.name=Ann", "-c", "user.email=ann@example.invalid", "commit", "-qm", "Start")
    config = stage.home / ".config/waitfold/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text(f"[squad.coder]\ncommand = {json.dumps(['sh', '-c', CODER])}\n")


def start_agents(stage: Stage) -> None:
    for name, parent in (("schema", None), ("reviewer", None), ("security", "reviewer"), ("migrate", None)):
        stage.hook("SubagentStart", agent_id=f"a-{name}", agent_type="general-purpose")
        caller = {"agent_id": f"a-{parent}"} if parent else {}
        launched = {"agentId": f"a-{name}", "status": "async_launched"}
        stage.hook("PostToolUse", tool_name="Agent", tool_input={"name": name}, tool_response=launched, **caller)
    report = "Added the refunds table, with an index on order_id.\n\nOld orders need no backfill."
    stage.hook("SubagentStop", agent_id="a-schema", agent_type="general-purpose", last_assistant_message=report)
    stage.hook("SubagentStop", agent_id="a-reviewer", agent_type="general-purpose")
    stage.hook("PermissionRequest", agent_id="a-migrate")


def start_work(stage: Stage) -> None:
    stage.start("run", "--name", "build", "sh", "-c", "echo 'Compiling shop-api v0.4.0'; sleep 600")
    stage.start("run", "--name", "lint", "sh", "-c", "echo 'api/orders.py:41: unused import'; exit 1")
    tasks = json.dumps({"tasks": [{"name": part, "scope": [part]} for part in ("api", "web", "docs")]})
    started = stage.waitfold("squad", "start", "Add refunds", "--review-window", "0", "--options", tasks)
    stage.ending.callback(stage.waitfold, "squad", "cancel", json.loads(started)["run_id"])
    for member in ("backend", "frontend"):
        stage.waitfold("room", "join", "--agent", member)
    stage.waitfold("room", "try", "--agent", "backend")
    stage.waitfold("room", "msg", "send", "--agent", "backend", "room", "API is frozen")
    stage.start("room", "wait", "--agent", "frontend")
    three = ("--agent", "schema", "--agent", "reviewer", "--job", "build")
    stage.start("wait", *three, "--timeout", "30m", CLAUDE_CODE_SESSION_ID=SESSION)


@contextlib.contextmanager
def live(binary: Path) -> Iterator[Stage]:
    """A stage on which everything is under way, with `top` in tmux."""
    with tempfile.TemporaryDirectory() as home:
        stage = Stage(binary, Path(home).resolve())
        with stage.ending:
            make_project(stage)
            start_agents(stage)
            start_work(stage)
            stage.tmux("new-session", "-d", "-x", str(COLUMNS), "-y", str(LINES), str(binary), "top")
            stage.ending.callback(stage.tmux, "kill-server")
            yield stage


def runs(screen: str) -> Iterator[tuple[int, int, str, set[int], str | None]]:
    """Each stretch of text in one style: its line, its column, the text, its attributes and its colour."""
    attributes: set[int] = set()
    colour = None
    for row, line in enumerate(screen.splitlines()):
        column = 0
        for codes, text in re.findall(r"\x1b\[([\d;]*)m|([^\x1b]+)", line):
            if text:
                yield row, column, text, attributes, colour
                column += len(text)
            for indexed, code in re.findall(r"38;5;(\d+)|(\d+)", codes):
                number = 30 + int(indexed) if indexed else int(code)
                if number == 0:
                    attributes, colour = set(), None
                elif 30 <= number <= 39:
                    colour = COLOURS.get(number - 30)
                else:
                    attributes = attributes | {number}


def svg(screen: str) -> str:
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, LINES * CELL_HEIGHT + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:g} {height}" width="{width:g}" role="img" '
        'font-family="Menlo, Consolas, \'DejaVu Sans Mono\', monospace" font-size="14">',
        "<title>waitfold top, showing waits, agents, jobs, a room and a squad</title>",
        f'<rect width="100%" height="100%" rx="8" fill="{BACKGROUND}"/>',
    ]
    for row, column, text, attributes, colour in runs(screen):
        left, top = MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
        if 7 in attributes:
            size = f'width="{len(text) * CELL_WIDTH:g}" height="{CELL_HEIGHT}"'
            parts.append(f'<rect x="{left:g}" y="{top}" {size} fill="{SELECTED}"/>')
        style = f'fill="{colour or (DIM if 2 in attributes else FOREGROUND)}"'
        style += ' font-weight="bold"' if 1 in attributes else ""
        # Each phrase is pinned to its cells, so that columns line up in any font.
        for phrase in re.finditer(r"\S+( \S+)*", text):
            place = f'x="{left + phrase.start() * CELL_WIDTH:g}" y="{top + 14}"'
            length = f'textLength="{len(phrase[0]) * CELL_WIDTH:g}"'
            parts.append(f"<text {place} {length} {style}>{html.escape(phrase[0])}</text>")
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with live(Path(sys.argv[1]).resolve()) as stage:
        screen = stage.screen("1/3", "next: frontend", "Editing", "Running npm", "Wrote", "unused import", "29m4")
        if str(stage.home) in screen:
            sys.exit(f"the picture would show {stage.home}")
    (Path(__file__).parent.parent / "docs/top.svg").write_text(svg(screen), encoding="utf-8")


if __name__ == "__main__":
    main()
