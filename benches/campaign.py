"""Puts a waitfold binary through crashes, faults and its limits, and checks every answer. Linux only.

Each part runs in user, mount and pid namespaces of its own, so nothing that it mounts or starts outlives it.
Stores go under TMPDIR. Exits 1 if a promise of docs/reliability.md is broken.
"""

import argparse
import os
import resource
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from random import Random

from faults import PARTS
from faults.lab import Lab
from harness.process import check, now
from harness.tool import Tool

EVENTS, QUICK_EVENTS = 100_000, 400
NAMESPACES = ["unshare", "--map-root-user", "--mount", "--pid", "--mount-proc", "--kill-child"]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path, help="the waitfold to test")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"only these of: {', '.join(PARTS)}")
    parser.add_argument("--quick", action="store_true", help="small sizes, as in CI")
    parser.add_argument("--events", type=int, metavar="N", help="the signals of the storm, and the waits of the soak")
    parser.add_argument("--seed", type=int, default=1, help="of every random choice [default: 1]")
    parser.add_argument("--minutes", type=int, default=60, metavar="N", help="the limit for each part [default: 60]")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.parts if name not in PARTS]:
        parser.error(f"no part is called {unknown[0]!r}; choose from {', '.join(PARTS)}")
    if not (args.binary.is_file() and os.access(args.binary, os.X_OK)):
        parser.error(f"{args.binary} is not a program")
    if args.events is None:
        args.events = QUICK_EVENTS if args.quick else EVENTS
    if args.minutes < 1 or args.events < QUICK_EVENTS:
        parser.error(f"--minutes must be at least 1, and --events at least {QUICK_EVENTS}")
    return args


def run_part(name: str, args: argparse.Namespace) -> None:
    """As the first process of its pid namespace, whose exit ends all the others."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    signal.signal(signal.SIGALRM, lambda *_: check(False, f"{name} ran out of time"))
    signal.alarm(args.minutes * 60)
    began = now()
    tool = Tool("waitfold", args.binary.resolve(), args.inside / "project")
    tool.project.mkdir()
    figures = PARTS[name](Lab(tool, Random(f"{args.seed} {name}"), args.quick, args.events))
    print(f"ok     {name} ({now() - began:.1f} s): {figures}", flush=True)


def passes(name: str, args: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory(prefix="waitfold-faults-") as home:
        words = [f"--{option}={getattr(args, option)}" for option in ("events", "seed", "minutes")]
        words += [args.binary, name, f"--inside={home}", *["--quick"] * args.quick]
        status = subprocess.call([*NAMESPACES, sys.executable, "-B", __file__, *words])
    if status:
        print(f"FAILED {name} with seed {args.seed}", flush=True)
    return status == 0


def main() -> int:
    args = arguments()
    if args.inside:
        try:
            run_part(args.parts[0], args)
        except Exception:
            traceback.print_exc()
            # An orderly exit would wait for threads that are still blocked.
            os._exit(1)
        return 0
    passed = [passes(name, args) for name in args.parts or PARTS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
