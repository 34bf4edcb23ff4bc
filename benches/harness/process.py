"""Starts every program in the same way, and reads what /proc knows of it."""

import fcntl
import os
import select
import signal
import sys
import termios
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

Argv = Sequence[str | Path]

PATIENCE = 120.0
now = time.perf_counter


class Failure(Exception):
    """A program gave a wrong result, or none."""


def check(holds: object, message: str) -> None:
    if not holds:
        raise Failure(message[:400])


def until(holds: Callable[[], bool], what: str) -> None:
    deadline = now() + PATIENCE
    while not holds():
        check(now() < deadline, f"gave up waiting until {what}")
        time.sleep(0.001)


class Process:
    """A child in its own group, in the folder `project`. Its only variable is HOME, the folder above.

    `stdin` is a short text, another process whose output it takes over, or None for a pipe that stays open.
    `began` is the time just before the spawn.
    """

    output: int

    def __init__(self, argv: Argv, project: Path, stdin: "bytes | Process | None" = b"") -> None:
        words, env = [str(word) for word in argv], {"HOME": str(project.parent)}
        self.name = Path(words[0]).name
        self.status: int | None = None
        self._unread = bytearray()
        self._input: int | None = None
        if isinstance(stdin, Process):
            source = stdin.output
        else:
            source, self._input = os.pipe()
            if stdin is not None:
                self.write(stdin)
                os.close(self._input)
                self._input = None
        self.output, sink = os.pipe()
        self._errors = os.memfd_create("stderr")
        self._poll = select.poll()
        self._poll.register(self.output, select.POLLIN)
        actions = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate((source, sink, self._errors))]
        os.chdir(project)
        self.began = now()
        self.pid = os.posix_spawn(
            words[0], words, env, file_actions=actions, setpgroup=0, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
        )
        os.close(sink)
        if not isinstance(stdin, Process):
            os.close(source)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.status is None:
            os.killpg(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        for fd in (self._input, self.output, self._errors):
            if fd is not None:
                os.close(fd)

    def write(self, data: bytes) -> None:
        assert self._input is not None
        while data:
            data = data[os.write(self._input, data) :]

    def _read(self) -> bytes:
        check(self._poll.poll(PATIENCE * 1000), f"{self.name} was silent for {PATIENCE:g} s")
        chunk = os.read(self.output, 65536)
        self._unread += chunk
        return chunk

    def _complaint(self) -> str:
        return (
            f"{os.pread(self._errors, 300, 0).decode(errors='replace')} {self._unread[:300].decode(errors='replace')}"
        )

    def line(self) -> bytes:
        chunk = bytes(self._unread)
        while b"\n" not in chunk:
            if not (chunk := self._read()):
                raise Failure(f"{self.name} ended without a reply: {self._complaint()}")
        line, _, self._unread = self._unread.partition(b"\n")
        return bytes(line)

    def finish(self) -> bytes:
        """The rest of its output, once it has exited 0."""
        while self._read():
            pass
        self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        if self.status:
            raise Failure(f"{self.name} exited {self.status}: {self._complaint()}")
        return bytes(self._unread)

    def _of_threads(self, name: str) -> list[str]:
        found = []
        for thread in os.listdir(f"/proc/{self.pid}/task"):
            with suppress(FileNotFoundError, ProcessLookupError):
                found.append(Path(f"/proc/{self.pid}/task/{thread}/{name}").read_text())
        return found

    def cpu_seconds(self) -> float:
        """From the scheduler's nanosecond count: the sum of every thread's schedstat, ended threads included."""
        # What clock_getcpuclockid(3) gives, which Python does not offer.
        return time.clock_gettime_ns((~self.pid << 3) | 2) / 1e9

    def peak_bytes(self) -> int:
        """VmHWM. The rusage of a spawned child would count this script's memory too."""
        return int(Path(f"/proc/{self.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024

    def inotify_instances(self) -> int:
        return sum(os.readlink(fd) == "anon_inode:inotify" for fd in Path(f"/proc/{self.pid}/fd").iterdir())

    def _is_asleep(self) -> bool:
        if self._input is not None and int.from_bytes(
            fcntl.ioctl(self._input, termios.FIONREAD, bytes(4)), sys.byteorder
        ):
            return False
        before = self._of_threads("schedstat")
        time.sleep(0.002)
        states = {stat.rpartition(") ")[2][0] for stat in self._of_threads("stat")}
        if states == {"Z"}:
            self.finish()
            raise Failure(f"{self.name} ended before its condition held: {self._complaint()}")
        return states == {"S"} and not any(self._of_threads("children")) and before == self._of_threads("schedstat")

    def await_sleep(self) -> None:
        """Returns once it is really waiting: it has read its input, has no child, and no thread runs or wants to."""
        until(self._is_asleep, f"{self.name} sleeps")
        if self._unread or self._poll.poll(0):
            raise Failure(f"{self.name} answered before its condition held: {self.line()[:300]!r}")


def timed(argv: Argv, project: Path, stdin: bytes = b"") -> tuple[float, bytes]:
    """The seconds from spawn to exit, and the output."""
    with Process(argv, project, stdin) as process:
        output = process.finish()
        return now() - process.began, output
