"""A store on a server must not make a wake-up much slower than a local one."""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from harness.bench import Bench, Row
from harness.process import check, until
from harness.report import Line, seconds
from harness.tool import Server, Tool

from .wake import signalling

# A server's answer may still be on its way when the waiter first seems to sleep.
SETTLING = 0.02


@contextmanager
def nats_server(bench: Bench) -> Iterator[str]:
    program = shutil.which("nats-server") or shutil.which("/usr/sbin/nats-server")
    check(program is not None, "nats-server is not installed")
    argv = [str(program), "-js", "-sd", ".", "-a", "127.0.0.1", "-p", "-1", "--ports_file_dir", "."]
    folder = bench.project()
    with subprocess.Popen(argv, cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            until(lambda: any(file.stat().st_size for file in folder.glob("*.ports")), "nats-server listens")
            yield json.loads(next(folder.glob("*.ports")).read_text())["nats"][0]
        finally:
            server.kill()


def nats_wake(bench: Bench) -> Iterator[Line]:
    """The spawn of `signal` to the reply of a blocked `wait_for`, through one NATS server on loopback and through the
    local store."""

    def sample(tool: Tool, server: Server) -> float:
        key = bench.name("review")
        server.block_on(tool.request({"kind": "signal", "key": key}))
        time.sleep(SETTLING * (1 + bench.random.random()))
        with signalling(tool, key) as began:
            check(server.ready()[0]["key"] == key, "another signal was named")
        return server.heard - began

    with ExitStack() as stack:
        tools = {"nats": replace(bench.waitfold(), address=stack.enter_context(nats_server(bench)))}
        tools["local"] = bench.waitfold()
        contenders = {name: (tool, stack.enter_context(tool.serve())) for name, tool in tools.items()}
        took = bench.interleave(contenders, lambda contender: sample(*contender), bench.rounds(41, 9))
    yield Line("`signal` through NATS to MCP reply", seconds, took["nats"], "local store", took["local"], within=2)


ROWS: list[Row] = [nats_wake]
