"""What a row is given: a temporary folder, seeded randomness, the programs, and the way to take turns."""

import gc
import math
import os
import random
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from .peers import Peers
from .process import now
from .report import Line
from .tool import Tool, await_upkeep

T = TypeVar("T")

FEWEST_ROUNDS = 3


@dataclass(frozen=True)
class Settings:
    binary: Path
    peers: Peers
    seed: int
    scale: float
    is_quick: bool
    polls: Path


@dataclass(frozen=True)
class Bench:
    settings: Settings
    folder: Path
    random: random.Random

    @staticmethod
    @contextmanager
    def open(row: str, settings: Settings) -> Iterator["Bench"]:
        origin = Path.cwd()
        with tempfile.TemporaryDirectory(prefix="waitfold-bench-") as folder:
            # A collection in the middle of a sample would be charged to the program.
            gc.disable()
            try:
                yield Bench(settings, Path(folder).resolve(), random.Random(f"{settings.seed} {row}"))
            finally:
                gc.enable()
                os.chdir(origin)
                await_upkeep(settings.binary)

    def project(self) -> Path:
        """An empty project in a new home."""
        project = Path(tempfile.mkdtemp(dir=self.folder), "app")
        project.mkdir()
        return project

    def waitfold(self) -> Tool:
        return Tool("waitfold", self.settings.binary, self.project())

    def superwait(self) -> Tool:
        return Tool("superwait", self.settings.peers.superwait(), self.project())

    def pair(self) -> dict[str, Tool]:
        return {"waitfold": self.waitfold(), "superwait": self.superwait()}

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.settings.scale))

    def rounds(self, full: int, quick: int) -> int:
        return quick if self.settings.is_quick else full

    def name(self, stem: str) -> str:
        return f"{stem}-{self.random.getrandbits(48):012x}"

    def interleave(
        self,
        contenders: Mapping[str, T],
        sample: Callable[[T], float],
        rounds: int,
        warm_up: bool = True,
        budget: float = math.inf,
    ) -> dict[str, list[float]]:
        """Each round samples every contender once, in a new order. The warm-up is one more round, not counted.
        After `budget` seconds no round begins, once three have been counted."""
        samples: dict[str, list[float]] = {name: [] for name in contenders}
        deadline = now() + budget
        for done in range(rounds + warm_up):
            if done >= FEWEST_ROUNDS + warm_up and now() > deadline:
                break
            for name in self.random.sample(list(contenders), len(contenders)):
                samples[name].append(sample(contenders[name]))
        return {name: values[warm_up:] for name, values in samples.items()}

    def phases(self, period: float, rounds: int) -> Iterator[float]:
        """Random delays, one from each equal part of a poller's period, so that few rounds still cover it evenly."""
        for part in self.random.sample(range(rounds), rounds):
            yield (part + self.random.random()) / rounds * period


Row = Callable[[Bench], Iterator[Line]]
