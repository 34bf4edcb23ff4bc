"""Long histories, made of copies of what the program itself wrote."""

import json
import os
import socket
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from . import inputs
from .bench import Bench
from .process import PATIENCE, check
from .tool import Tool, encode

Pattern = list[tuple[str, str]]
"""Subjects and bodies."""

# In every id of a pattern. Each copy has other digits in its place.
TAG = "7a6b5c4d"
# Younger than what is pruned, so that the store stays full.
HISTORY_MICROSECONDS = 20 * 86_400 * 10**6


def record_sessions(bench: Bench, tool: Tool) -> None:
    """Small and large sessions of two hosts, with signals whose keys are used once and signals whose keys recur."""
    for host, agents in (("claude", 1), ("codex", 3), ("claude", 4), ("codex", 2), ("claude", 10)):
        session = TAG + inputs.session_id(bench.random)[len(TAG) :]
        for _ in range(agents):
            words = 8 + int(bench.random.expovariate(1 / 60))
            for payload in inputs.agent_hooks(bench.random, tool.project, session, words, TAG):
                tool.run("hook", host, stdin=payload)
            key = bench.random.choice(["build", "tests", bench.name(f"review-{TAG}")])
            tool.run("signal", key, "--data", encode({"note": inputs.prose(bench.random, 5)}).decode())
        tool.run("hook", host, stdin={"hook_event_name": "SessionEnd", "session_id": session, "reason": "other"})


def pattern(tool: Tool) -> Pattern:
    """The tool's events, with the tag in the ids that the program chose. The index of what is live is left out, since
    the program clears it of what has ended."""
    events = [(event["subject"], encode(event["data"]).decode()) for event in tool.events()[1]]
    for chosen in {subject.split(".")[2] for subject, _ in events if subject.startswith(("job.run.", "wait.state."))}:
        events = [
            (subject.replace(chosen, TAG + chosen), body.replace(chosen, TAG + chosen)) for subject, body in events
        ]
    return [(subject, body) for subject, body in events if not subject.startswith("live.")]


def tags(bench: Bench, copies: int) -> list[str]:
    return [f"{tag:08x}" for tag in bench.random.sample(range(1 << 32), copies)]


def fill_file(bench: Bench, store: Path, events: Pattern, copies: int) -> None:
    """Replaces the events of a store that exists with copies that are spread over time."""
    with closing(sqlite3.connect(store)) as database:
        database.executescript("""
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -500000;
            CREATE TEMP TABLE pattern (subject, topic, body);
            DELETE FROM events;
        """)
        rows = [(subject, ".".join(subject.split(".")[:2]), body) for subject, body in events]
        database.executemany("INSERT INTO pattern VALUES (?, ?, ?)", rows)
        first, step = time.time_ns() // 1000 - HISTORY_MICROSECONDS, HISTORY_MICROSECONDS // copies
        database.executemany(
            """INSERT INTO events (subject, topic, at, body)
               SELECT replace(subject, :old, :new), replace(topic, :old, :new), :at + rowid, replace(body, :old, :new)
               FROM pattern ORDER BY rowid""",
            ({"old": TAG, "new": tag, "at": first + index * step} for index, tag in enumerate(tags(bench, copies))),
        )
        database.commit()
        database.execute("PRAGMA journal_mode = WAL")
    with store.open("rb") as file:
        os.fsync(file.fileno())


def fill_stream(bench: Bench, address: str, events: Pattern, copies: int) -> None:
    """Appends copies to a NATS store that exists. The server acknowledges the last event of each."""
    url = urlsplit(address)

    def message(subject: str, body: str, reply: str = "") -> str:
        return f"PUB waitfold.{url.path[1:]}.log.{subject} {reply}{len(body.encode())}\r\n{body}\r\n"

    text = "".join(message(*event) for event in events[:-1]) + message(*events[-1], "stored ")
    with socket.create_connection((url.hostname, url.port or 0), PATIENCE) as link, link.makefile("rb") as replies:
        link.sendall(b'CONNECT {"verbose":false}\r\nSUB stored 1\r\n')
        for tag in tags(bench, copies):
            link.sendall(text.replace(TAG, tag).encode())
            while not (line := replies.readline()).startswith(b"MSG"):
                check(line and not line.startswith(b"-ERR"), f"the server said {line!r}")
                if line.startswith(b"PING"):
                    link.sendall(b"PONG\r\n")
            answer = json.loads(replies.readline())
            check("error" not in answer, f"the server said {answer}")
