"""The programs that waitfold is measured against, pinned, and installed when a row first needs one."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .process import Argv, Failure

PINS = {"superwait": "0.3.2", "tarry": "0.1.5", "coding-tools": "0.13.0", "wait-on": "9.5.1"}


def system(name: str) -> Path:
    found = shutil.which(name)
    if not found:
        raise Failure(f"{name} is not on PATH: install it with the system's package manager")
    return Path(found).absolute()


@dataclass(frozen=True)
class Peers:
    folder: Path

    def _installed(self, package: str, program: str, steps: Callable[[Path, str], list[Argv]]) -> Path:
        root = self.folder / f"{package}-{PINS[package]}"
        if not (root / program).exists():
            print(f"installing {root.name}", file=sys.stderr)
            root.mkdir(parents=True, exist_ok=True)
            for step in steps(root, PINS[package]):
                subprocess.run(step, cwd=root, stdout=sys.stderr, check=True)
        return root / program

    def install(self) -> None:
        self.superwait()
        for command in (self.tarry, self.ct_await, self.wait_on):
            command(Path())

    def superwait(self) -> Path:
        return self._installed(
            "superwait",
            "bin/superwait",
            lambda root, pin: [
                [sys.executable, "-m", "venv", root],
                [root / "bin/pip", "install", f"superwait=={pin}"],
            ],
        )

    def _crate(self, crate: str, program: str) -> Path:
        return self._installed(
            crate,
            f"bin/{program}",
            lambda root, pin: [["cargo", "install", "--locked", "--root", root, "--bin", program, f"{crate}@{pin}"]],
        )

    def tarry(self, file: Path) -> Argv:
        return [self._crate("tarry", "tarry"), "file", file]

    def ct_await(self, file: Path) -> Argv:
        """It has no file condition, so it repeats `ls`."""
        return [self._crate("coding-tools", "ct-await"), "--timeout", "600", "--", system("ls"), file]

    def wait_on(self, file: Path) -> Argv:
        script = self._installed(
            "wait-on",
            "node_modules/.bin/wait-on",
            lambda root, pin: [["npm", "install", "--ignore-scripts", "--prefix", root, f"wait-on@{pin}"]],
        )
        return [system("node"), script, file]
