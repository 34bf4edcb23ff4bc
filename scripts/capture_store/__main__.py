"""Has a released waitfold write a store with every kind of record, on SQLite and on NATS, for the tests to open.

    python3 scripts/capture_store BINARY crates/waitfold/tests/released/format-N

It needs Linux, git, gh, ip, tar, unshare and nats-server.
"""

import argparse
import fcntl
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import records
import stored_waits
from machine import HOME, ROOT, SCRATCH, Machine
from nats import ADDRESS, Server

ENTER = Path(__file__).resolve().parents[2] / "crates/waitfold/tests/released/enter"


def write_records(machine: Machine) -> None:
    records.checkout(machine)
    records.signals(machine)
    records.agents(machine)
    records.jobs(machine)
    records.room(machine)
    records.squad(machine)
    stored_waits.write(machine)


def note_counts(machine: Machine) -> None:
    subjects = ["agent", "job", "room", "roomnote", "session", "signal", "squad", "wait"]
    machine.notes["events"] = {subject: machine.count_events(subject) for subject in subjects}


def on_sqlite(machine: Machine) -> None:
    write_records(machine)
    late = records.start_late_job(machine)
    stored_waits.abandon(machine)
    note_counts(machine)
    with closing(sqlite3.connect(HOME / ".local/state/waitfold/events.sqlite3")) as store:
        store.execute("BEGIN IMMEDIATE")
        records.during_outage(machine, late)


def on_nats(machine: Machine) -> None:
    server = Server()
    machine.env["WAITFOLD_DB"] = ADDRESS
    write_records(machine)
    late = records.start_late_job(machine)
    stored_waits.abandon(machine)
    note_counts(machine)
    (ROOT / "streams.jsonl").write_text("".join(json.dumps(line) + "\n" for line in server.dump()))
    server.stop()
    [locks] = HOME.glob(".local/state/waitfold-nats/*/locks")
    # While this lock is held, no process is left behind to deliver what is kept.
    with (locks / "deliver").open("w") as duty:
        fcntl.flock(duty, fcntl.LOCK_EX)
        records.during_outage(machine, late)
        machine.job("offline", "echo never registered; exit 4")


def capture(binary: Path, backend: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    machine = Machine(binary)
    if backend == "nats":
        on_nats(machine)
    else:
        on_sqlite(machine)
    machine.notes["written_at"] = datetime.now(UTC).isoformat()
    (folder / "notes.json").write_text(json.dumps(machine.notes, indent=2) + "\n")
    files = [path.name for path in sorted(ROOT.iterdir()) if path != SCRATCH]
    subprocess.run(["tar", "-czf", folder / "files.tar.gz", "--sort=name", "-C", ROOT, *files], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path, help="the released waitfold")
    parser.add_argument("folder", type=Path, help="where the stores go")
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not (args.binary.is_file() and os.access(args.binary, os.X_OK)):
        parser.error(f"{args.binary} is not a program")
    if args.inside:
        capture(args.binary.resolve(), args.inside, args.folder.resolve() / args.inside)
        return
    for backend in ("sqlite", "nats"):
        script = [
            sys.executable,
            "-B",
            str(Path(__file__).parent),
            str(args.binary),
            str(args.folder),
            f"--inside={backend}",
        ]
        subprocess.run([ENTER, "first-boot", *script], check=True)


if __name__ == "__main__":
    main()
