"""A model in Codex that polls with the default times and knows nothing of waitfold, for benches/topics/saving.py.

Each case gives the requests from the one that starts the work to the first that has the news, and how many seconds
after the event that one came.
"""

import re
import threading
import time
from typing import NamedTuple

from harness.codex import Codex, CodexV1
from harness.lab import Lab, scenario_for, until
from harness.model import Tool

NEEDS = ["codex"]
ANSWER_SECONDS = 2
# Longer than any hold or default wait.
PATIENCE = 400
EVENT = "date +%s.%N > event"
NEWS = "NEWS-42"


class Command(NamedTuple):
    script: str
    host: type[Codex] = Codex
    has_terminal: bool = False


def with_and_without_hold(**cases: object) -> dict[str, tuple[object, bool]]:
    sides = {"installed": True, "no_hold": False}
    return {f"{name}.{side}": (case, holds) for name, case in cases.items() for side, holds in sides.items()}


def start(lab: Lab, host: type[Codex], holds: bool) -> Codex:
    codex = host(lab)
    if not holds:
        codex.set_up("--no-hold")
    return codex.start()


def answer(codex: Codex, tool: Tool) -> str:
    """Calls the tool after the model's time to answer. Returns its output when the next request arrives."""
    time.sleep(ANSWER_SECONDS)
    call = codex.main.call(tool)
    until("the model is asked again", codex.main.is_asking, PATIENCE)
    return call.output()


def figures(codex: Codex, event_at: float) -> dict[str, float]:
    return {"requests": len(codex.main.requests), "late": time.time() - event_at}


@scenario_for(
    **with_and_without_hold(
        build_90=Command(f"sleep 90; {EVENT}; echo {NEWS}"),
        functions_90=Command(f"sleep 90; {EVENT}; echo {NEWS}", CodexV1),
        chatty_90=Command(f"while ((SECONDS < 90)); do echo part $SECONDS; sleep 1; done; {EVENT}; echo {NEWS}"),
        build_600=Command(f"sleep 600; {EVENT}; echo {NEWS}"),
        question=Command(f"sleep 30; {EVENT}; printf 'Overwrite {NEWS}? [y/n] '; read answer", has_terminal=True),
        ready_line=Command(f"sleep 30; {EVENT}; echo {NEWS} is ready; sleep 600"),
    )
)
def command(lab: Lab, variant: tuple[Command, bool]) -> dict[str, float]:
    case, holds = variant
    lab.write("project/work.sh", case.script)
    codex = start(lab, case.host, holds)
    output = answer(codex, codex.terminal("exec_command", cmd="bash work.sh", login=False, tty=case.has_terminal))
    session = int(re.search(r'session(?: ID |_id":)(\d+)', output)[1])
    while NEWS not in output:
        output = answer(codex, codex.terminal("write_stdin", session_id=session, chars=""))
    return figures(codex, float((lab.project / "event").read_text()))


@scenario_for(**with_and_without_hold(v2=Codex, v1=CodexV1))
def worker(lab: Lab, variant: tuple[type[Codex], bool]) -> dict[str, float]:
    host, holds = variant
    codex = start(lab, host, holds)
    child = codex.spawn("a")
    event_at = time.time() + 100
    threading.Timer(100, child.say, [NEWS]).start()
    targets = {"targets": [child.handle]} if host is CodexV1 else {}
    while NEWS not in codex.main.hears().text:
        answer(codex, codex.native("wait_agent", **targets))
    return figures(codex, event_at)
