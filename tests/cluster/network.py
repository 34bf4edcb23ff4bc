"""Hosts on a bridge, each in a network namespace, and three NATS servers among them."""

import base64
import ctypes
import json
import os
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
STREAM = "waitfold-log-default"
CLONE_NEWNET = 0x40000000


def sh(line: str) -> None:
    subprocess.run(line.split(), check=True)


def until(what: str, look: Callable[[], T | None], seconds: float = 60) -> T:
    deadline = time.monotonic() + seconds
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.05)
    return found


def build_bridge() -> None:
    """Inside namespaces of our own, which lead nowhere."""
    sh("mount -t tmpfs tmpfs /run")
    for line in ["link set lo up", "link add hub type bridge", "addr add 10.77.0.254/24 dev hub", "link set hub up"]:
        sh(f"ip {line}")


class Host:
    def __init__(self, number: int) -> None:
        self.name, self.ip = f"h{number}", f"10.77.0.{number}"
        sh(f"ip netns add {self.name}")
        sh(f"ip link add {self.name} type veth peer name eth0 netns {self.name}")
        sh(f"ip link set {self.name} master hub up")
        for line in [f"addr add {self.ip}/24 dev eth0", "link set eth0 up", "link set lo up"]:
            sh(f"ip -n {self.name} {line}")

    def enter(self) -> None:
        """Moves this thread, and so what it starts, to the host."""
        with open(f"/run/netns/{self.name}") as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "setns")

    def cut(self, hook: str) -> None:
        """Drops all packets at `input` or `output`."""
        rules = f"table ip cut {{\n chain {hook} {{ type filter hook {hook} priority 0; policy drop; }}\n}}\n"
        subprocess.run(["ip", "netns", "exec", self.name, "nft", "-f", "-"], input=rules.encode(), check=True)

    def mend(self) -> None:
        sh(f"ip netns exec {self.name} nft flush ruleset")


class Cluster:
    """It is read here with a client of its own, so that waitfold does not vouch for itself."""

    def __init__(self, hosts: list[Host], folder: Path) -> None:
        self.hosts, self.folder = {host.name: host for host in hosts}, folder
        self.address = "nats://" + ",".join(host.ip for host in hosts)
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        for name in self.hosts:
            self.start(name)

    def start(self, name: str) -> None:
        routes = ",".join(f"nats://{host.ip}:6222" for host in self.hosts.values())
        argv = f"ip netns exec {name} nats-server -js -sd {name} -l {name}.log --name {name} --cluster_name test"
        argv += f" --cluster nats://{self.hosts[name].ip}:6222 --routes {routes}"
        self.running[name] = subprocess.Popen(argv.split(), cwd=self.folder, env={"PATH": os.environ["PATH"]})

    def kill(self, name: str) -> None:
        process = self.running.pop(name)
        process.kill()
        process.wait()

    def ask(self, verb: str, bodies: list[dict[str, int]]) -> list[Any]:
        """The replies in order, or none if one does not come."""
        try:
            with socket.create_connection((self.hosts[next(iter(self.running))].ip, 4222), timeout=3) as server:
                lines = server.makefile("rb")
                inbox, replies = f"check{os.urandom(6).hex()}", []
                server.sendall(f'CONNECT {{"verbose":false}}\r\nSUB {inbox} 1\r\n'.encode())
                for body in map(json.dumps, bodies):
                    server.sendall(f"PUB $JS.API.{verb} {inbox} {len(body)}\r\n{body}\r\n".encode())
                    while not (line := lines.readline()).startswith(b"MSG"):
                        if not line:
                            return []
                        if line.startswith(b"PING"):
                            server.sendall(b"PONG\r\n")
                    replies.append(json.loads(lines.readline()))
                return replies
        except OSError:
            return []

    def is_ready(self) -> bool:
        return any("error" not in reply for reply in self.ask("INFO", [{}]))

    def info(self) -> Any:
        """Once the log has a leader, and every server that runs has caught up."""

        def settled() -> Any:
            for reply in self.ask(f"STREAM.INFO.{STREAM}", [{}]):
                cluster = reply.get("cluster", {})
                current = {replica["name"] for replica in cluster.get("replicas", []) if replica["current"]}
                if cluster.get("leader") in self.running and current | {cluster["leader"]} >= set(self.running):
                    return reply
            return None

        return until("the cluster has settled", settled)

    def events(self, subject: str) -> dict[int, Any]:
        """The bodies under `subject`, by their cursors."""
        asked = [{"seq": seq + 1} for seq in range(self.info()["state"]["last_seq"])]
        replies = until("the log is read", lambda: self.ask(f"STREAM.MSG.GET.{STREAM}", asked))
        messages = [reply["message"] for reply in replies if "message" in reply]
        wanted = [message for message in messages if f".log.{subject}." in message["subject"]]
        return {message["seq"]: json.loads(base64.b64decode(message["data"])) for message in wanted}
