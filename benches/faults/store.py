"""The store goes wrong under a server that has it open. Other tests cover one that is wrong from the start."""

import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress

from harness.process import check
from harness.tool import matched

from .lab import ONE_LOOK, Lab, agent, answer, ask, refused, signal, start, stop

FULL = ("disk is full", "No space left")


def full_disk(lab: Lab) -> str:
    folder = lab.tool.store.parent
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder], check=True)
    ballast, sent, stopped, refusals = folder / "ballast", list[str](), list[str](), 0
    for turn in range(lab.size(40, 4)):
        with lab.serve() as waiter, lab.serve() as writer:
            with suppress(OSError):
                ballast.write_bytes(bytes(4 << 20))
            # The first turn has no store yet, and no room for one.
            with ballast.open("r+b") as file:
                file.truncate(max(0, ballast.stat().st_size - 4096 * lab.random.randrange(1 + min(turn * 8, 40))))
            while "seq" in (result := ask(writer, "signal", key=f"k{len(sent)}", data={"text": "x" * 2000})):
                sent.append(f"k{len(sent)}")
            refused(result, *FULL)
            if "seq" not in (result := lab.run("signal", "command", "--data", f'{{"text": "{"x" * 60_000}"}}')):
                refused(result, *FULL)
                refusals += 1
            if warning := lab.hook(stop(f"w{turn}")):
                check(any(cause in warning for cause in FULL), f"the hook said {warning}")
            else:
                stopped.append(f"w{turn}")
            if sent:
                matched(lab.wait(signal(sent[-1])))
            job = lab.spawn("run", "--", "/bin/sh", "-c", "/usr/bin/seq 50000; exit 7")
            output, errors = job.communicate()
            check(job.returncode == 7 and output.endswith(b"\n50000\n"), f"a job exited {job.returncode}: {errors!r}")
            waiter.block_on({"targets": [signal(f"room{turn}")]})
            ballast.unlink()
            check("seq" in ask(writer, "signal", key=f"room{turn}"), "the server did not recover")
            waiter.ready()
            shutil.rmtree(f"{lab.tool.store}.d/jobs", ignore_errors=True)
    matched(lab.wait(*map(signal, sent), *map(agent, stopped)), len(sent) + len(stopped))
    lab.check_store()
    return f"{len(sent)} signals and {len(stopped)} stops acknowledged and kept; {refusals} commands refused"


def locked(lab: Lab) -> str:
    """Another program holds the write lock, or every lock."""
    lab.tool.signal("early")
    for mode in ("NORMAL", "EXCLUSIVE"):
        lab.hook(start(mode))
        with lab.serve() as server:
            with closing(sqlite3.connect(lab.tool.store, isolation_level=None)) as holder:
                holder.executescript(f"PRAGMA locking_mode = {mode}; BEGIN EXCLUSIVE")
                check(not lab.hook(stop(mode)), "the hook did not spool")
                if not lab.is_quick:
                    refused(lab.run("signal", "never"), "locked")
                server.call("wait_for", targets=[signal("early"), agent(mode)])
                writer = lab.spawn("signal", mode)
                matched(lab.wait({"kind": "file", "path": "."}))
                lab.wait(signal("early"), timeout="1s")
            server.ready(2)
            check(b"seq" in writer.communicate()[0], "a writer gave up early")
    check(lab.wait(signal("never"), timeout=ONE_LOOK)["status"] == "timed_out", "a refused signal was stored")
    return "waits and writers outlast the lock, and hooks spool"


def replaced(lab: Lab) -> str:
    """It is deleted, or a newer release migrates it."""
    rounds = lab.size(50, 1)
    with lab.serve() as waiter, lab.serve() as writer:
        for key in map(str, range(rounds)):
            for _ in range(lab.random.randrange(1, 8)):
                ask(writer, "signal", key="other")
            waiter.block_on({"targets": [signal(key)]})
            lab.tool.store.parent.rename(lab.tool.project / f"deleted{key}")
            check("seq" in ask(writer, "signal", key=key), "the server made no new store")
            waiter.ready()
            matched(lab.wait(signal(key)))
        waiter.block_on({"targets": [signal("late")]})
        lab.sql("PRAGMA user_version = 999")
        refused(ask(writer, "signal", key="late"), "newer waitfold")
        refused(answer(waiter), "newer waitfold")
    return f"{rounds} deletions followed; a newer format refused"


def corrupt(lab: Lab) -> str:
    """A page is overwritten, or the file is cut short."""
    keys, page, rounds, errors = [f"k{n}" for n in range(200)], 4096, lab.size(300, 5), 0
    with lab.serve() as server:
        for key in keys:
            ask(server, "signal", key=key, data={"key": key})
    lab.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    whole = lab.tool.store.read_bytes()
    for _ in range(rounds):
        shutil.rmtree(lab.tool.store.parent)
        lab.tool.store.parent.mkdir()
        at = page * lab.random.randrange(len(whole) // page)
        rest = [filler + whole[at + page :] for filler in (bytes(page), lab.random.randbytes(page))]
        lab.tool.store.write_bytes(whole[:at] + lab.random.choice([*rest, whole[at : at + page // 2]]))
        result = lab.wait(*map(signal, keys), timeout=ONE_LOOK)
        check(all(card["result"] == {"key": card["key"]} for card in result.get("ready", [])), f"wrong data: {result}")
        if result["status"] != "matched":
            refused(result, "move it away")
            errors += 1
        if "seq" not in (result := lab.run("signal", "new")):
            refused(result, "move it away")
        check(not lab.hook(stop("w")), "the hook lost its event")
    return f"{rounds} damaged stores: {errors} named as such, the rest read correctly"
