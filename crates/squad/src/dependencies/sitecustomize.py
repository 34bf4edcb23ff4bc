"""Makes Python import the project from a squad's worktree, where an editable install would lead to the checkout.

Python loads this at its start, from PYTHONPATH, in whichever environment it runs. It must work in old versions too.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location

# The repository's worktrees, the innermost first.
CHECKOUTS = [folder for folder in os.environ.get("WAITFOLD_CHECKOUTS", "").split(os.pathsep) if folder]
WORKTREE = os.environ.get("WAITFOLD_WORKTREE", "")


def is_within(path: str, folder: str) -> bool:
    return os.path.normcase(path + os.sep).startswith(os.path.normcase(folder + os.sep))


def redirected(path: str) -> str:
    """An environment inside the checkout is left alone, unless the worktree has it too."""
    real = os.path.realpath(path)
    checkout = next((folder for folder in CHECKOUTS if is_within(real, folder)), None)
    if not checkout or is_within(real, WORKTREE):
        return path
    twin = WORKTREE + real[len(checkout) :]
    environments = [os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)]
    is_installed = any(is_within(real, prefix) and not is_within(checkout, prefix) for prefix in environments)
    return path if is_installed and not os.path.exists(twin) else twin


class Redirect:
    """Corrects the import hooks with which some editable installs name the checkout."""

    @classmethod
    def find_spec(cls, name: str, path: list[str] | None = None, target: None = None) -> ModuleSpec | None:
        finders = sys.meta_path[sys.meta_path.index(cls) + 1 :]  # type: ignore[arg-type]
        specs = (finder.find_spec(name, path, target) for finder in finders if hasattr(finder, "find_spec"))
        spec = next((spec for spec in specs if spec), None)
        if not spec or not spec.origin or not spec.has_location:
            return spec
        origin = redirected(spec.origin)
        if origin == spec.origin:
            return spec
        if not os.path.exists(origin):
            raise ModuleNotFoundError(f"{name} is in the checkout, but the worktree has no {origin}", name=name)
        return spec_from_file_location(name, origin)


def run_the_one_that_this_hides() -> None:
    own_folder = os.path.dirname(__file__)
    spec = PathFinder.find_spec("sitecustomize", [folder for folder in sys.path if folder != own_folder])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if CHECKOUTS and WORKTREE:
    sys.path[:] = [redirected(folder) for folder in sys.path]
    sys.meta_path.insert(0, Redirect)  # type: ignore[arg-type]
run_the_one_that_this_hides()
