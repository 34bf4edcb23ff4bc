"""`kill -9` at seeded system calls of `squad apply` and `setup`, and what the next command leaves of it."""

import os
import re
import shutil
import signal
import stat
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.process import PATIENCE, check

from .lab import Lab

Tree = dict[str, tuple[int, bytes]]
"""The type and mode, and the contents, of everything below a folder."""
Point = tuple[str, int]
"""A system call, and which use of it."""

CHANGING = re.compile(r"rename|unlink|rmdir|mkdir|symlink|f?chmod|fsync|write$")
OTHER = re.compile(r"open|flock|wait|poll|clone|vfork")
PATCH = """
sed -i s/old/new/ edited private src/*; mv secret/key moved; rm deleted; chmod +x tool; chmod -x script
rm to-folder; mkdir to-folder; echo in > to-folder/file; rm -r to-file; echo file > to-file
ln -sfn tool link; rm to-link; ln -s edited to-link; mkdir -p new/deep; echo new > new/deep/file
"""
CONFIGS = {
    ".claude.json": '{"mcpServers": {"other": {"command": "x", "env": {"KEY": "secret"}}}}\n',
    ".claude/settings.json": "{}\n",
    ".codex/config.toml": 'model = "x"\n',
    ".cursor/mcp.json": "{}\n",
    ".gemini/settings.json": "{}\n",
}


def tree(top: Path, *skipped: str) -> Tree:
    found: Tree = {}
    for path in top.iterdir():
        if path.name in skipped:
            continue
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            found[path.name] = (mode, b"")
            found |= {f"{path.name}/{name}": entry for name, entry in tree(path).items()}
        else:
            found[path.name] = (mode, os.fsencode(path.readlink()) if stat.S_ISLNK(mode) else path.read_bytes())
    return found


def same(found: Tree, wanted: Tree, when: str) -> None:
    wrong = sorted(name for name in found | wanted if found.get(name) != wanted.get(name))
    check(not wrong, f"{when}, these are wrong: {wrong}")


def old_or_new(found: Tree, old: Tree, new: Tree, when: str) -> None:
    """Even before the next command, each file is whole. One that changes places with a folder may be missing."""
    for name in old | new:
        is_swapped = name in old and name in new and stat.S_ISDIR(old[name][0]) != stat.S_ISDIR(new[name][0])
        is_whole = found.get(name) in (old.get(name), new.get(name)) or (is_swapped and name not in found)
        check(is_whole, f"{when}, {name} is neither old nor new")


def write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def git(folder: Path, *words: str) -> None:
    settings = ["-c", "user.name=Lab", "-c", "user.email=lab@example.invalid", "-c", "maintenance.auto=false"]
    subprocess.run(["git", *settings, *words], cwd=folder, env={"PATH": os.environ["PATH"]}, check=True)


def reap() -> None:
    """As the first process of its namespace, this one inherits every orphan."""
    with suppress(ChildProcessError):
        while True:
            os.wait()


class Trial:
    """One command, run again and again from the same home."""

    def __init__(self, lab: Lab, *words: str) -> None:
        self.lab = lab
        self.words = words
        self.home = lab.tool.project.parent
        self.folder = tempfile.TemporaryDirectory(prefix="waitfold-trial-")
        self.private = Path(self.folder.name)
        shutil.copytree(self.home, self.private / "home", symlinks=True)

    def reset(self) -> None:
        for path in self.home.iterdir():
            if path.is_file():
                path.unlink()
            else:
                shutil.rmtree(path)
        shutil.copytree(self.private / "home", self.home, symlinks=True, dirs_exist_ok=True)

    def trace(self, *options: str) -> int:
        """Runs it under strace, and then kills its children."""
        argv = ["strace", "-o", self.private / "trace", *options, *self.lab.argv(*self.words)]
        env = {"HOME": str(self.home), "PATH": "/usr/bin:/bin"}
        child = subprocess.Popen(argv, cwd=self.lab.tool.project, env=env, stdout=subprocess.DEVNULL, process_group=0)
        status = child.wait(PATIENCE)
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        reap()
        return status

    def points(self) -> list[Point]:
        """Runs it to its end. Gives all its calls that matter: most change a file, and the rest lie in between."""
        check(self.trace() == 0, f"{self.words} failed")
        uses: Counter[str] = Counter()
        changing: list[Point] = []
        other: list[Point] = []
        for line in (self.private / "trace").read_text().splitlines():
            call = line.partition("(")[0]
            uses[call] += 1
            if CHANGING.match(call):
                changing.append((call, uses[call]))
            elif OTHER.match(call):
                other.append((call, uses[call]))
        self.lab.random.shuffle(changing)
        self.lab.random.shuffle(other)
        mixed: list[Point] = []
        while changing or other:
            mixed += changing[:3] + other[:1]
            del changing[:3], other[:1]
        return mixed

    def kills(self, points: list[Point], count: int) -> Iterator[str]:
        """Kills it at `count` of the points. Some calls, such as `poll`, are not made as often in each run."""
        for call, use in points:
            self.reset()
            if self.trace(f"--trace={call}", f"--inject={call}:signal=KILL:when={use}") == -signal.SIGKILL:
                yield f"after a kill of {' '.join(self.words)} at {call} {use}"
                count -= 1
                if count == 0:
                    return
        check(False, f"{self.words} has {count} points too few")


