"""The parts of the campaign. Each raises `Failure` at a broken promise, and otherwise returns its figures."""

from collections.abc import Callable

from . import clock, descriptors, kills, limits, soak, store, storm
from .lab import Lab

PARTS: dict[str, Callable[[Lab], str]] = {
    "full-disk": store.full_disk,
    "locked": store.locked,
    "replaced": store.replaced,
    "corrupt": store.corrupt,
    "descriptors": descriptors.few,
    "clock": clock.jumps,
    "limits": limits.each,
    "killed-apply": kills.apply,
    "killed-setup": kills.setup,
    "soak": soak.soak,
    "storm": storm.storm,
}
