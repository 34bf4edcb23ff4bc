"""Which run a job's name means."""

from harness.claude import Claude
from harness.codex import Codex
from harness.lab import expect, expect_unmatched, scenario, scenario_for, until
from harness.model import QUIET_SECONDS
from harness.project import held_job, live_jobs, make_repository, report_a_green_run, start_held_job

NEEDS = ["codex", "claude"]
in_both_hosts = scenario_for(codex=Codex, claude=Claude)


@in_both_hosts
def two_sessions_run_a_job_of_the_same_name(lab, host_kind):
    """The caller's own run fails, and the other session's passes."""
    make_repository(lab)
    mine = host_kind(lab).start()
    theirs = mine.another_session()
    start_held_job(mine, mine.main, "tests", "mine", 1)
    start_held_job(theirs, theirs.main, "tests", "theirs", 0)
    wait = mine.wait(jobs=["tests"])
    wait.holds()
    lab.release("theirs")
    until("their job has ended", lambda: len(live_jobs(lab)) == 1)
    wait.holds()
    lab.release("mine")
    expect(wait.result(), "failed", failed=["exited"])


@in_both_hosts
def fix_and_rerun(lab, host_kind):
    host = host_kind(lab).start()
    for code in (1, 2, 0, 3):
        host.main.call(
            host.shell(f"waitfold run --name tests -- sh -c 'sleep 0.3; exit {code}'", background=True)
        ).output()
        result = host.wait(jobs=["tests"]).result()
        [card] = result["ready" if code == 0 else "failed"]
        assert card["exit_code"] == code, result


@in_both_hosts
def rerun_behind_a_slow_first_step(lab, host_kind):
    """`npm ci && waitfold run --name tests -- npm test`, after a run that passed."""
    host = host_kind(lab).start()
    report_a_green_run(host)
    host.main.call(host.shell("sleep 6 && waitfold run --name tests -- false", background=True)).output()
    expect_unmatched(host.wait(jobs=["tests"]).result())


@scenario
def rerun_held_at_a_workers_prompt(lab):
    claude = Claude(lab, settings={"permissions": {"allow": ["Agent", "mcp__waitfold"]}}).start(interactive=True)
    lab.spawn("waitfold", "run", "--name", "tests", "--", "echo", "OLD RUN").wait()
    worker = claude.spawn("a")
    worker.call(claude.shell("waitfold run --name tests -- false", background=True))
    claude.reaches(worker, "blocked")
    expect_unmatched(claude.wait(jobs=["tests"], timeout="8s").result())


@scenario
def rerun_held_at_a_claude_prompt(lab):
    """The start and the wait are in one response, and the user takes a while."""
    claude = Claude(lab, settings={"permissions": {"allow": ["mcp__waitfold"]}}).start(interactive=True)
    lab.spawn("waitfold", "run", "--name", "tests", "--", "echo", "OLD RUN").wait()
    start = claude.shell("waitfold run --name tests -- false", background=True)
    _, wait = claude.main.call_together(start, claude.wait_tool(jobs=["tests"]))
    claude.shows("Do you want to proceed?")
    assert not wait.ends_within(QUIET_SECONDS)
    claude.press("Enter")
    expect(wait.result(), "failed", failed=["exited"])


@scenario
def rerun_held_at_a_codex_prompt(lab):
    codex = Codex(lab).start("--no-daemon", interactive=True)
    lab.spawn("waitfold", "run", "--name", "tests", "--", "echo", "OLD RUN").wait()
    escalated = {"sandbox_permissions": "require_escalated", "justification": "May I?", "login": False}
    start = codex.terminal("exec_command", cmd="waitfold run --name tests -- false", **escalated)
    _, wait = codex.main.call_together(start, codex.wait_tool(jobs=["tests"]))
    codex.shows("May I?")
    assert not wait.ends_within(QUIET_SECONDS)
    codex.press("Enter")
    expect(wait.result(), "failed", failed=["exited"])


@scenario
def rerun_in_a_read_only_sandbox(lab):
    """`read-only` is the default of `codex exec`. The run cannot be recorded."""
    codex = Codex(lab).start(sandbox="read-only")
    lab.spawn("waitfold", "run", "--name", "lint", "--", "echo", "OLD RUN").wait()
    codex.main.call(codex.shell(held_job(lab, "lint", "go", 1), background=True)).output()
    expect_unmatched(codex.wait(jobs=["lint"], timeout="8s").result())


@in_both_hosts
def restart_that_fails_while_the_old_run_lives(lab, host_kind):
    """The new dev server dies of `address in use`. The old one said `ready` long ago."""
    host = host_kind(lab).start()
    start_held_job(host, host.main, "dev", "ready", 0)
    target = {"kind": "job", "name": "dev", "text": "ready"}
    expect(host.wait(targets=[target]).result(), "matched", ready=["running"])
    host.main.call(host.shell("waitfold run --name dev -- sh -c 'echo EADDRINUSE; exit 1'", background=True)).output()
    until("it has failed", lambda: any(job.get("exit_code") == 1 for job in lab.waitfold("jobs")["jobs"]))
    expect_unmatched(host.wait(targets=[target]).result())


@in_both_hosts
def a_script_reruns_what_was_run_directly(lab, host_kind):
    """No hook sees the second start, so the first run must not answer for it."""
    lab.write("project/test.sh", f"{lab.held_command('go')}; waitfold run --name tests -- false")
    host = host_kind(lab).start()
    host.main.call(host.shell("waitfold run --name tests -- true")).output()
    host.main.call(host.shell("sh test.sh", background=True)).output()
    assert "may yet start another" in host.wait(jobs=["tests"]).result()["reason"]
    wait = host.wait(targets=[{"kind": "job", "name": "tests", "new_only": True}])
    wait.holds()
    lab.release("go")
    expect(wait.result(), "failed", failed=["exited"])
