"""Three NATS servers and three clients, each in a network namespace. While the clients send signals and take turns in a
room, the leader is killed twice and the client that holds the turn is cut off.

Needs nats-server, iproute2, nftables, faketime and git. It reaches nothing outside its own namespaces.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from network import Cluster, Host, build_bridge, until

LONGEST_RUN = 900
# Longer than a write's patience, so that some fail for good.
CUT_SECONDS = 14
SENDERS_PER_CLIENT = 2
# One signal in this many has the key that a waiter follows.
FOLLOWED_EVERY = 50
# Each lies further from the others than a turn lasts.
CLOCKS = ["+0", "+2h", "-2h"]


class Client:
    def __init__(self, host: Host, clock: str, binary: Path, address: str, folder: Path) -> None:
        self.host, self.clock, self.binary, self.project = host, clock, binary, folder / f"{host.name}-home" / "app"
        self.env = {"HOME": str(self.project.parent), "PATH": os.environ["PATH"], "WAITFOLD_DB": address}
        self.project.mkdir(parents=True)
        for words in ["init -q", "remote add origin https://git.example/acme/app"]:
            subprocess.run(["git", *words.split()], cwd=self.project, env=self.env, check=True)

    def run(self, *words: str) -> Any:
        clock = ["faketime", "-m", "--exclude-monotonic", "-f", self.clock] if words[0] == "room" else []
        argv = [*clock, str(self.binary), *words]
        done = subprocess.run(argv, cwd=self.project, env=self.env, capture_output=True, timeout=120, check=False)
        return json.loads(done.stdout or done.stderr)


@dataclass
class Trial:
    wanted: int
    acknowledged: dict[str, int] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)
    followed: list[int] = field(default_factory=list)
    turns: list[tuple[float, float, int]] = field(default_factory=list)
    takeover_offers: int = 0
    last_said: dict[str, Any] = field(default_factory=dict)
    # While `keeps_turn` is set, the next holder puts itself in `keeper` and stays.
    keeper: Client | None = None
    keeps_turn: bool = False
    faults_over: bool = False
    senders_over: threading.Event = field(default_factory=threading.Event)
    over: threading.Event = field(default_factory=threading.Event)

    def send(self, client: Client, sender: int) -> None:
        for number in range(10 * self.wanted):
            if self.over.is_set() or (self.faults_over and len(self.acknowledged) >= self.wanted):
                return
            name = f"{client.host.name}-{sender}-{number}"
            key = "load" if number % FOLLOWED_EVERY else "followed"
            reply = client.run("signal", key, "--data", json.dumps({"name": name}))
            if "seq" in reply:
                self.acknowledged[name] = reply["seq"]
            else:
                self.refused.append(reply["reason"])

    def follow(self, client: Client) -> None:
        while not self.over.is_set():
            was_last_call = self.senders_over.is_set()
            target = {"kind": "signal", "key": "followed", "after": self.followed[-1] if self.followed else 0}
            request = self.request_file(client, {"targets": [target], "timeout": "3s" if was_last_call else "20s"})
            result = client.run("wait", request)
            assert result["status"] in ("matched", "timed_out"), result
            self.followed += [card["cursor"] for card in result.get("ready", [])]
            if was_last_call and result["status"] == "timed_out":
                return

    @staticmethod
    def request_file(client: Client, request: object) -> str:
        file = client.project / "request.json"
        file.write_text(json.dumps(request))
        return f"--request={file}"

    def take_turns(self, client: Client) -> None:
        """A client counts as holding from its grant until it first tries to release."""
        released = 0
        while not self.senders_over.is_set():
            result = self.last_said[client.host.name] = client.run("room", "wait", "--timeout", "3s")
            self.takeover_offers += result.get("status") == "takeover_available"
            if result.get("status") != "your_turn":
                time.sleep(0.1)
                continue
            began = time.monotonic()
            if result["turn_id"] != released:
                if self.keeps_turn:
                    self.keeper = client
                until("the turn may go", lambda: self.keeper is not client)
                time.sleep(0.1)
                self.turns.append((began, time.monotonic(), result["turn_id"]))
                released = result["turn_id"]
            client.run("room", "release", "--status", "done", "--next-action", "go on")

    def progress(self, share: float) -> None:
        """Until this share of the signals is in, and both signals and turns have gone on since the last fault."""
        signals, turns = max(share * self.wanted, len(self.acknowledged) + 20), len(self.turns) + 3
        until("turns go on", lambda: len(self.turns) >= turns, 45)
        while (count := len(self.acknowledged)) < signals:
            until("signals go on", lambda: len(self.acknowledged) > count, 45)

    def kill_leader(self, cluster: Cluster, share: float) -> None:
        self.progress(share)
        leader = cluster.info()["cluster"]["leader"]
        cluster.kill(leader)
        print(f"killed the leader {leader} after {len(self.acknowledged)} signals", flush=True)
        self.progress(share + 0.1)
        cluster.start(leader)

    def cut_holder(self, share: float) -> None:
        self.progress(share)
        self.keeps_turn = True
        host = until("a client holds the turn", lambda: self.keeper).host
        self.keeps_turn = False
        print(f"cut off the holder {host.name} after {len(self.acknowledged)} signals", flush=True)
        # First only the answers are lost.
        for hook in ("input", "output"):
            host.cut(hook)
            time.sleep(CUT_SECONDS / 2)
        host.mend()
        self.keeper = None

    def faults(self, stored: dict[int, Any]) -> dict[str, int]:
        names = {seq: body["data"]["name"] for seq, body in stored.items()}
        followed = sorted(seq for seq, body in stored.items() if body["key"] == "followed")
        turns = sorted(self.turns)
        return {
            "acknowledged signals lost": sum(names.get(seq) != name for name, seq in self.acknowledged.items()),
            "signals stored twice": sum(count > 1 for count in Counter(names.values()).values()),
            "signals that the waiter missed": len(set(followed) - set(self.followed)),
            "signals that the waiter got twice, or that are not stored": (
                Counter(self.followed) - Counter(followed)
            ).total(),
            "turns with two holders": sum(b[0] < a[1] or b[2] <= a[2] for a, b in pairwise(turns)),
            "offers to take over from a living holder": self.takeover_offers,
        }


def on(client: Client, work: Callable[..., None], *arguments: int) -> None:
    client.host.enter()
    try:
        work(client, *arguments)
    except Exception:
        traceback.print_exc()
        raise


def run(binary: Path, signals: int, folder: Path) -> bool:
    build_bridge()
    cluster, trial, began = Cluster([Host(number) for number in (1, 2, 3)], folder), Trial(signals), time.monotonic()
    clients = [Client(Host(11 + place), clock, binary, cluster.address, folder) for place, clock in enumerate(CLOCKS)]
    until("the cluster is ready", cluster.is_ready)
    with ThreadPoolExecutor(32) as pool:
        try:
            senders = [pool.submit(on, it, trial.send, n) for it in clients for n in range(SENDERS_PER_CLIENT)]
            others = [pool.submit(on, client, trial.take_turns) for client in clients]
            others.append(pool.submit(on, clients[0], trial.follow))
            trial.kill_leader(cluster, 0.15)
            trial.cut_holder(0.35)
            trial.kill_leader(cluster, 0.7)
            trial.faults_over = True
            for group in (senders, others):
                for future in group:
                    future.result()
                trial.senders_over.set()
        except TimeoutError:
            print("refused:", Counter(trial.refused), "\nlast of the room:", trial.last_said, flush=True)
            for log in sorted(folder.glob("*.log")):
                print(log.name, *log.read_text().splitlines()[-8:], sep="\n", flush=True)
            raise
        finally:
            trial.keeper = None
            trial.senders_over.set()
            trial.over.set()
    faults = trial.faults(cluster.events("signal"))
    print(f"{len(trial.acknowledged)} signals acknowledged, {len(trial.followed)} followed, {len(trial.turns)} turns")
    for reason, count in Counter(trial.refused).items():
        print(f"{count} refused: {reason}")
    for fault, count in faults.items():
        print(f"{count} {fault}")
    print(f"{time.monotonic() - began:.0f} s")
    return len(trial.acknowledged) >= signals and not any(faults.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path(__file__).parents[2] / "target/release/waitfold")
    parser.add_argument("--signals", type=int, default=10_000)
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inside:
        # The first process of a pid namespace would otherwise ignore it.
        signal.signal(signal.SIGTERM, lambda *_: os._exit(1))
        return 0 if run(args.binary.resolve(strict=True), args.signals, args.inside) else 1
    # The pid namespace takes every server and client with it when it ends.
    isolated = ["unshare", "-Urnmpf", "--mount-proc", "--kill-child", sys.executable, "-B", __file__, *sys.argv[1:]]
    env = os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
    with tempfile.TemporaryDirectory(prefix="waitfold-cluster-") as folder:
        return subprocess.run([*isolated, "--inside", folder], env=env, timeout=LONGEST_RUN, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
