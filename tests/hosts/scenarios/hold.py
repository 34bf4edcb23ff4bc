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
ASK_IN_NODE = "require('readline').createInterface(process.stdin, process.stdout).question('Proceed? (y) ', () => {})"


def start(codex, command, **options):
    """Starts a command, and returns the call that polls it."""
    tool = codex.terminal("exec_command", cmd=command, login=False, yield_time_ms=1000, **options)
    session = re.search(r'session(?: ID |_id":)(\d+)', codex.main.call(tool).output())[1]
    return codex.terminal("write_stdin", session_id=int(session), chars="")


def until_held(call):
    def is_held():
        hooks = set(running("--hold"))
        return hooks and not call.ends_within(2) and hooks & set(running("--hold"))

    until("the request is held", is_held)


def held(codex, command, **options):
    """Returns once the request after the first poll is being held, with that poll's call and its tool."""
    poll = start(codex, command, **options)
    call = codex.main.call(poll)
    until_held(call)
    return call, poll


def wait_agent(codex, worker):
    targets = {"targets": [worker.handle]} if isinstance(codex, CodexV1) else {}
    return codex.main.call(codex.native("wait_agent", timeout_ms=10_000, **targets))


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
    node_readline=(f'node -e "{ASK_IN_NODE}"', "Proceed?", "waited for input"),
    timed_read=("read -t 300 -p 'Proceed? ' answer", "Proceed?", "waited for input"),
    python_readline=("python3 -c 'import readline; input(\"Proceed? \")'", "Proceed?", "waited for input"),
    ready_line=("echo ready; sleep 600", "ready", "paused"),
    server=(LISTEN, "session_id", "listening"),
)
def news_gets_through(lab, variant):
    command, text, cause = variant
    codex = Codex(lab).start("-c", "sandbox_workspace_write.network_access=true")
    call, poll = held(codex, f"echo banner; {lab.held_command('go')}; {command}", tty=True)
    lab.release("go")
    call.output()
    assert last_hold(lab).endswith(cause), last_hold(lab)
    assert text in codex.main.call(poll).output()


@scenario_for(idle_terminal="sh -i", chatty="while sleep 1; do echo tick; done")
def another_command_neither_ends_a_hold_nor_hides_a_line(lab, other):
    codex = Codex(lab).start()
    start(codex, other, tty=True)
    call, _ = held(codex, f"{lab.held_command('go')}; echo ready; sleep 600")
    lab.release("go")
    call.output()
    assert last_hold(lab).endswith("paused"), last_hold(lab)


@scenario
def a_failure_just_before_a_poll_of_another_command_is_not_held(lab):
    codex = CodexV1(lab).start()
    start(codex, f"{lab.held_command('go')}; exit 1")
    poll = start(codex, "sleep 600")
    lab.release("go")
    (rollout,) = (lab.home / ".codex/sessions").rglob("*.jsonl")
    until("the end is recorded", lambda: '"CommandExecution"' in rollout.read_text())
    codex.main.call(poll).output()
    assert "exited; poll to collect" in codex.main.hears().text
    assert not (lab.home / ".codex/tmp/waitfold-last-hold").exists()


@scenario_for(v2=Codex, v1=CodexV1)
def a_short_wait_agent_lasts_until_the_report(lab, host):
    codex = host(lab).start()
    worker = codex.spawn("a")
    call = wait_agent(codex, worker)
    until_held(call)
    worker.say("Report A.")
    call.output()
    assert "Report A." in codex.main.hears().text
    assert last_hold(lab).endswith("a worker reported"), last_hold(lab)


@scenario_for(v2=Codex, v1=CodexV1)
def typing_ends_the_hold_of_wait_agent(lab, host):
    codex = host(lab)
    codex.launch(["--dangerously-bypass-hook-trust", codex.main.marker], interactive=True)
    if host is CodexV1:
        codex.shows("Use existing model")
        codex.press("Down", "Enter")
    worker = codex.spawn("a")
    # Prompts are timed in whole seconds, so one from the same second as the last result would count as new.
    start(codex, "sleep 600")
    call = wait_agent(codex, worker)
    until_held(call)
    codex.type("Do something else.")
    call.output()
    assert "Do something else." in codex.main.hears().text
    assert last_hold(lab).endswith("you typed"), last_hold(lab)


@scenario_for(v2=Codex, v1=CodexV1)
def a_failed_worker_ends_the_hold_of_wait_agent(lab, host):
    codex = host(lab).start()
    worker = codex.spawn("a")
    call = wait_agent(codex, worker)
    until_held(call)
    worker.fail(400)
    call.output()
    assert last_hold(lab).endswith("a worker reported"), last_hold(lab)


@scenario
def wait_agent_is_not_held_when_no_worker_is_at_work(lab):
    codex = Codex(lab).start()
    assert wait_agent(codex, None).result()["timed_out"]
    assert not (lab.home / ".codex/tmp/waitfold-last-hold").exists()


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
