"""Times waitfold and its peers side by side, and prints a Markdown table. Linux only.

Exits 1 if a row could not be measured or a program gave a wrong result. A missed target is only reported.
Stores and logs go under TMPDIR, which should be on a real disk with 4 GiB free for each unit of --scale.
"""

import argparse
import json
import os
import platform
import resource
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Collection
from pathlib import Path

from harness import report
from harness.bench import Bench, Row, Settings
from harness.peers import PINS, Peers
from topics import ROWS, TOPICS

ROOT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()


def names_in(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in known]:
            raise argparse.ArgumentTypeError(f"there is no {unknown[0]!r}; choose from {', '.join(known)}")
        return text.split(",")

    return parse


def arguments() -> argparse.Namespace:
    rows = "\n".join(
        f"{topic}:\n" + "\n".join(f"  {name:14} {method(ROWS[name])}" for name in names)
        for topic, names in TOPICS.items()
    )
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"{report.METHOD}\n\ntopics and their rows:\n{rows}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--bin", type=Path, metavar="PATH", help="the waitfold to measure [default: build a release]")
    parser.add_argument("--scale", type=float, default=1, metavar="N", help="multiply logs, stores and crowds by N")
    parser.add_argument("--topics", type=names_in(TOPICS), default=[], metavar="A,B", help="only these topics")
    parser.add_argument("--rows", type=names_in(ROWS), default=[], metavar="A,B", help="only these rows")
    parser.add_argument("--install", action="store_true", help="install the peers, and measure nothing")
    parser.add_argument("--quick", action="store_true", help="the same sizes, in few rounds")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save every sample here")
    parser.add_argument("--seed", type=int, default=1, help="of the inputs, the order and the phases [default: 1]")
    parser.add_argument(
        "--peers",
        type=Path,
        default=os.environ.get("WAITFOLD_BENCH_PEERS", TARGET / "bench-peers"),
        metavar="DIR",
        help="where peers are installed [default: $WAITFOLD_BENCH_PEERS, else target/bench-peers]",
    )
    parser.add_argument(
        "--polls",
        type=Path,
        default=ROOT / "crates/core/examples/replay_polls/polls.jsonl",
        metavar="FILE",
        help="the runs of polls to replay [default: those that the policy was tuned on]",
    )
    args = parser.parse_args()
    if not args.polls.is_file():
        parser.error(f"--polls: {args.polls} is not a file")
    if not 0 < args.scale < float("inf"):
        parser.error("--scale must be a number above 0")
    if args.bin and not (args.bin.is_file() and os.access(args.bin, os.X_OK)):
        parser.error(f"--bin: {args.bin} is not a program")
    if args.json and not args.json.parent.is_dir():
        parser.error(f"--json: {args.json.parent} is not a folder")
    if sys.platform != "linux":
        parser.error("the measurements read Linux's /proc")
    return args


def method(row: Row) -> str:
    return " ".join((row.__doc__ or "").split())


def build() -> Path:
    if subprocess.run(["cargo", "build", "--release", "--locked", "-p", "waitfold"], cwd=ROOT, check=False).returncode:
        sys.exit("the release build failed")
    return TARGET / "release" / "waitfold"


def circumstances(settings: Settings) -> dict[str, object]:
    disk = subprocess.check_output(["df", "--output=fstype", tempfile.gettempdir()], text=True).split()[-1]
    return {
        "program": subprocess.check_output([settings.binary, "--version"], env={}, text=True).strip(),
        "system": f"Linux {platform.release()} {platform.machine()}",
        "cores": len(os.sched_getaffinity(0)),
        "load at the start": round(os.getloadavg()[0], 2),
        "filesystem": disk,
        "seed": settings.seed,
        "scale": settings.scale,
        "rounds": "quick" if settings.is_quick else "full",
        "peers": ", ".join(f"{package} {version}" for package, version in PINS.items()),
    }


def measure(name: str, settings: Settings) -> report.Measured:
    measured, began = report.Measured(name, method(ROWS[name])), time.monotonic()
    try:
        with Bench.open(name, settings) as bench:
            for line in ROWS[name](bench):
                measured.lines.append(line)
    except Exception as error:  # One broken row must not lose the others' figures.
        traceback.print_exc()
        measured.error = f"{type(error).__name__}: {error}"
    print(f"{name}: {time.monotonic() - began:.1f} s", file=sys.stderr)
    return measured


def main() -> int:
    args = arguments()
    peers = Peers(args.peers.resolve())
    if args.install:
        peers.install()
        return 0
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    binary = (args.bin or build()).resolve()
    settings = Settings(binary, peers, args.seed, args.scale, args.quick, args.polls.resolve())
    about = circumstances(settings)
    chosen = [name for topic in args.topics for name in TOPICS[topic]] + args.rows
    rows = [measure(name, settings) for name in dict.fromkeys(chosen or ROWS)]
    print(report.markdown(about, rows))
    if args.json:
        args.json.write_text(json.dumps(report.as_json(about, rows), indent=1) + "\n")
    return int(any(row.error for row in rows))


if __name__ == "__main__":
    sys.exit(main())
