"""Codex and Claude Code in one room, each with a sandboxed shell."""

import json
import os
import signal
import time

from harness.claude import Claude
from harness.codex import Codex
from harness.lab import note, scenario, scenario_for, until
from harness.model import Tool

NEEDS = ["codex", "claude"]
SANDBOXED = {"sandbox": {"enabled": True, "failIfUnavailable": True}}


def start(lab, *setup_options):
    hosts = Codex(lab), Claude(lab, settings=SANDBOXED)
    for host in hosts:
        if setup_options:
            host.set_up(*setup_options)
        host.start()
    return hosts


def take_json(file):
    """Waits for a whole line in the file, and removes that."""
    until(f"{file.name} is written", lambda: file.exists() and file.read_text().endswith("\n"))
    result = json.loads(file.read_text())
    file.unlink()
    return result


def in_shell(host, words, actor=None):
    """The result of `waitfold room WORDS`. Only a sandbox lets it run, since only there the home is read-only."""
    command = f"touch ~/outside 2> /dev/null || waitfold room {words} > {host.name}.json"
    (actor or host.main).call(host.shell(command)).output()
    return take_json(host.lab.project / f"{host.name}.json")


def by_tool(host, action, actor=None, **arguments):
    return (actor or host.main).call(host.tool("room", action=action, **arguments))


def state(lab):
    return lab.waitfold("room", "state")


def begin_wait(host):
    call = by_tool(host, "wait")
    until(
        f"{host.name} is in the queue",
        lambda: any(m.get("waiting") and m["display_name"] == host.name for m in state(host.lab)["members"]),
    )
    return call


def has(result, **fields):
    assert {name: result.get(name) for name in fields} == fields, f"expected {fields} in {result}"


@scenario
def two_handovers_and_a_message(lab):
    codex, claude = start(lab)
    ids = {host: in_shell(host, "join")["agent_id"] for host in (codex, claude)}
    for host, member in ids.items():
        assert member.startswith(f"{host.name}:"), member
        has(by_tool(host, "whoami").result(), agent_id=member)

    has(in_shell(codex, "try"), status="your_turn", turn_id=1)
    wait = begin_wait(claude)
    in_shell(codex, "msg send claude 'How is the parser?'")
    heard = wait.result()
    has(heard, status="not_yet", wake_reason="event")
    assert [event["payload"]["body"] for event in heard["events"]] == ["How is the parser?"], heard

    wait = begin_wait(claude)
    has(in_shell(codex, "release --status written --next-action review"), reserved_for=ids[claude])
    has(wait.result(), status="your_turn", handoff={"status": "written", "next_action": "review"}, events=[])

    by_tool(claude, "send", to="codex", body="Nearly there.").result()
    assert in_shell(codex, "msg recv")["payload"]["body"] == "Nearly there."
    wait = begin_wait(codex)
    claude.main.say("I am done.")
    claude.main.hears("You still hold the turn")
    has(in_shell(claude, "release --status reviewed"), reserved_for=ids[codex])
    has(wait.result(), status="your_turn", turn_id=3, from_agent_id=ids[claude])
    codex.main.say("I am done too.")
    codex.main.hears("You still hold the turn")
    assert len(state(lab)["members"]) == 2


@scenario_for(codex=0, claude=1)
def a_killed_holder_is_offered_for_takeover(lab, index):
    """Both use only their shells, which can see no host's process."""
    hosts = start(lab)
    holder, other = hosts[index], hosts[1 - index]
    has(in_shell(holder, "try"), status="your_turn")
    until("a hook has vouched for the holder", lambda: "pid" in state(lab)["members"][0])
    answer = lab.project / "answer.json"
    waiting = other.main.call(other.shell(f"waitfold room wait > {answer}"))
    until("the other waits", lambda: any(member.get("waiting") for member in state(lab)["members"]))

    os.kill(state(lab)["members"][0]["pid"], signal.SIGKILL)
    killed_at = time.monotonic()
    has(take_json(answer), status="takeover_available", reason="owner_gone")
    note(f"the offer came {time.monotonic() - killed_at:.2f} s after the kill")
    waiting.output()
    has(in_shell(other, "take --reason gone"), status="your_turn", turn_id=2)


@scenario
def a_wait_that_claude_put_in_the_background_still_gets_its_turn(lab):
    claude = Claude(lab, env={"CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "1000"}).start(interactive=True)
    lab.waitfold("room", "try")
    assert "background" in begin_wait(claude).output()
    lab.waitfold("room", "release", "--status", "written")
    until("the wait has claimed", lambda: state(lab)["room"]["owner"])
    # Had the host not confirmed the call, this would be a third turn, with the handoff.
    has(by_tool(claude, "try").result(), status="your_turn", turn_id=2, handoff=None)


@scenario
def sibling_subagents_are_members_of_their_own(lab):
    claude = Claude(lab, settings=SANDBOXED).start()
    actors = [claude.main, claude.spawn("a"), claude.spawn("b")]
    ids = [in_shell(claude, "join", actor)["agent_id"] for actor in actors]
    assert len(set(ids)) == 3, ids
    assert [by_tool(claude, "whoami", actor).result()["agent_id"] for actor in actors] == ids


@scenario
def a_subagents_command_still_fits_the_users_allow_rule(lab):
    claude = Claude(lab, settings={"permissions": {"allow": ["Agent", "Bash(waitfold:*)", "mcp__waitfold"]}}).start()
    worker = claude.spawn("a")
    member = worker.call(claude.shell("waitfold room join")).result()["agent_id"]
    has(by_tool(claude, "whoami", worker).result(), agent_id=member)


@scenario
def the_guard_refuses_an_edit_out_of_turn(lab):
    codex, claude = start(lab, "--guard-edits")
    patch = "*** Begin Patch\\n*** Add File: codex.txt\\n+text\\n*** End Patch"
    edits = {
        codex: Tool("exec", f'text(await tools.apply_patch("{patch}"))'),
        claude: Tool("Write", {"file_path": str(lab.project / "claude.txt"), "content": "text"}),
    }
    lab.waitfold("room", "try")
    for host, edit in edits.items():
        by_tool(host, "join").result()
        assert "Another member holds the turn" in host.main.call(edit).output()
        assert not (lab.project / f"{host.name}.txt").exists()
        has(by_tool(host, "take", operator_requested=True).result(), status="your_turn")
        host.main.call(edit).output()
        assert (lab.project / f"{host.name}.txt").exists()
