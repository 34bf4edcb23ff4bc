"""Signals, agents, jobs, a room, a squad's run, and what is kept aside while the store is away."""

import json

from machine import HOME, PROJECT, Machine, Process, script
from stored_waits import continuation


def checkout(machine: Machine) -> None:
    (PROJECT / "greeting.txt").write_text("hello\n")
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "maintenance.auto=false"]
    machine.program(*git, "init", "--template=", "--initial-branch=main")
    machine.program(*git, "remote", "add", "origin", "git@github.com:o/app.git")
    machine.program(*git, "add", ".")
    machine.program(*git, "commit", "-m", "First")
    machine.notes["commit"] = machine.program(*git, "rev-parse", "HEAD").strip()


def signals(machine: Machine) -> None:
    machine.run("signal", "built")
    machine.run("signal", "review", "--state", "blocked", "--data", '{"why": "no key"}')
    machine.run("signal", "café v1.2 *", "--data", '{"tests": 42}')


def agents(machine: Machine) -> None:
    def subagent(host: str, session: str, name: str, report: str | None = None) -> None:
        machine.hook(host, session, "SubagentStart", agent_id=name, agent_type="worker")
        if report:
            machine.hook(
                host, session, "SubagentStop", agent_id=name, agent_type="worker", last_assistant_message=report
            )

    subagent("codex", "one", "writer", "Wrote the parser")
    subagent("codex", "one", "runner")
    subagent("codex", "one", "asker")
    machine.hook("codex", "one", "PermissionRequest", agent_id="asker")
    subagent("codex", "one", "spooled")
    # On NATS, a report of this length is stored in parts.
    subagent("codex", "long", "talker", "word " * 200_000)

    subagent("claude", "two", "a1", "Reviewed it")
    response = {"agentId": "a1", "status": "completed"}
    machine.hook(
        "claude", "two", "PostToolUse", tool_name="Agent", tool_input={"name": "critic"}, tool_response=response
    )
    subagent("claude", "two", "crasher")
    machine.hook("claude", "two", "StopFailure", agent_id="crasher", last_assistant_message="API error")
    machine.hook("claude", "two", "UserPromptSubmit", prompt="Go on")
    subagent("claude", "ended", "orphan")
    machine.hook("claude", "ended", "SessionEnd")

    # A host is known by its program's name. This one takes an agent along to a new session, and then exits.
    host = script("claude", 'binary=$1; shift; for payload; do echo "$payload" | "$binary" hook claude; done')
    payloads = [
        {"hook_event_name": "SubagentStart", "session_id": "before", "agent_id": "mover", "agent_type": "worker"},
        {"hook_event_name": "SessionEnd", "session_id": "before", "reason": "clear"},
        {"hook_event_name": "SessionStart", "session_id": "after", "source": "clear"},
    ]
    machine.program(str(host), machine.binary, *map(json.dumps, payloads))

    machine.hook("cursor", "three", "subagentStart", subagent_id="quitter", task="Search")
    machine.hook("cursor", "three", "subagentStop", task="Search", status="aborted", summary="Gave up", duration_ms=5)
    machine.hook("opencode", "four", "start", agent_id="rester", run_id="1")
    machine.hook("opencode", "four", "idle", agent_id="rester")
    machine.hook("dsh", "five", "start", agent_id="child", run_id="1", parent_id="lead")
    machine.hook("dsh", "five", "end", agent_id="child", run_id="1", outcome="stopped", report="Found it")


def jobs(machine: Machine) -> None:
    machine.job("build", "echo step 1; echo step 2; echo built")
    machine.job("test", "echo 1 test failed >&2; exit 3")
    server = machine.start_job("server", "echo listening; read line")
    machine.program(machine.binary, "kill", "server")
    server.wait()
    vanished = machine.start_job("vanished", "echo working; read line")
    vanished.kill()
    vanished.wait()


def room(machine: Machine) -> None:
    def act(member: str, *args: str) -> None:
        machine.program(machine.binary, "room", "--agent", member, *args)

    for member in ("ann", "bob", "cat", "dan"):
        act(member, "join")
    act("ann", "try")
    act("ann", "notes", "add", "The cache test is flaky")
    act("ann", "msg", "send", "bob", "Read already")
    act("bob", "msg", "recv")
    act("ann", "msg", "send", "bob", "Still unread")
    act("ann", "msg", "send", "dan", "First for dan")
    act("ann", "assign", "bob", "--status", "Parser done", "--next-action", "Review it")
    act("bob", "try")
    act("cat", "wait", "--timeout", "2s")
    assert machine.run("room", "--agent", "ann", "state")["room"]["queue"] == ["cat"]

    # In a second room, a handoff is yet to be claimed.
    (PROJECT / "docs").mkdir()
    act("eve", "join", "docs", "--force-new")
    act("eve", "--path", "docs", "try")
    act("eve", "--path", "docs", "release", "--status", "Draft written", "--next-action", "Proofread it")


def squad(machine: Machine) -> None:
    config = HOME / ".config/waitfold/config.toml"
    config.parent.mkdir(parents=True)
    coder = "cat >/dev/null; echo world >>greeting.txt; echo new >added.txt; echo I greeted the world"
    config.write_text(f"[squad]\nreview_window = 0\ncoder.command = ['sh', '-ec', '{coder}']\n")
    machine.notes["squad"] = machine.run("squad", "start", "--wait", "Greet the world")["run_id"]


def start_late_job(machine: Machine) -> Process:
    job = machine.start_job("late", "echo begun; read line; echo ended late; exit 5")
    continuation(machine, "stall", wake_on=[{"kind": "job", "name": "late", "stall": 0.2}])
    return job


def during_outage(machine: Machine, late_job: Process) -> None:
    late_job.communicate()
    machine.hook("codex", "one", "SubagentStop", agent_id="spooled", last_assistant_message="Came by the spool")
