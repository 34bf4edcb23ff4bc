"""Waits in each state, with each field that waitfold adds to a request to remember how far it has come."""

import json
import socketserver
import threading
from http.server import BaseHTTPRequestHandler

from machine import PROJECT, ROOT, SCRATCH, Json, Machine, Process, script, until

FINISH = {"kind": "signal", "key": "finish"}
PULL_REQUEST_HEAD = "a" * 40


def request(**fields: object) -> str:
    return json.dumps({"targets": [FINISH], "timeout": "1d", **fields})


def continuation(machine: Machine, name: str, **fields: object) -> None:
    """Notes the continuation of a wait that ends at once."""
    machine.notes["waits"][name] = machine.run("wait", stdin=request(**fields))["continue_wait"]


def block(machine: Machine, name: str, *flags: str, timeout: str = "1d") -> Process:
    """Notes a wait that goes on."""
    process = machine.spawn(machine.binary, "wait", "--text", "--timeout", timeout, *flags)
    assert process.stderr
    machine.notes["waits"][name] = {"resume": process.stderr.readline().split("wait ")[1].split()[0]}
    return process


def cancel(machine: Machine, name: str, process: Process) -> None:
    machine.run("cancel", machine.notes["waits"][name]["resume"])
    process.communicate()


def cancelled(machine: Machine, name: str, *flags: str) -> None:
    cancel(machine, name, block(machine, name, *flags))


def write(machine: Machine) -> None:
    cursors(machine)
    baselines(machine)
    endings(machine)
    commits(machine)
    in_background(machine)


def cursors(machine: Machine) -> None:
    for number in (1, 2):
        machine.run("signal", "news", "--data", json.dumps({"number": number}))
    continuation(machine, "signals", wake_on=[{"kind": "signal", "key": "news"}])
    continuation(machine, "job_lines", wake_on=[{"kind": "job", "name": "build", "text": "step"}])
    continuation(machine, "job_end", wake_on=[{"kind": "job", "name": "test"}])
    continuation(machine, "agent", wake_on=[{"kind": "agent", "provider": "codex", "session": "one", "id": "writer"}])
    continuation(machine, "messages", wake_on=[{"kind": "message", "agent": "dan"}])
    machine.run("room", "--agent", "ann", "msg", "send", "dan", "Second for dan")
    quorum = [{"kind": "signal", "key": key} for key in ("built", "left", "right")]
    wake_on = [{"kind": "signal", "key": "review"}]
    continuation(machine, "quorum", targets=quorum, mode="quorum", quorum=2, wake_on=wake_on)

    first_run = machine.start_job("deploy", "echo first run; read line; exit 7")
    cancelled(machine, "job_run", "--job", "deploy")
    first_run.communicate()
    machine.job("deploy", "echo second run")


def baselines(machine: Machine) -> None:
    errors = ROOT / "errors.log"
    errors.write_text("ERROR 1\nERROR 2\n")
    wake_on = [{"kind": "file", "path": str(errors), "text": "ERROR"}]
    continuation(machine, "file_lines", wake_on=wake_on)
    # Without a store, the continuation is the whole request.
    unstored = request(targets=[{"kind": "file", "path": "finished"}], wake_on=wake_on)
    machine.notes["waits"]["whole"] = machine.run("--db", "/dev/null/store", "wait", stdin=unstored)["continue_wait"]

    server = ROOT / "server.log"
    server.write_text("Ready before\n")
    cancelled(machine, "new_only", "--file", str(server), "--contains", "Ready", "--new-only")
    (PROJECT / "settings").write_text("old\n")
    cancelled(machine, "changed", "--file", "settings", "--changed")
    (PROJECT / "settings").write_text("new\n")
    cancelled(machine, "created", "--file", "output", "--changed")
    cancelled(machine, "process", "--process", "1")


def endings(machine: Machine) -> None:
    matched = block(machine, "matched", "--signal", "go")
    machine.run("signal", "go")
    matched.communicate()
    timed_out = block(machine, "timed_out", "--signal", "never", timeout="2s")
    timed_out.communicate()
    # A wait of one agent for another is also recorded as a dependence.
    machine.env |= {"CODEX_SESSION_ID": "one", "CODEX_THREAD_ID": "runner"}
    cancelled(machine, "dependent", "--agent", "asker")
    del machine.env["CODEX_SESSION_ID"], machine.env["CODEX_THREAD_ID"]


def abandon(machine: Machine) -> None:
    """Must be the last write, since any other may sweep away the lock that shows the wait to be dead."""
    killed = block(machine, "open", "--signal", "finish")
    killed.kill()
    killed.wait()


class GitHub(BaseHTTPRequestHandler):
    """Knows of one pull request, and of no checks."""

    def do_GET(self) -> None:
        head = {"sha": PULL_REQUEST_HEAD, "ref": "topic", "repo": {"full_name": "o/app"}}
        reply: Json = {"head": head, "total_count": 0, "workflow_runs": [], "check_runs": [], "statuses": []}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, format: str, *args: object) -> None:
        """The default would read a client's address, which a unix socket lacks."""


def commits(machine: Machine) -> None:
    socket = SCRATCH / "api"
    (SCRATCH / "config.yml").write_text(f'version: "1"\nhttp_unix_socket: {socket}\n')
    machine.env |= {"GH_CONFIG_DIR": str(SCRATCH), "GH_TOKEN": "made-up", "GH_TELEMETRY": "false"}
    with socketserver.UnixStreamServer(str(socket), GitHub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cancelled(machine, "commit", "--ci", "HEAD")
        waiter = block(machine, "pull_request", "--pr", "7")
        until("the commit is recorded", lambda: PULL_REQUEST_HEAD in machine.program(machine.binary, "events"))
        cancel(machine, "pull_request", waiter)
        server.shutdown()


def leave(machine: Machine, host: str, meta: Json, target: Json, **arguments: object) -> None:
    """Notes a wait that an agent of `host` leaves in the background."""
    server = machine.spawn(machine.binary, "--provider", host, "serve")

    def send(**message: object) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

    assert server.stdout
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    send(id=1, method="initialize", params=hello)
    server.stdout.readline()
    send(method="notifications/initialized")
    arguments["request"] = json.loads(request(targets=[target], wake=True))
    send(id=2, method="tools/call", params={"name": "wait_for", "arguments": arguments, "_meta": meta})
    result = json.loads(server.stdout.readline())["result"]["structuredContent"]
    machine.notes["waits"][host] = result["continue_wait"]
    server.communicate()


def in_background(machine: Machine) -> None:
    """Two results that nobody has collected. Codex has been woken for its own, and Claude Code not yet."""
    script("codex", "true")
    shipped = {"kind": "signal", "key": "shipped"}
    leave(machine, "codex", {"sessionId": "one", "threadId": "one"}, shipped)
    leave(machine, "claude", {}, shipped, _caller={"provider": "claude", "session": "two", "is_main": True})
    hook = machine.spawn(machine.binary, "hook", "claude", "--rewake")
    assert hook.stdin
    hook.stdin.write(json.dumps({"hook_event_name": "Stop", "session_id": "two"}))
    hook.stdin.close()
    until("the hook is on duty", lambda: machine.count_events("wait.hook"))
    hook.kill()
    hook.wait()
    machine.run("signal", "shipped", "--data", '{"version": 1}')
    until("both have ended", lambda: machine.count_events("wait.result") == 2)
    until("Codex is woken", lambda: '"woke"' in machine.program(machine.binary, "events", "wait.delivery"))
