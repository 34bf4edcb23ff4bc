"""Several workers, workers of other kinds, and workers that are given more to do."""

import json
import time

from harness.claude import Claude
from harness.codex import Codex, CodexV1
from harness.lab import expect, expect_reports, scenario, scenario_for
from harness.model import Tool
from harness.project import start_held_job

NEEDS = ["codex", "claude"]
in_both_hosts = scenario_for(codex=Codex, claude=Claude)


@scenario
def two_sessions_with_the_same_agent_name(lab):
    mine = Codex(lab).start()
    theirs = mine.another_session()
    workers = []
    for host, name in [(theirs, "x"), (mine, "y")]:
        workers.append(host.model.actor(name))
        spawn = host.native("spawn_agent", task_name="reviewer", message=workers[-1].marker, fork_turns="none")
        host.main.call(spawn).output()
    wait = mine.wait("reviewer")
    workers[0].say("Theirs.")
    wait.holds()
    workers[1].say("Mine.")
    expect_reports(wait.result(), "Mine.")


@scenario_for(by_handle=False, by_name=True)
def teammate_name_used_again(lab, is_by_name):
    teams = {"settings": {"teammateMode": "in-process"}, "env": {"CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS": "1"}}
    claude = Claude(lab, **teams).start(interactive=True)
    first = claude.spawn("a", name="reviewer")
    wait = claude.wait("reviewer")
    first.say("First review.")
    expect_reports(wait.result(), "First review.")
    claude.main.call(Tool("TaskStop", {"task_id": "reviewer"})).output()
    # The host frees the name a few seconds later, and shows no sign of it.
    time.sleep(4)
    second = claude.spawn("b", name="reviewer")
    wait = claude.wait("reviewer" if is_by_name else second)
    wait.holds()
    second.say("Second review.")
    expect_reports(wait.result(), "Second review.")


@scenario_for(codex=lambda lab: Codex(lab, config="[agents]\nmax_threads = 16"), claude=Claude)
def twelve_workers(lab, make_host):
    host = make_host(lab).start()
    workers = [host.spawn(f"w{n}") for n in range(12)]
    wait = host.wait(*workers)
    for worker in workers[1:]:
        worker.say(f"Report {worker.name}.")
    wait.holds()
    workers[0].say("Report w0.")
    expect_reports(wait.result(), *(f"Report {worker.name}." for worker in workers))


@in_both_hosts
def two_waits_for_one_worker_and_a_job(lab, host_kind):
    host = host_kind(lab).start()
    worker = host.spawn("a")
    start_held_job(host, host.main, "t", "go", 0)
    first, second = host.main.call_together(host.wait_tool(worker), host.wait_tool(worker, jobs=["t"]))
    worker.say("Report A.")
    host.reaches(worker, "stopped")
    lab.release("go")
    expect_reports(first.result(), "Report A.")
    expect(second.result(), "matched", ready=[("stopped", "Report A."), "exited"])


@scenario
def custom_agent_with_restricted_tools(lab):
    lab.write(
        "project/.claude/agents/reader.md", "---\nname: reader\ndescription: Reads\ntools: Read, Grep\n---\nRead.\n"
    )
    claude = Claude(lab).start()
    worker = claude.spawn("a", subagent_type="reader")
    assert "mcp__waitfold__signal" not in json.dumps(worker.hears().body["tools"])
    wait = claude.wait(worker)
    worker.call(Tool("Read", {"file_path": str(lab.project / ".claude/agents/reader.md")})).output()
    wait.holds()
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")


@scenario
def claude_fork(lab):
    claude = Claude(lab)
    by_first_marker = claude.model.dialect.actor_name

    def actor_name(request):
        # A fork begins with its parent's history, and so with its parent's marker.
        name = by_first_marker(request)
        return "f" if name and "x-claude-code-agent-id" in request.headers else name

    claude.model.dialect.actor_name = actor_name
    claude.start(interactive=True)
    worker = claude.spawn("f", subagent_type="fork")
    wait = claude.wait(worker)
    wait.holds()
    worker.say("Report F.")
    expect_reports(wait.result(), "Report F.")


@in_both_hosts
def follow_up_by_a_sibling_during_the_wait(lab, host_kind):
    host = host_kind(lab).start()
    a, b = host.spawn("a"), host.spawn("b")
    wait = host.wait(a, b, timeout="40s")
    a.say("Draft A.")
    host.reaches(a, "stopped")
    b.call(host.follow_up(a, "Redo it.")).output()
    a.hears("Redo it.")
    b.say("Report B.")
    wait.holds()
    a.say("Final A.")
    b.say_until("Report B.", wait)
    expect_reports(wait.result(), "Final A.", "Report B.")


@in_both_hosts
def follow_up_between_two_pending_calls(lab, host_kind):
    host = host_kind(lab)
    host.set_up("--max-wait", "1s")
    host.start()
    a, b = host.spawn("a"), host.spawn("b")
    wait = host.wait(a, b, timeout="10m")
    a.say("Draft A.")
    result = wait.result()
    assert result["status"] == "pending", result
    host.main.call(host.follow_up(a, "Redo it.")).output()
    a.hears("Redo it.")
    wait = host.wait(**result["continue_wait"])
    b.say("Report B.")
    wait.holds()


@scenario
def codex_v1_closed_and_resumed(lab):
    codex = CodexV1(lab).start()
    worker = codex.spawn("a")
    worker.say("First report.")
    expect_reports(codex.wait(worker).result(), "First report.")
    codex.main.call(codex.stop(worker)).output()
    codex.main.call(codex.native("resume_agent", id=worker.handle)).output()
    codex.main.call(codex.follow_up(worker, "Once again.")).output()
    wait = codex.wait(worker)
    wait.holds()
    worker.say("Second report.")
    expect_reports(wait.result(), "Second report.")


@scenario
def codex_worker_interrupted_and_given_other_work(lab):
    codex = Codex(lab).start()
    worker = codex.spawn("a")
    worker.hears()
    _, _, wait = codex.main.call_together(
        codex.stop(worker), codex.follow_up(worker, "Do this instead."), codex.wait_tool(worker)
    )
    worker.hears("Do this instead.")
    wait.holds()
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")
