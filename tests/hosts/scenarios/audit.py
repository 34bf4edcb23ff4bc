"""`waitfold audit` on the transcripts that the hosts write."""

import re

from harness.claude import Claude
from harness.codex import Codex, CodexV1
from harness.lab import scenario, scenario_for

NEEDS = ["codex", "claude"]


def audit_after_end(lab, host):
    host.main.say("Done.")
    assert host.process.wait() == 0
    report = lab.waitfold("audit")
    assert report["problems"] == [], report
    [counts] = report["hosts"]
    assert counts["setup"]["before"]["requests"] == 0, counts
    return counts


@scenario_for(code_mode=Codex, functions=CodexV1)
def a_poll_is_traced_to_its_command(lab, make_host):
    codex = make_host(lab).start()
    (lab.project / "Makefile").write_text(f"all:\n\t{lab.held_command('go')}\n")
    started = codex.main.call(codex.shell("make all", background=True)).output()
    [session] = re.findall(r'session[_ ]id[\\": ]+(\d+)', started, re.IGNORECASE)
    lab.release("go")
    codex.main.call(codex.terminal("write_stdin", session_id=int(session), chars="")).output()
    counts = audit_after_end(lab, codex)
    assert (counts["requests"], counts["waiting_requests"]) == (3, 1), counts
    assert [command["name"] for command in counts["worst_commands"]] == ["make all"], counts


@scenario
def a_forked_worker_counts_only_its_own_requests(lab):
    codex = Codex(lab).start()
    codex.main.call(codex.shell("true")).output()
    worker = codex.spawn("a", fork="all")
    wait = codex.wait(worker)
    worker.say("Report.")
    wait.result()
    counts = audit_after_end(lab, codex)
    assert counts["requests"] == len(codex.main.requests) + len(worker.requests), counts
    assert (counts["sessions"], counts["waiting_requests"]) == (2, 1), counts


@scenario
def a_loop_in_claude_is_a_wait(lab):
    claude = Claude(lab).start()
    claude.main.call(claude.shell("touch go")).output()
    claude.main.call(claude.shell(lab.held_command("go"))).output()
    counts = audit_after_end(lab, claude)
    assert (counts["requests"], counts["input_tokens"], counts["waiting_requests"]) == (3, 300, 1), counts