def finished_squad(lab: Lab) -> str:
    project = lab.tool.project
    plain = ["edited", "deleted", "tool", "to-folder", "to-file/deep/file", "to-link"]
    for name in plain + [f"src/{number}" for number in range(8)]:
        write(project / name, f"old {name}\n" + "line\n" * 9)
    write(project / "private", "old private\n", 0o600)
    write(project / "script", "old script\n", 0o750)
    write(project / "secret/key", "key\n", 0o640)
    (project / "secret").chmod(0o700)
    (project / "link").symlink_to("edited")
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        git(project, *words)
    write(project.parent / ".config/waitfold/config.toml", f"squad.coder.command = ['sh', '-ec', '''{PATCH}''']\n")
    run = lab.run("squad", "start", "--wait", "--review-window=0", "Change everything")
    check(run.get("state") == "done", f"the run gave {run}")
    reap()
    with (project / "edited").open("a") as file:
        file.write("uncommitted\n")
    return str(run["run_id"])


def apply(lab: Lab) -> str:
    def checkout() -> Tree:
        return tree(lab.tool.project, ".git", ".codex")

    run = finished_squad(lab)
    trial = Trial(lab, "squad", "apply", run, "--write")
    old = checkout()
    points = trial.points()
    new = checkout()
    count = lab.size(200, 12)
    partial = 0
    for when in trial.kills(points, count):
        old_or_new(checkout(), old, new, when)
        partial += checkout() not in (old, new)
        words = lab.random.choice([["status", run], ["list"], ["apply", run]])
        reply = lab.run("squad", *words)
        check(reply.get("status") != "error", f"{when}, {words[0]} gave {reply}")
        found = checkout()
        is_applied = lab.run("squad", "list")["runs"][0]["applied"]
        same(found, new if is_applied else old, f"{when} and {words[0]}")
        left = [path.name for path in (trial.home / ".local/share/waitfold/squads").iterdir()]
        check(left == [run], f"{when}, the work folders are {left}")
        lab.run(*trial.words)
        same(checkout(), new, f"{when} and a second apply")
    return f"{count} kills, {partial} of them with the checkout partly changed"


def setup(lab: Lab) -> str:
    home = lab.tool.project.parent

    def files() -> Tree:
        found = tree(home, "state")
        return {name: entry for name, entry in found.items() if not stat.S_ISDIR(entry[0])}

    def backups_and_drafts() -> list[str]:
        return [name for name in files() if ".waitfold-" in name]

    for name, text in CONFIGS.items():
        write(home / name, text, lab.random.choice([0o600, 0o640, 0o644]))
    git(home, "init", "-q")
    original = files()
    counts = {("setup",): lab.size(120, 8), ("setup", "--remove"): lab.size(80, 4)}
    partial = 0
    for words, count in counts.items():
        trial = Trial(lab, *words)
        old = files()
        points = trial.points()
        new = files()
        for when in trial.kills(points, count):
            old_or_new(files(), old, new, when)
            partial += files() not in (old, new)
            if lab.random.random() < 0.5:
                lab.run(*words)
                same({name: entry for name, entry in files().items() if name in new}, new, f"{when} and a rerun")
                # An empty folder that the killed run made is taken for the user's, and gets an empty marker.
                strays = [name for name in files().keys() - new.keys() if not name.endswith("/.waitfold-keep")]
                check(not strays, f"{when}, a second run left {strays}")
            lab.run("setup", "--remove")
            check(not backups_and_drafts(), f"{when} and a removal, there are {backups_and_drafts()}")
            same({name: entry for name, entry in files().items() if name in original}, original, when)
        trial.reset()
        lab.run(*words)
    return f"{sum(counts.values())} kills, {partial} of them with the files partly changed"
