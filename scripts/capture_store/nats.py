"""A NATS server, and a dump of all that it holds."""

import json
import socket
import subprocess
from collections.abc import Iterator

from machine import PATIENCE, SCRATCH, Json, until

PORT = 4222
ADDRESS = f"nats://127.0.0.1:{PORT}"


class Server:
    def __init__(self) -> None:
        log = SCRATCH / "nats.log"
        log.touch()
        options = ["-js", "-sd", str(SCRATCH), "-a", "127.0.0.1", "-p", str(PORT), "-l", str(log)]
        self.process = subprocess.Popen(["nats-server", *options])
        until("the server is ready", lambda: "is ready" in log.read_text())

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def dump(self) -> Iterator[Json]:
        """Each stream's settings, followed by its messages. Headers and bodies are in base64."""
        for stream in ask("STREAM.LIST", {})["streams"]:
            yield {"stream": stream["config"]}
            for seq in range(1, stream["state"]["last_seq"] + 1):
                reply = ask(f"STREAM.MSG.GET.{stream['config']['name']}", {"seq": seq})
                if "message" in reply:
                    yield reply["message"]


def ask(api: str, request: Json) -> Json:
    body = json.dumps(request)
    with socket.create_connection(("127.0.0.1", PORT), PATIENCE) as link:
        hello = 'CONNECT {"verbose":false}\r\nSUB reply 1\r\n'
        link.sendall(f"{hello}PUB $JS.API.{api} reply {len(body)}\r\n{body}\r\n".encode())
        reply: Json = json.loads(next(line for line in link.makefile("rb") if line.startswith(b"{")))
        return reply
