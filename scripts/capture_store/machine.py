"""Runs waitfold on the made-up machine, with an environment of its own."""

import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path("/var/opt")
HOME = ROOT / "home"
PROJECT = ROOT / "project"
# Stubs, sockets and other things that are not kept.
SCRATCH = ROOT / "machine"
PATIENCE = 60

Json = dict[str, Any]
Process = subprocess.Popen[str]


def until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.01)


def script(name: str, body: str) -> Path:
    path = SCRATCH / name
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


class Machine:
    def __init__(self, binary: Path) -> None:
        self.binary = str(binary)
        self.env = {"HOME": str(HOME), "PATH": f"{SCRATCH}:/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM": "1"}
        # What the tests cannot know beforehand, such as random ids.
        self.notes: Json = {"waits": {}}

    def spawn(self, *argv: str) -> Process:
        pipe = subprocess.PIPE
        return subprocess.Popen(argv, env=self.env, cwd=PROJECT, stdin=pipe, stdout=pipe, stderr=pipe, text=True)

    def program(self, *argv: str, stdin: str = "", code: int | None = 0) -> str:
        process = self.spawn(*argv)
        stdout, stderr = process.communicate(stdin, PATIENCE)
        if code is not None and process.returncode != code:
            raise RuntimeError(f"{argv} exited {process.returncode}: {stdout}{stderr}")
        return stdout

    def run(self, *args: str, stdin: str = "", code: int = 0) -> Json:
        result: Json = json.loads(self.program(self.binary, *args, stdin=stdin, code=code))
        return result

    def hook(self, host: str, session: str, event: str, **fields: object) -> None:
        self.run("hook", host, stdin=json.dumps({"hook_event_name": event, "session_id": session, **fields}))

    def job(self, name: str, shell: str) -> None:
        self.program(self.binary, "run", "--name", name, "--", "sh", "-c", shell, code=None)

    def start_job(self, name: str, shell: str) -> Process:
        """Returns once the job has printed its first line. Closing its stdin ends a `read` in it."""
        process = self.spawn(self.binary, "run", "--name", name, "--", "sh", "-c", shell)
        assert process.stdout and process.stdout.readline()
        return process

    def count_events(self, *subjects: str) -> int:
        return len(self.program(self.binary, "events", *subjects).splitlines())
