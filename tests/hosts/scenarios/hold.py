"""A model that polls a command in Codex and knows nothing of waitfold. See docs/holding.md."""

import os
import re
import signal
import sqlite3
import time

from harness.codex import Codex, CodexV1
from harness.lab import note, running, scenario, scenario_for, until

NEEDS = ["codex"]
LISTEN = "python3 -c 'import socket, time; s = socket.create_server((\"127.0.0.1\", 0)); time.sleep(600)'"


def start(codex, command, **options):
    """Starts a command, and returns the call that polls it."""
    tool = codex.terminal("exec_command", cmd=command, login=False, yield_time_ms=1000, **options)
    session = re.search(r'session(?: ID |_id":)(\d+)', codex.main.call(tool).output())[1]
    return codex.terminal("write_stdin", session_id=int(session), chars="")


def held(codex, command, **options):
    """Returns once the request after the first poll is being held, with that poll's call and its tool."""
    poll = start(codex, command, **options)
    call = codex.main.call(poll)

    def is_held():
        hooks = set(running("--hold"))
        return hooks and not call.ends_within(2) and hooks & set(running("--hold"))

    until("the request is held", is_held)
    return call, poll


def last_hold(lab):
    return (lab.home / ".codex/tmp/waitfold-last-hold").read_text()


def count_requests(codex, seconds):
    """The requests from the one that starts a build to the one that has its result."""
    began = time.monotonic()
    poll = start(codex, f"sleep {seconds}; echo BUILT")
    output = ""
    while "BUILT" not in output:
        output = codex.main.call(poll).output()
    note(f"{len(codex.main.requests)} requests, {time.monotonic() - began - seconds:.1f} s after the end")
    return len(codex.main.requests)


@scenario_for(code_mode=Codex, functions=CodexV1)
def a_polled_build_takes_few_requests(lab, host):
    assert count_requests(host(lab).start(), 24) <= 4
    assert last_hold(lab).endswith("a command ended")


@scenario
def with_no_hold_every_poll_is_a_request(lab):
    codex = Codex(lab)
    codex.set_up("--no-hold")
    assert count_requests(codex.start(), 24) >= 5
    assert not (lab.home / ".codex/tmp/waitfold-last-hold").exists()


@scenario_for(
    question=("printf 'Overwrite? [y/n] '; read answer", "Overwrite?", "waited for input"),
    ready_line=("echo ready; sleep 600", "ready", "paused"),
    server=(LISTEN, "session_id", "listening"),
)
def news_gets_through(lab, variant):
    command, text, cause = variant
    codex = Codex(lab).start("-c", "sandbox_workspace_write.network_access=true")
    call, poll = held(codex, f"{lab.held_command('go')}; {command}", tty=True)
    lab.release("go")
    call.output()
    assert last_hold(lab).endswith(cause), last_hold(lab)
    assert text in codex.main.call(poll).output()


@scenario
def a_workers_report_gets_through(lab):
    codex = Codex(lab).start()
    worker = codex.spawn("a")
    call, _ = held(codex, "sleep 600")
    worker.say("Report A.")
    call.output()
    assert last_hold(lab).endswith("a worker reported"), last_hold(lab)


@scenario
def the_screen_says_who_holds_and_typing_and_escape_get_through(lab):
    codex = Codex(lab).start(interactive=True)
    _, poll = held(codex, "sleep 600")
    codex.shows("waitfold holds repeated polls")
    codex.type("Do something else.")
    # The held request was built without the message. Codex drops its answer and asks again.
    codex.main.call(poll)
    codex.main.hears("Do something else.")
    assert last_hold(lab).endswith("you typed"), last_hold(lab)
    held(codex, "sleep 600")
    codex.press("Escape")
    until("the hook is gone", lambda: not running("--hold"))
    assert last_hold(lab).endswith("you typed"), last_hold(lab)


@scenario
def a_killed_hook_costs_nothing(lab):
    codex = Codex(lab).start()
    call, poll = held(codex, f"{lab.held_command('go')}; echo BUILT")
    for pid in running("--hold"):
        os.kill(pid, signal.SIGKILL)
    call.output()
    lab.release("go")
    assert "BUILT" in codex.main.call(poll).output()


@scenario_for(damaged=True, locked=False)
def an_unusable_store_costs_nothing(lab, is_damaged):
    """The polls are still held, the result still comes, and the model hears nothing of it."""
    codex = Codex(lab).start()
    store = lab.home / ".local/state/waitfold/events.sqlite3"
    if is_damaged:
        for file in store.parent.glob("events.sqlite3-*"):
            file.unlink()
        store.write_text("not a database" * 1000)
    else:
        writer = sqlite3.connect(store)
        writer.execute("BEGIN EXCLUSIVE")
    lab.waitfold("signal", "test", exits=(2,))
    assert count_requests(codex, 24) <= 4
    assert last_hold(lab).endswith("a command ended")
    assert "events.sqlite3" not in codex.main.hears().text
