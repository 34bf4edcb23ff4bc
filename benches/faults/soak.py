"""One server does wait after wait, and must hold no more at the end than it did early on."""

from pathlib import Path
from typing import NamedTuple

from harness.process import check, until
from harness.tool import Server, matched

from .lab import ONE_LOOK, Lab, answer, ask, signal

MIB = 1 << 20
# Connections that a server may keep for later, and the files of each.
SPARE_DESCRIPTORS = 4 * 2


class Held(NamedTuple):
    memory: int
    descriptors: int
    watches: int
    store: int

    def __str__(self) -> str:
        return (
            f"{self.memory / MIB:.1f} MiB of memory, {self.descriptors} descriptors, {self.watches} watches "
            f"and {self.store / MIB:.1f} MiB on disk"
        )


def held(lab: Lab, server: Server) -> Held:
    proc = Path(f"/proc/{server.process.pid}")
    leases = Path(f"{lab.tool.store}.d/leases")
    until(lambda: not any(leases.iterdir()), "the last wait is over")
    server.process.await_sleep()
    descriptors = [info.read_text() for info in (proc / "fdinfo").iterdir()]
    return Held(
        int((proc / "status").read_text().split("RssAnon:")[1].split()[0]) * 1024,
        len(descriptors),
        sum(info.count("inotify wd:") for info in descriptors),
        sum(path.stat().st_size for path in lab.tool.store.parent.rglob("*")),
    )


def one_wait(lab: Lab, server: Server, number: int) -> None:
    """Each has a key, a path and a pattern that no other has."""
    folder = lab.tool.project / str(number)
    folder.mkdir()
    log = folder / "log"
    line = {"kind": "file", "path": str(log), "regex": f"^done {number}$"}
    match lab.random.choice(["at once", "woken", "timed out"]):
        case "at once":
            log.write_text(f"done {number}\n")
            matched(ask(server, "wait_for", targets=[line]))
        case "woken":
            server.call("wait_for", targets=[line], wake_on=[signal(str(number))], timeout="60s")
            log.write_text(f"done {number}\n")
            matched(answer(server))
        case _:
            result = ask(server, "wait_for", targets=[line, signal(str(number))], timeout=ONE_LOOK)
            check(result["status"] == "timed_out", f"wanted a timeout, got {result}")
    log.unlink(missing_ok=True)
    folder.rmdir()


def soak(lab: Lab) -> str:
    waits, samples = lab.events, []
    with lab.serve() as server:
        for number in range(1, waits + 1):
            one_wait(lab, server, number)
            if number in (waits // 4, waits):
                samples.append(held(lab, server))
    early, late = samples
    figures = f"after {waits // 4:,} waits {early}; after {waits:,} waits {late}"
    check(late.memory < early.memory + 4 * MIB, f"memory grew: {figures}")
    check(late.descriptors <= early.descriptors + SPARE_DESCRIPTORS and not late.watches, f"a leak: {figures}")
    check(late.store < early.store * 1.5 + 2 * MIB, f"the store grew: {figures}")
    return figures
