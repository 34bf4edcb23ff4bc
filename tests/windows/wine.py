"""Runs waitfold.exe as a Windows user would. Each test has a home of its own on drive C."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

DRIVE = Path(os.environ["WINEPREFIX"], "drive_c")
PATIENCE = 60
shutil.copytree(os.environ["PROGRAMS"], DRIVE / "bin", dirs_exist_ok=True)


def windows_path(path):
    return "C:\\" + str(path.relative_to(DRIVE)).replace("/", "\\")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def dispose(child):
    child.kill()
    child.wait()
    child.stdin.close()
    child.stdout.close()


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(dir=DRIVE))
        self.variables = {name: value for name, value in os.environ.items() if name.startswith("WINE")}
        self.variables |= {"LANG": "C.UTF-8", "WINEPATH": r"C:\bin"}
        self.use_home("ada")

    def use_home(self, name):
        self.home = Path(tempfile.mkdtemp(dir=DRIVE / "users"), name)
        self.home.mkdir()
        # Wine takes this variable from the registry, whatever its own environment says.
        key = r"HKCU\Volatile Environment"
        self.end(self.spawn("reg", "add", key, "/f", "/v", "USERPROFILE", "/d", windows_path(self.home)))

    def spawn(self, *words):
        # Wine gives its own stderr to every descendant, so a detached job would keep a pipe there open.
        errors = self.enterContext(tempfile.TemporaryFile("a+"))
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
        child = subprocess.Popen([os.environ["WINE"], *map(str, words)], cwd=self.folder, env=self.variables, **streams)
        child.errors = errors
        self.addCleanup(dispose, child)
        return child

    def end(self, child, code=0, stdin=b""):
        """Checks the exit code, unless it is None. Gives the output, parsed if it is JSON."""
        stdout, _ = child.communicate(stdin, PATIENCE)
        child.errors.seek(0)
        self.stderr = child.errors.read()
        if code is not None:
            self.assertEqual(child.returncode, code, (stdout[-1000:], self.stderr))
        try:
            return json.loads(stdout)
        except ValueError:
            return stdout.decode().replace("\r\n", "\n")

    def start(self, *words):
        return self.spawn(r"C:\bin\waitfold.exe", *words)

    def waitfold(self, *words, code=0, stdin=b""):
        return self.end(self.start(*words), code, stdin)

    def toy(self, *steps):
        return self.spawn(r"C:\bin\toy.exe", *steps)

    def cmd(self, line, stdin=b""):
        return self.end(self.spawn("cmd", "/c", line), stdin=stdin)

    def until(self, check):
        deadline = time.monotonic() + PATIENCE
        while not check():
            self.assertLess(time.monotonic(), deadline, "it never happened")
            time.sleep(0.05)

    def open_waits(self):
        return [wait["id"] for wait in self.waitfold("waits")["waits"] if wait["state"] == "waiting"]

    def waiting(self, *flags):
        """Starts a wait, and returns once it is pending."""
        wait = self.start("wait", *flags)
        self.until(lambda: wait.poll() is not None or self.open_waits())
        if wait.poll() is not None:
            self.fail(f"the wait has ended: {self.end(wait, None)}")
        return wait

    def write(self, name, text=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def pids(self, count):
        """The pids that the toy's `pid` step has noted, once there are this many."""
        path = self.folder / "pids"
        self.until(lambda: path.exists() and path.read_text().count("\n") >= count)
        return path.read_text().split()

    def alive(self, pids):
        return [pid for pid in pids if self.toy("alive", pid).wait() == 0]

    def serve(self, *command):
        """Starts an MCP server, and gives a function that calls one of its tools."""
        server = self.spawn(*command) if command else self.start("--provider", "claude", "serve")

        def send(**message):
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            server.stdin.flush()

        def ask(method, **params):
            send(id=1, method=method, params=params)
            return json.loads(server.stdout.readline())["result"]

        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "test", "version": "1"})
        send(method="notifications/initialized")
        return lambda tool, **arguments: ask("tools/call", name=tool, arguments=arguments)["content"][0]["text"]

    def hook(self, host, event, agent, **more):
        payload = {"hook_event_name": event, "session_id": "s", "agent_id": agent, "cwd": windows_path(self.folder)}
        self.waitfold("hook", host, stdin=json.dumps(payload | more).encode())
