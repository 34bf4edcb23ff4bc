#!/usr/bin/env python3
"""Run waitfold in real hosts, against a scripted model. Linux only; see docs/hosts.md."""

import argparse
import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import programs
from harness.lab import SCENARIOS, Lab

HERE = Path(__file__).resolve().parent
# By the package that the scenario is in.
LONGEST_SECONDS = {"scenarios": 300, "measurements": 900}


def select(package, patterns):
    for file in sorted((HERE / package).glob("*.py")):
        importlib.import_module(f"{package}.{file.stem}")
    for pattern in patterns:
        if not any(pattern in name for name in SCENARIOS):
            sys.exit(f"no scenario has {pattern!r} in its name; see --list")
    return [name for name in SCENARIOS if not patterns or any(pattern in name for pattern in patterns)]


def build():
    command = ["cargo", "build", "--locked", "--package", "waitfold", "--message-format", "json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output(command, cwd=HERE).splitlines())
    return next(message["executable"] for message in messages if message.get("executable"))


def run_isolated(package, name, folder, paths):
    """Loopback is its only network. It has its own pids too, so nothing that it starts outlives it."""
    folder.mkdir()
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare = ["unshare", *as_root, "--net", "--pid", "--mount-proc", "--kill-child"]
    # The shell stays as process 1, to reap orphans.
    shell = ["sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"]
    inside = [sys.executable, "-B", HERE / "run.py", "--inside", json.dumps([package, name, str(folder), paths])]
    log, began = folder / "scenario.log", time.monotonic()
    with log.open("a") as output:
        try:
            subprocess.run(
                [*unshare, *shell, *inside],
                env={"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=LONGEST_SECONDS[package],
                check=True,
            )
        except subprocess.SubprocessError as error:
            print(f"FAIL {name} ({type(error).__name__})\n{log.read_text()[-5000:]}", flush=True)
            return False
    print(f"PASS {name} ({time.monotonic() - began:.1f} s)", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run the scenarios whose names hold one of these (default: all)")
    parser.add_argument("--bin", help="the waitfold to test (default: a debug build, made now)")
    for name, program in programs.PINNED.items():
        parser.add_argument(f"--{name}", metavar="PATH", help=f"use this, and do not install {program.package}")
    parser.add_argument("--jobs", type=int, default=3, help="scenarios at once (default: 3)")
    parser.add_argument("--keep", action="store_true", help="keep the homes and logs even if all pass")
    parser.add_argument("--list", action="store_true", help="print the names")
    parser.add_argument(
        "--measure", type=Path, metavar="FILE", help="run the benchmark's cases, and save their figures"
    )
    parser.add_argument("--inside", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inside:
        package, name, folder, paths = args.inside
        select(package, [name])
        figures = SCENARIOS[name].play(Lab(Path(folder), paths, SCENARIOS[name].home))
        if package == "measurements":
            Path(folder, "figures.json").write_text(json.dumps(figures))
        return
    package = "measurements" if args.measure else "scenarios"
    names = select(package, args.names)
    if args.list:
        return print("\n".join(names))

    needs = sorted({need for name in names for need in SCENARIOS[name].needs})
    paths = {need: os.path.abspath(vars(args)[need.replace("-", "_")] or programs.install(need)) for need in needs}
    binary, work = args.bin or build(), Path(tempfile.mkdtemp(prefix="wf-")).resolve()
    # A copy, so that a build during the run changes nothing. Folders are numbered to keep socket paths short.
    (work / "bin").mkdir()
    paths["waitfold"] = str(shutil.copy(binary, work / "bin/waitfold"))
    folders = {name: work / str(n) for n, name in enumerate(names)}
    with ThreadPoolExecutor(args.jobs) as pool:
        passed = list(pool.map(lambda name: run_isolated(package, name, folders[name], paths), names))
    if args.measure and all(passed):
        figures = {name: json.loads((folders[name] / "figures.json").read_text()) for name in names}
        args.measure.write_text(json.dumps(figures, indent=1))
    if args.keep or not all(passed):
        for n, name in enumerate(names):
            if args.keep or not passed[n]:
                print(f"{name}: see {folders[name]}")
    else:
        shutil.rmtree(work)
    print(f"{sum(passed)} passed, {passed.count(False)} failed")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
