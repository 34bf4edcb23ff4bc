"""Samples, their targets, and the table."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median

Unit = Callable[[float], str]
Samples = Sequence[float]

METHOD = (
    "Figures are medians, and p99 is the 99th percentile by nearest rank. Both rest on the number of samples in the "
    "table, so below 100 samples p99 is the slowest of them."
)


def p99(samples: Samples) -> float:
    return sorted(samples)[math.ceil(len(samples) * 99 / 100) - 1]


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def seconds(value: float) -> str:
    return f"{figure(value)} s" if value >= 1 else f"{figure(value * 1000)} ms"


def size(value: float) -> str:
    return f"{figure(value / 1e6)} MB" if value >= 1e6 else f"{value:,.0f} B"


@dataclass(frozen=True)
class Line:
    """One comparison of medians. It has at most one target."""

    measure: str
    unit: Unit
    ours: Samples
    peer: str = ""
    theirs: Samples = ()
    ahead: float | None = None
    """The peer's figure must be at least this many times ours."""
    within: float | None = None
    """Ours must be at most this many times the peer's."""
    under: float | None = None
    at_most: float | None = None
    at_least: float | None = None
    exactly: float | None = None
    tail_within: float | None = None
    """Our 99th percentile must be at most this many times our median."""

    def tail(self, samples: Samples) -> str:
        return self.unit(p99(samples)) if samples and self.unit is seconds else ""

    def ratio(self) -> str:
        if self.tail_within is not None:
            return f"p99 is {figure(p99(self.ours) / median(self.ours))}x the median"
        if not self.theirs:
            return ""
        ours, theirs = median(self.ours), median(self.theirs)
        if self.within is not None or ours > theirs:
            return f"{figure(ours / theirs)}x as much"
        return f"{figure(theirs / ours)}x better" if ours else "none used"

    def judge(self) -> tuple[str, bool | None]:
        """The target in words, and whether it is met."""
        ours = median(self.ours)
        if self.ahead is not None:
            return f"{self.ahead:g}x better", ours * self.ahead <= median(self.theirs)
        if self.within is not None:
            return f"at most {self.within:g}x", ours <= median(self.theirs) * self.within
        if self.under is not None:
            return f"under {self.unit(self.under)}", ours < self.under
        if self.at_most is not None:
            return f"at most {self.unit(self.at_most)}", ours <= self.at_most
        if self.at_least is not None:
            return f"at least {self.unit(self.at_least)}", ours >= self.at_least
        if self.exactly is not None:
            return self.unit(self.exactly), ours == self.exactly
        if self.tail_within is not None:
            return f"at most {self.tail_within:g}x", p99(self.ours) <= ours * self.tail_within
        return "", None

    def cells(self) -> list[str]:
        target, is_met = self.judge()
        theirs = f"{self.peer}: {self.unit(median(self.theirs))}" if self.theirs else ""
        verdict = {True: "met", False: "**missed**", None: ""}[is_met]
        ours = [str(len(self.ours)), self.unit(median(self.ours)), self.tail(self.ours)]
        return [self.measure.replace("|", "\\|"), *ours, theirs, self.tail(self.theirs), self.ratio(), target, verdict]

    def as_json(self) -> dict[str, object]:
        target, is_met = self.judge()
        figures = {"unit": self.unit.__name__, "waitfold": self.ours, "peer": self.peer, "theirs": self.theirs}
        return {"measure": self.measure, **figures, "ratio": self.ratio(), "target": target, "met": is_met}


@dataclass
class Measured:
    name: str
    method: str
    lines: list[Line] = field(default_factory=list)
    error: str | None = None


def markdown(about: Mapping[str, object], rows: Sequence[Measured]) -> str:
    table = [
        ["Row", "Measure", "Samples", "waitfold", "p99", "Against", "p99", "Ratio", "Target", "Result"],
        ["---"] * 10,
    ]
    for row in rows:
        table += [[row.name, *line.cells()] for line in row.lines]
        if row.error:
            table.append([row.name, " ".join(row.error.replace("|", "\\|").split()), *[""] * 7, "**failed**"])
    heading = "; ".join(f"{key}: {value}" for key, value in about.items())
    return "\n".join([METHOD, "", f"{heading}.", "", *(f"| {' | '.join(cells)} |" for cells in table)])


def as_json(about: Mapping[str, object], rows: Sequence[Measured]) -> dict[str, object]:
    return {**about, "rows": [vars(row) | {"lines": [line.as_json() for line in row.lines]} for row in rows]}
