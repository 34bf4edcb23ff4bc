"""The other people's programs that scenarios run, pinned, and installed on first use."""

import fcntl
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

CACHE = Path(__file__).resolve().parents[3] / "target/hosts"


def npm(package, folder):
    # The native program comes in an optional dependency, so no install script is needed.
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
    subprocess.run(["npm", "install", "--prefix", folder, *options, package], check=True)


def pip(package, folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", "--disable-pip-version-check", package], check=True)


class Program(NamedTuple):
    package: str
    installer: Callable
    executable: str


PINNED = {
    "codex": Program("@openai/codex@0.177.4", npm, "node_modules/@openai/codex-linux-*/vendor/*/bin/codex"),
    "claude": Program("@anthropic-ai/claude-code@2.1.358", npm, "node_modules/@anthropic-ai/*-linux-*64/claude"),
    "mcp-python": Program("mcp==2.4.1", pip, "bin/python"),
}


def install(name):
    package, installer, executable = PINNED[name]
    folder = CACHE / package.split("/")[-1].replace("==", "@")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "installed").open("a") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        if not (folder / "installed").read_text():
            print(f"installing {package} in {folder}", flush=True)
            installer(package, folder)
            marker.write(package)
    return next(folder.glob(executable))
