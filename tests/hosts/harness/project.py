"""The repository, jobs, signals and room of a lab's project."""

import re
import subprocess

from .host import Host
from .lab import until
from .model import Actor


def git(lab, *args):
    author = ["-c", "user.name=U", "-c", "user.email=u@example.com"]
    subprocess.run(["git", *author, *args], cwd=lab.project, env=lab.env, check=True, capture_output=True)


def make_repository(lab):
    lab.write("project/README", "x\n")
    git(lab, "init", "-b", "main")
    git(lab, "add", ".")
    git(lab, "commit", "-m", "first")


def held_job(lab, name, gate, code):
    """A command whose job prints `gate`, lasts until `lab.release(gate)`, and then exits with this code."""
    return f"waitfold run --name {name} -- sh -c 'echo {gate}; {lab.held_command(gate)}; exit {code}'"


def live_jobs(lab):
    """Those under `waitfold run`. A host's own command, which is listed too, has its id for a name."""
    listed = lab.waitfold("jobs", "--all")["jobs"]
    return [job for job in listed if job["state"] == "running" and job["name"] != job["id"]]


def start_held_job(host, actor, name, gate, code):
    before = len(live_jobs(host.lab))
    actor.call(host.shell(held_job(host.lab, name, gate, code), background=True)).output()
    until("the job runs", lambda: len(live_jobs(host.lab)) > before)


def report_a_green_run(host):
    """Leaves a run of `tests` that passed, and that a wait has reported."""
    host.main.call(host.shell("waitfold run --name tests -- echo OLD RUN")).output()
    assert host.wait(jobs=["tests"]).result()["status"] == "matched"


def signal_target(key):
    return [{"kind": "signal", "key": key}]


def room_member(host: Host, actor: Actor) -> str:
    """Who the agent is in the project's room. Asserts that its shell and its MCP calls agree."""
    asks = [host.shell("waitfold room whoami"), host.tool("room", action="join")]
    in_shell, over_mcp = (re.search(rf"{host.name}:\w{{8}}", actor.call(ask).output())[0] for ask in asks)
    assert in_shell == over_mcp, f"{in_shell} in the shell, and {over_mcp} over MCP"
    return in_shell
