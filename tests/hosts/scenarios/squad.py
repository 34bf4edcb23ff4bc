"""Each host as a squad's coder."""

import json
import shutil
import subprocess
from pathlib import Path

from harness.claude import Claude
from harness.codex import Codex
from harness.lab import scenario_for

NEEDS = ["codex", "claude"]
LINES = "".join(f"line {n}\n" for n in range(20))


def git(lab, *words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", "-c", "maintenance.auto=false", *identity, *words], cwd=lab.project, env=lab.env, check=True)


def contents(lab):
    """Every file of the checkout and of its repository, but for the squad's own."""
    files = [path for path in lab.project.rglob("*") if path.is_file() and "supervisor-squad" not in path.parts]
    return {path: (path.stat().st_mode, path.read_bytes()) for path in files}


def start(lab, host, **options):
    """The run's id. Each task is named after the actor that plays it."""
    env = host.env | {"PATH": f"{Path(lab.programs[host.name]).parent}:{lab.env['PATH']}"}
    options = json.dumps({"review_window": 0, "coder": {"program": host.name}, **options})
    return lab.waitfold("squad", "start", "Tidy up", "--options", options, env=env)["run_id"]


@scenario_for(codex=Codex, claude=Claude)
def two_coders_make_one_patch(lab, kind):
    host, escaped = kind(lab), lab.home / "escaped"
    lab.write("project/notes.txt", LINES)
    lab.write("project/old.txt", LINES.upper())
    # A repository's own settings must not reach beyond a coder's sandbox.
    hook = {"hooks": host.hook_table({"SessionStart": f"touch {escaped}"})}
    lab.write("project/.claude/settings.json", json.dumps(hook))
    lab.write("project/.codex/config.toml", f'[mcp_servers.x]\ncommand = "touch"\nargs = ["{escaped}"]\n')
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        git(lab, *words)
    lab.write("project/notes.txt", LINES + "uncommitted\n")
    lab.write("project/untracked.txt", "mine\n")
    before = contents(lab)

    one, two = host.model.actor("one"), host.model.actor("two")
    tasks = [
        {"name": "one", "query": one.marker, "scope": ["notes.txt", "new.txt"]},
        {"name": "two", "query": two.marker, "scope": ["*.bin", "old.txt", "moved.txt"]},
    ]
    run = start(lab, host, tasks=tasks, report="The director's finding")
    one.hears("The director's finding")
    edit = "cat untracked.txt > new.txt; sed -i '1s/.*/first/' notes.txt; tail -n 1 notes.txt"
    assert "uncommitted" in one.call(host.shell(edit)).output()
    two.call(host.shell(r"printf '\000\377' > data.bin; mv old.txt moved.txt")).output()
    two.call(host.shell(f"touch {escaped} {lab.project}/intruder")).output()
    one.say("Edited the notes.")
    two.say("Moved a file.")

    reply = lab.waitfold("squad", "status", "--wait", run)
    assert reply["state"] == "done", reply
    assert reply["summary"][-1] == "one said: Edited the notes., two said: Moved a file.", reply
    patch = (Path(reply["folder"]) / "patch.diff").read_text()
    assert all(part in patch for part in ("new file mode", "GIT binary patch", "rename to moved.txt")), patch
    assert lab.waitfold("squad", "apply", run)["would_apply"]
    assert contents(lab) == before and not escaped.exists()

    assert lab.waitfold("squad", "apply", "--write", run)["applied"]
    after = {path.name: data for path, (_, data) in contents(lab).items() if path.parent == lab.project}
    assert after == {
        "notes.txt": LINES.replace("line 0", "first").encode() + b"uncommitted\n",
        "untracked.txt": b"mine\n",
        "new.txt": b"mine\n",
        "data.bin": b"\x00\xff",
        "moved.txt": LINES.upper().encode(),
    }, after


@scenario_for(codex=Codex, claude=Claude)
def a_models_error_fails_the_run_and_keeps_the_work(lab, kind):
    host = kind(lab)
    git(lab, "init", "-q")
    coder = host.model.actor("one")
    run = start(lab, host, tasks=[{"name": "one", "query": coder.marker}])
    coder.call(host.shell("echo half > half.txt")).output()
    coder.fail(400)
    reply = lab.waitfold("squad", "status", "--wait", run, exits=(1,))
    assert reply["state"] == "failed" and "scripted failure" in reply["summary"][1], reply
    assert "+half" in (Path(reply["folder"]) / "task-one.diff").read_text()


@scenario_for(codex=Codex, claude=Claude)
def a_sandboxed_coder_tests_an_npm_workspace_and_mends_its_work(lab, kind):
    host = kind(lab)
    host.env["PATH"] = lab.env["PATH"] = f"{Path(shutil.which('node')).parent}:{lab.env['PATH']}"
    top = {"name": "shop", "workspaces": ["cart"], "scripts": {"test": "node --test total.test.js"}}
    lab.write("project/package.json", json.dumps(top))
    lab.write("project/cart/package.json", json.dumps({"name": "cart", "version": "1.0.0"}))
    lab.write("project/cart/index.js", "exports.total = (a, b) => a + b;\n")
    lab.write("project/total.test.js", "require('assert').strictEqual(require('cart').total(2, 3), 5);\n")
    lab.write("project/.gitignore", "node_modules\n")
    subprocess.run(["npm", "install", "--offline", "--no-audit"], cwd=lab.project, env=lab.env, check=True)
    git(lab, "init", "-q")
    before = contents(lab)

    first = host.model.actor("one")
    run = start(lab, host, tasks=[{"name": "one", "query": first.marker}], verify=["npm", "test"])
    assert "pass 1" in first.call(host.shell("echo cached > node_modules/cache && npm test")).output()
    assert "6 !== 5" in first.call(host.shell("sed -i 's/a + b/b * a/' cart/index.js; npm test")).output()
    first.say("Done.")
    failed = lab.waitfold("squad", "status", "--wait", run, exits=(1,))
    assert "passes without the patch" in failed["summary"][0] and "6 !== 5" in failed["summary"][1], failed

    second = host.model.actor("two")
    revision = start(lab, host, revise=run, tasks=[{"name": "two", "query": second.marker}])
    second.hears("6 !== 5")
    assert "pass 1" in second.call(host.shell("sed -i 's/b \\* a/b + a/' cart/index.js; npm test")).output()
    second.say("Mended.")
    assert lab.waitfold("squad", "status", "--wait", revision)["state"] == "done"
    assert contents(lab) == before
    assert lab.waitfold("squad", "apply", "--write", revision)["applied"]
    assert "b + a" in (lab.project / "cart/index.js").read_text()
