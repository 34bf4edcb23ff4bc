"""Seeded inputs that look like the real thing."""

import os
import uuid
from pathlib import Path
from random import Random

from .tool import Json

MIB = 1 << 20
GIB = 1 << 30

PROOF = "Server listening on port 8080"
"""The line that waits look for. Its words are common in the log, but the whole is not there."""

WORDS = (
    "request handler cache worker Server client listening on port connection closed opened retry compiled module "
    "test passed skipped query rows in the for with from session token queue flushed timeout config loaded 8080 café ✓"
).split()
LEVELS = [("INFO", 32)] * 12 + [("DEBUG", 34)] * 6 + [("WARN", 33), ("ERROR", 31)]


def prose(random: Random, words: int) -> str:
    return " ".join(random.choices(WORDS, k=words))


def log_line(random: Random, is_coloured: bool) -> bytes:
    def paint(text: str, code: int) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if is_coloured else text

    time = f"2026-03-14T{random.randrange(24):02}:{random.randrange(60):02}:{random.uniform(0, 59):06.3f}Z"
    source = f"app::{random.choice(WORDS)}:"
    fields = f"id={random.getrandbits(32):08x} took={random.expovariate(0.02):.1f}ms"
    message = prose(random, 3 + int(random.expovariate(0.2))).replace(PROOF, "")
    return f"{paint(time, 2)} {paint(*random.choice(LEVELS))} {paint(source, 2)} {message} {fields}\n".encode()


def write_log(path: Path, size: int, random: Random, is_coloured: bool = False, ending: str = "") -> None:
    """A service's log of about `size` bytes, synced so that no write-back runs beside the samples."""
    lines = [log_line(random, is_coloured) for _ in range(20_000)]
    passages = [b"".join(random.choices(lines, k=50)) for _ in range(4000)]
    with path.open("wb") as file:
        while size > 0:
            size -= file.write(random.choice(passages))
        file.write(ending.encode())
        file.flush()
        os.fsync(file.fileno())


def session_id(random: Random) -> str:
    return str(uuid.UUID(int=random.getrandbits(128), version=4))


def agent_hooks(random: Random, project: Path, session: str, words: int = 120, tag: str = "") -> tuple[Json, Json]:
    """A host's payloads for the start and the stop of one subagent, whose id begins with `tag`."""
    agent = tag + f"a{random.getrandbits(64):016x}"[len(tag) :]
    common = {
        "session_id": session,
        "transcript_path": f"{project.parent}/.claude/projects/app/{session}.jsonl",
        "cwd": str(project),
        "agent_id": agent,
        "agent_type": "general-purpose",
    }
    stop = {
        "hook_event_name": "SubagentStop",
        "stop_hook_active": False,
        "last_assistant_message": prose(random, words),
    }
    return common | {"hook_event_name": "SubagentStart"}, common | stop
