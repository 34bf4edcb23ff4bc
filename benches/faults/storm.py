"""Many writers and waiters on one store, any of which may be killed at any moment."""

import json
import os
import re
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import contextmanager, suppress
from itertools import count
from random import Random
from signal import SIGKILL, pidfd_send_signal
from threading import Lock, Thread

from harness.process import PATIENCE, Failure, Process, check, now
from harness.tool import Json, Server, encode, matched

from .lab import Lab, agent, ask, refused, signal, stop

# A waiter's own timeout is far longer, since its last look would hide a lost wake-up.
LATEST_WAKE = 60.0
TIMEOUT = "1d"
NO_INOTIFY = (
    "unshare",
    "--map-root-user",
    "sh",
    "-c",
    'echo 0 >/proc/sys/user/max_inotify_instances && exec "$@"',
    "-",
)

Call = Callable[[str, Json], Json | None]


class Storm:
    """Event N is the signal with the key N. It is sent until it is acknowledged, and each try has its own data."""

    def __init__(self, lab: Lab, events: int) -> None:
        self.lab, self.events = lab, events
        self.numbers, self.tries = count(), count()
        self.acknowledged: dict[int, tuple[int, int, float]] = {}
        self.stops: list[str] = []
        self.awaited: dict[int, tuple[int, float]] = {}
        self.heard: list[tuple[int, Json, float, float]] = []
        self.refusals: list[Json] = []
        self.lock = Lock()
        self.victims: dict[str, set[int]] = {"writer": set(), "waiter": set()}
        self.killed: set[int] = set()
        self.kills: Counter[str] = Counter()

    @contextmanager
    def exposed(self, role: str, pid: int) -> Iterator[Callable[[], bool]]:
        """Lets the process be killed. Gives a test for whether it was."""
        handle = os.pidfd_open(pid)
        with self.lock:
            self.victims[role].add(handle)
        try:
            yield lambda: handle in self.killed
        finally:
            with self.lock:
                self.victims[role].discard(handle)
                self.killed.discard(handle)
            os.close(handle)

    def kill(self, role: str) -> None:
        with self.lock, suppress(ProcessLookupError):
            if victims := sorted(self.victims[role] - self.killed):
                self.killed.add(victim := self.lab.random.choice(victims))
                pidfd_send_signal(victim, SIGKILL)
                self.kills[role] += 1

    def command(self, lab: Lab, role: str, words: list[str], stdin: Json) -> tuple[Json | None, bytes]:
        """Its answer, unless it was killed before it gave one, and its stderr."""
        child = lab.spawn(*words)
        with self.exposed(role, child.pid) as was_killed:
            output, errors = child.communicate(encode(stdin))
            check(output or was_killed(), f"{words} exited {child.returncode}: {errors!r}")
        return json.loads(output) if output else None, errors

    def by_server(self, lab: Lab, role: str) -> Iterator[Call]:
        """A way to call a server. A call that the server does not survive gives nothing, and the next has a new one."""
        # A call returns `pending` before the harness would take the server for hung.
        argv = lab.argv("serve", f"--call-limit={PATIENCE - 20}")
        while True:
            with Process(argv, lab.tool.project, None) as child, self.exposed(role, child.pid) as killed:
                servers: list[Server] = []

                def call(tool: str, arguments: Json, servers: list[Server] = servers) -> Json | None:
                    try:
                        servers[:] = servers or [Server(child)]
                        return ask(servers[0], tool, **arguments)
                    except (Failure, BrokenPipeError):
                        if killed():
                            return None
                        raise

                while not killed():
                    yield call

    def write_signals(self, is_server: bool) -> None:
        calls = self.by_server(self.lab, "writer")
        while (number := next(self.numbers)) < self.events:
            while number not in self.acknowledged:
                data = {"try": next(self.tries)}
                if is_server:
                    result = next(calls)("signal", {"key": str(number), "data": data})
                else:
                    result, _ = self.command(
                        self.lab, "writer", ["signal", str(number), "--data", json.dumps(data)], {}
                    )
                if result and "seq" in result:
                    self.acknowledged[number] = (result["seq"], data["try"], now())
                elif result:
                    refused(result, "locked")
                    self.refusals.append(result)

    def write_stops(self, writer: int) -> None:
        for name in (f"w{writer}-{number}" for number in count()):
            if len(self.acknowledged) == self.events:
                return
            reply, warning = self.command(self.lab, "writer", ["hook", "codex"], stop(name, f"report of {name}"))
            check(not warning, f"a hook said {warning!r}")
            if reply is not None:
                self.stops.append(name)

    def await_events(self, waiter: int, ahead: int, random: Random) -> None:
        lab = self.lab.under(*NO_INOTIFY) if waiter % 10 == 0 else self.lab
        calls = self.by_server(lab, "waiter")
        while len(self.acknowledged) < self.events:
            number = min(len(self.acknowledged) + random.randrange(ahead), self.events - 1)
            request: Json = {"targets": [signal(str(number))], "timeout": TIMEOUT}
            result = None
            while result is None:
                self.awaited[waiter] = (number, began := now())
                if waiter % 4 == 1:
                    result = next(calls)("wait_for", request)
                else:
                    result, errors = self.command(lab, "waiter", ["wait"], request)
                    if stored := re.search(rb"wait (\w+)\n", errors):
                        request = {"resume": stored[1].decode()}
                if result and result["status"] == "pending":
                    request, result = result["continue_wait"], None
            del self.awaited[waiter]
            self.heard.append((number, matched(result)[0], began, now()))

    def check_nobody_sleeps(self) -> None:
        for number, began in list(self.awaited.values()):
            if number in self.acknowledged:
                late = now() - max(began, self.acknowledged[number][2])
                check(late < LATEST_WAKE, f"a waiter has slept through event {number} for {late:.0f} s")

    def check_log(self) -> None:
        self.lab.check_store()
        rows = self.lab.sql("SELECT seq, body FROM events WHERE subject GLOB 'signal.*'")
        stored = {seq: (int(sent["key"]), sent["data"]["try"]) for seq, body in rows for sent in [json.loads(body)]}
        check(len(set(stored.values())) == len(stored), "a signal was stored twice")
        for number, (seq, attempt, _) in self.acknowledged.items():
            check(stored.get(seq) == (number, attempt), f"event {number} was acknowledged as {seq}, and is lost")
        for number, card, _, _ in self.heard:
            check(stored.get(card["cursor"]) == (number, card["result"]["try"]), f"{card} is not event {number}")
        for names in (self.stops[first : first + 500] for first in range(0, len(self.stops), 500)):
            cards = matched(self.lab.wait(*map(agent, names), details=True), len(names))
            check(all(card["result"] == f"report of {card['id']}" for card in cards), "a report was changed")
        records = self.lab.sql("SELECT body FROM events WHERE subject GLOB 'agent.*'")
        check(all(json.loads(body)["endings"] == 1 for (body,) in records), "a stop was counted twice")


