"""A scenario, and the temporary home and project that it runs in."""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# Only a failing scenario waits this long.
PATIENCE = 60
# The start of a message that wakes an agent.
MARK = "[waitfold, not the user]"
# A home folder's name that every path which setup writes has to survive.
AWKWARD_HOME = "o'host #1 home"
BEGAN = time.monotonic()


class Scenario(NamedTuple):
    play: Callable
    needs: list[str]
    home: str


SCENARIOS = {}


def scenario(function):
    """Registers `function(lab)` as FILE.FUNCTION.

    The file's NEEDS lists the programs that it runs. Its HOME, if it has one, names the home folder.
    """
    return _register(function, "", function)


def scenario_for(**variants):
    """Registers `function(lab, variant)` once for each variant, as FILE.FUNCTION.VARIANT."""

    def register(function):
        for name, variant in variants.items():
            _register(function, f".{name}", lambda lab, variant=variant: function(lab, variant))
        return function

    return register


def _register(function, suffix, play):
    module = sys.modules[function.__module__]
    name = f"{module.__name__.split('.')[-1]}.{function.__name__}{suffix}"
    SCENARIOS[name] = Scenario(play, module.NEEDS, getattr(module, "HOME", "home"))
    return function


def note(text):
    """Adds a line to what is shown if the scenario fails."""
    print(f"{time.monotonic() - BEGAN:6.2f} {text[:500]}", flush=True)


def until(what, look, patience=PATIENCE):
    """Waits for `look()` to be true, and returns it."""
    deadline = time.monotonic() + patience
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
    return found


def expect(result, status, **cards):
    """Asserts a wait's status and all its cards, each as a state or as (state, report): ready=[("stopped", "Hi")]."""
    seen = {
        group: [(card["state"], card["result"]) if "result" in card else card["state"] for card in result[group]]
        for group in ("ready", "failed", "pending", "triggered")
        if group in result
    }
    assert (result.get("status"), seen) == (status, cards), f"expected {status} {cards}, got {json.dumps(result)}"


def expect_unmatched(result):
    assert result.get("status") != "matched", f"matched, although it is not so: {json.dumps(result)}"


def expect_reports(result, *reports):
    expect(result, "matched", ready=[("stopped", report) for report in reports])


def watchers():
    """The pids of the waitfold processes that watch a file, as a wait does from its first look to its end."""
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_ours = (process / "comm").read_text() == "waitfold\n"
            if is_ours and any("inotify wd:" in file.read_text() for file in (process / "fdinfo").iterdir()):
                pids.append(int(process.name))
    return pids


def running(word):
    """The pids of the waitfold processes that have this argument."""
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "comm").read_text() == "waitfold\n" and word in (process / "cmdline").read_text().split("\0"):
                pids.append(int(process.name))
    return pids


class Lab:
    """Hosts made in one lab share its home, project and store."""

    def __init__(self, folder, programs, home):
        assert len(Path("/proc/net/route").read_text().splitlines()) <= 1, "hosts run only where there is no network"
        self.folder, self.programs = folder, programs
        self.home, self.project, self.tmp = folder / home, folder / home / "project", folder / "tmp"
        self.project.mkdir(parents=True)
        self.tmp.mkdir(mode=0o700)
        self.env = {
            "PATH": f"{Path(programs['waitfold']).parent}:/usr/bin:/bin",
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            "SHELL": "/bin/bash",
            "TERM": "xterm-256color",
        }

    def write(self, path, text):
        """Writes a file, given relative to the home."""
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).write_text(text)

    def spawn(self, *argv, env=None, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **options}
        return subprocess.Popen(argv, env=self.env | (env or {}), cwd=self.project, start_new_session=True, **options)

    def waitfold(self, *args, env=None, exits=(0,)):
        """Runs the CLI as a person would, outside any host, and returns its JSON."""
        return finish(self.spawn("waitfold", "--json", *args, env=env), exits)

    def held_command(self, name):
        """A shell command that lasts until `release(name)`."""
        return f"until [ -e {self.project / name} ]; do sleep 0.1; done"

    def release(self, name):
        (self.project / name).touch()


def finish(process, exits=(0,)):
    """The JSON that a process prints before it exits with one of these codes."""
    output = process.communicate(timeout=PATIENCE)[0].decode()
    assert process.returncode in exits, f"{process.args} exited {process.returncode}: {output}"
    return json.loads(output)
