"""Seeded transcripts of Codex and Claude Code. As in public sessions, a request takes about 10 kB of them."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

from . import inputs
from .tool import Json, encode

SESSION_BYTES = 2 * 10**6
COMMANDS = ["rg -n 'fn main' src", "sed -n '1,220p' src/lib.rs", "git status --short && git diff", "ls -la docs"]


class Texts:
    """What is slow to generate, and so is shared by all sessions."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self._lines = [f'    log("{inputs.prose(random, random.randrange(1, 12))}");\n' for _ in range(2000)]

    def output(self) -> str:
        first = self.random.randrange(len(self._lines))
        return "".join(self._lines[first : first + 1 + int(self.random.expovariate(1 / 80))])

    def opaque(self, length: int) -> str:
        return self.random.randbytes(length // 2).hex()


class Session:
    """Each method returns the next lines of the file."""

    host: str

    def __init__(self, texts: Texts) -> None:
        self.texts = texts
        self.random = texts.random
        self.session = inputs.session_id(self.random)
        self.requests = 0
        self.waiting_requests = 0
        self._time = datetime(2026, 3, 2, tzinfo=UTC) + timedelta(days=self.random.uniform(0, 28))

    def line(self, record: Json) -> str:
        self._time += timedelta(seconds=1)
        return encode({"timestamp": f"{self._time:%Y-%m-%dT%H:%M:%S}.000Z"} | record).decode() + "\n"

    def step(self) -> str:
        raise NotImplementedError


class Rollout(Session):
    host = "codex"
    _total = 0

    def record(self, kind: str, **payload: object) -> str:
        return self.line({"type": kind, "payload": payload})

    def request(self, tool: str, arguments: Json, output: str, meanwhile: str = "") -> str:
        self.requests += 1
        call = f"call_{self.texts.opaque(24)}"
        tokens = self.random.randrange(20_000, 200_000)
        self._total += tokens
        usage = {"input_tokens": tokens, "cached_input_tokens": tokens * 9 // 10, "output_tokens": 200}
        info = {"total_token_usage": usage | {"input_tokens": self._total}, "last_token_usage": usage}
        text = encode(arguments).decode()
        return (
            self.record("response_item", type="reasoning", summary=[], encrypted_content=self.texts.opaque(2000))
            + self.record("response_item", type="function_call", name=tool, arguments=text, call_id=call)
            + self.record("event_msg", type="token_count", info=info)
            + meanwhile
            + self.record("response_item", type="function_call_output", call_id=call, output=output)
        )

    def work(self) -> str:
        output = f"Process exited with code 0\nOutput:\n{self.texts.output()}"
        return self.request("exec_command", {"cmd": self.random.choice(COMMANDS)}, output)

    def poll(self, output: str, meanwhile: str = "") -> str:
        self.waiting_requests += 1
        return self.request("write_stdin", {"session_id": self._command, "chars": ""}, output, meanwhile)

    def running_build(self, last_output: str = "") -> str:
        self._command = self.random.randrange(1000, 10**8)
        running = f"Process running with session ID {self._command}\nOutput:\n"
        state = {"command_sessions": {"sessions": {self._command: {"status": "Running"}}}}
        start = self.request("exec_command", {"cmd": "cargo test --workspace"}, running)
        return start + self.record("world_state", state=state) + self.poll(running) + self.poll(running + last_output)

    def polled_build(self) -> str:
        polls = self.running_build()
        item = {"type": "CommandExecution", "process_id": str(self._command), "status": "completed", "exit_code": 0}
        end = self.record("event_msg", type="item_completed", item=item)
        return polls + self.poll(f"Process exited with code 0\nOutput:\n{self.texts.output()}", end)

    def step(self) -> str:
        header = "" if self.requests else self.record("session_meta", id=self.session)
        return header + (self.polled_build() if self.random.random() < 0.1 else self.work())


class ClaudeTranscript(Session):
    host = "claude"

    def step(self) -> str:
        self.requests += 1
        is_wait = self.random.random() < 0.02
        self.waiting_requests += is_wait
        call = f"toolu_{self.texts.opaque(24)}"
        command = "sleep 30" if is_wait else self.random.choice(COMMANDS)
        output = "" if is_wait else self.texts.output()
        usage = {"input_tokens": 3, "cache_read_input_tokens": self.random.randrange(200_000), "output_tokens": 200}
        message = {"id": f"msg_{self.texts.opaque(24)}", "model": "claude", "role": "assistant", "usage": usage}
        blocks = [
            {"type": "thinking", "thinking": "", "signature": self.texts.opaque(2000)},
            {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": command}},
        ]
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": output}]}
        records: list[Json] = [{"type": "assistant", "message": message | {"content": [block]}} for block in blocks]
        records.append({"type": "user", "message": result, "toolUseResult": {"stdout": output, "stderr": ""}})
        return "".join(self.line(record | {"sessionId": self.session}) for record in records)


def write(path: Path, session: Session, size: int) -> None:
    """About `size` bytes, synced so that no write-back runs beside the samples."""
    with path.open("wb") as file:
        while size > 0:
            size -= file.write(session.step().encode())
        file.flush()
        os.fsync(file.fileno())


def write_corpus(folder: Path, random: Random, size: int) -> dict[str, tuple[int, int]]:
    """Returns each host's requests, and how many of them only wait."""
    texts = Texts(random)
    counts: dict[str, tuple[int, int]] = {}
    for number in range(max(1, size // SESSION_BYTES)):
        session = ClaudeTranscript(texts) if number % 3 == 2 else Rollout(texts)
        write(folder / f"{session.host}-{session.session}.jsonl", session, SESSION_BYTES)
        requests, waiting = counts.get(session.host, (0, 0))
        counts[session.host] = (requests + session.requests, waiting + session.waiting_requests)
    return counts
