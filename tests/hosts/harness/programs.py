"""The other people's programs that scenarios run, pinned, and installed on first use."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

CACHE = Path(__file__).resolve().parents[3] / "target/hosts"
# The lockfile of dsh, opencode and Gemini CLI, and the plugins that a user of theirs might have.
OTHERS_FOLDER = Path(__file__).resolve().parents[1] / "others"
LOCKFILE = OTHERS_FOLDER / "package-lock.json"
# Named for the lockfile, so that a change to it is installed afresh.
OTHERS = f"others@{hashlib.sha256(LOCKFILE.read_bytes()).hexdigest()[:12]}"
LEAST_NODE = 24
# Native programs come in optional dependencies, so no install script is needed.
NPM_OPTIONS = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]


def npm(package, folder):
    subprocess.run(["npm", "install", "--prefix", folder, *NPM_OPTIONS, package], check=True)


def npm_locked(_: str, folder: Path) -> None:
    for file in (LOCKFILE, LOCKFILE.with_name("package.json")):
        shutil.copy(file, folder)
    # npm does not finish resolving dsh's peers, so package.json lists them.
    subprocess.run(["npm", "ci", "--legacy-peer-deps", *NPM_OPTIONS], cwd=folder, check=True)


def conda(package: str, folder: Path) -> None:
    if not shutil.which("micromamba"):
        sys.exit(
            f"The scenarios of dsh and Gemini CLI need Node {LEAST_NODE} or later. "
            "Put it on PATH, name it with --node, or install micromamba, which will fetch it."
        )
    channel = ["--override-channels", "--channel", "conda-forge"]
    subprocess.run(
        ["micromamba", "create", "--quiet", "--yes", "--prefix", folder / "env", *channel, package], check=True
    )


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
    "node": Program("nodejs==24.16.0", conda, "env/bin/node"),
    "dsh": Program(OTHERS, npm_locked, "node_modules/.bin/dsh"),
    "opencode": Program(OTHERS, npm_locked, "node_modules/opencode-linux-*64/bin/opencode"),
    "gemini": Program(OTHERS, npm_locked, "node_modules/.bin/gemini"),
}


def node_on_path() -> str | None:
    """The program itself, if it is new enough. A version manager's shim would not work in an empty environment."""
    if not shutil.which("node"):
        return None
    script = f"parseInt(process.versions.node) >= {LEAST_NODE} ? process.execPath : ''"
    return subprocess.run(["node", "--print", script], stdout=subprocess.PIPE, text=True).stdout.strip() or None


def install(name):
    if name == "node" and (node := node_on_path()):
        return node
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
