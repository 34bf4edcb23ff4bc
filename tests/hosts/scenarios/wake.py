"""A wait with `wake: true` lets the agent end its turn, and brings it back once."""

import json
import os
import re
import signal
import subprocess
import time

from harness.claude import Claude
from harness.codex import Codex
from harness.lab import MARK, expect, running, scenario, scenario_for, until
from harness.model import QUIET_SECONDS

NEEDS = ["codex", "claude"]
DATA = "what-the-signal-carried"


def wait_tool(host, key="go"):
    return host.wait_tool(targets=[{"kind": "signal", "key": key}], wake=True)


def send(lab, key="go"):
    lab.waitfold("signal", key, "--data", json.dumps({"text": DATA}))


def rests(host, last_words):
    """Ends the turn, and asserts that no request follows."""
    host.main.say(last_words)
    asked = len(host.main.requests)
    time.sleep(QUIET_SECONDS)
    assert len(host.main.requests) == asked, f"the model was asked again: {host.main.requests[-1].text[-600:]}"


def ends_for_good(host):
    until("only servers are left", lambda: running("serve") == running("--db"))
    rests(host, "Done.")


def is_woken_by_message(host, key="go"):
    pending = host.main.call(wait_tool(host, key)).result()
    expect(pending, "pending")
    rests(host, "I will be woken.")
    asked, message = len(host.main.requests), f"{MARK} Wait {pending['continue_wait']['resume']} ended: matched."
    send(host.lab, key)
    heard = host.main.hears(message).text
    assert len(host.main.requests) == asked + 1
    assert DATA not in heard[heard.index(message) :]
    result = host.main.call(host.tool("wait_for", request=pending["continue_wait"])).result()
    expect(result, "matched", ready=[("ready", {"text": DATA})])


def leave_a_task(lab):
    claude = Claude(lab).start(interactive=True)
    assert "background" in claude.main.call(wait_tool(claude)).output()
    rests(claude, "I will be woken.")
    return claude


def kill(word):
    [pid] = running(word)
    os.kill(pid, signal.SIGKILL)
    until(f"{word} is gone", lambda: pid not in running(word))


def is_woken_by_task(claude):
    asked = len(claude.main.requests)
    send(claude.lab)
    heard = claude.main.hears(DATA).text
    assert len(claude.main.requests) == asked + 1
    assert heard.count(DATA) == 1 and MARK not in heard
    ends_for_good(claude)


@scenario
def claude_task(lab):
    is_woken_by_task(leave_a_task(lab))


@scenario
def claude_task_whose_process_is_killed(lab):
    claude = leave_a_task(lab)
    kill("background-wait")
    until("another has taken over", lambda: running("background-wait"))
    is_woken_by_task(claude)


@scenario
def claude_task_whose_server_is_replaced(lab):
    claude = leave_a_task(lab)
    kill("serve")
    claude.type("/mcp reconnect waitfold")
    claude.shows("econnected")
    is_woken_by_task(claude)


@scenario
def claude_task_whose_server_stays_dead(lab):
    """Claude Code does not restart a server by itself, so the hook has to speak."""
    claude = leave_a_task(lab)
    kill("serve")
    send(lab)
    wait_id = re.search(r"Wait (\w+) ended: matched", claude.main.hears(MARK).text)[1]
    result = claude.main.call(claude.shell(f"waitfold wait --resume {wait_id}")).result()
    expect(result, "matched", ready=[("ready", {"text": DATA})])
    rests(claude, "Done.")


@scenario
def claude_hook_in_print_mode(lab):
    claude = Claude(lab).start()
    is_woken_by_message(claude)
    claude.main.say("Done.")
    assert claude.process.wait() == 0
    until("nothing of ours is left", lambda: not running("--db"))


class StreamingClaude(Claude):
    """Reads its prompts from stdin, which stays open, as under the SDK."""

    def launch(self, args, interactive):
        *flags, _, prompt = args
        argv = [self.lab.programs[self.name], *flags, "--input-format", "stream-json"]
        with (self.lab.folder / "claude-output.txt").open("ab") as output:
            self.process = self.lab.spawn(*argv, env=self.env, stdin=subprocess.PIPE, stdout=output, stderr=output)
        line = json.dumps({"type": "user", "message": {"role": "user", "content": prompt}})
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()


@scenario
def claude_hook_in_stream_mode(lab):
    claude = StreamingClaude(lab).start()
    is_woken_by_message(claude)
    ends_for_good(claude)


@scenario_for(daemon=[], no_daemon=["--no-daemon"])
def codex_queue(lab, flags):
    codex = Codex(lab).start(*flags, interactive=True)
    is_woken_by_message(codex)
    ends_for_good(codex)


def blocks(host, actor):
    wait = actor.call(wait_tool(host))
    wait.holds()
    send(host.lab)
    expect(wait.result(), "matched", ready=[("ready", {"text": DATA})])


@scenario
def codex_exec_blocks(lab):
    codex = Codex(lab).start()
    blocks(codex, codex.main)


@scenario_for(codex=Codex, claude=Claude)
def subagent_blocks(lab, kind):
    host = kind(lab).start(interactive=True)
    blocks(host, host.spawn("a"))