def in_thread(work: Callable[..., None], *arguments: object) -> Future[None]:
    """Unlike an executor's, this thread does not hold up the exit after a failure."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            work(*arguments)
            future.set_result(None)
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def storm(lab: Lab) -> str:
    events, writers, waiters = lab.events, lab.size(64, 8), lab.size(500, 20)
    state, hooks, ahead = Storm(lab, events), writers // 8, events // 5
    running = {in_thread(state.await_events, n, ahead, Random(lab.random.random())) for n in range(waiters)}
    running |= {in_thread(state.write_stops, n) for n in range(hooks)}
    running |= {in_thread(state.write_signals, n >= hooks) for n in range(writers - hooks)}
    kill_at = 0.0
    while running:
        done, running = wait(running, 0, FIRST_EXCEPTION)
        for future in done:
            future.result()
        state.check_nobody_sleeps()
        # By progress, so that a slow machine gets no more kills for each event than a fast one.
        while kill_at < len(state.acknowledged):
            state.kill(lab.random.choice(["writer", "waiter"]))
            kill_at += lab.random.expovariate(1 / lab.size(50, 10))
        time.sleep(lab.random.uniform(0, 0.04))
    state.check_log()
    check(state.kills["writer"] and state.kills["waiter"] and state.stops, f"too calm: {state.kills}")
    delays = [max(0, ended - max(began, state.acknowledged[number][2])) for number, _, began, ended in state.heard]
    return (
        f"{writers} writers, {waiters} waiters, {events:,} signals and {len(state.stops):,} stops; "
        f"{state.kills['writer']:,} writers and {state.kills['waiter']:,} waiters killed; "
        f"{len(state.refusals):,} writes refused as busy; {len(delays):,} waits woken, "
        f"after {statistics.median(delays):.2f} s at the median and {max(delays):.2f} s at most"
    )
