"""Callers that work in a worktree."""

from harness.claude import Claude
from harness.codex import Codex
from harness.lab import expect, expect_unmatched, scenario, scenario_for, until
from harness.project import git, held_job, live_jobs, make_repository, report_a_green_run, signal_target

NEEDS = ["codex", "claude"]
in_both_hosts = scenario_for(codex=Codex, claude=Claude)


@scenario_for(after_a_green_run_in_main=True, first_run=False)
def workers_own_job(lab, has_earlier_run):
    """Exactly what the skill says to do, by a subagent with `isolation: worktree`."""
    make_repository(lab)
    claude = Claude(lab).start()
    if has_earlier_run:
        report_a_green_run(claude)
    worker = claude.spawn("a", isolation="worktree")
    assert "worktrees" in worker.call(claude.shell("pwd")).output()
    lab.write("red.sh", f"{lab.held_command('go')}; exit 1")
    worker.call(claude.shell(f"waitfold run --name tests -- sh {lab.home}/red.sh", background=True)).output()
    until("the job runs", lambda: live_jobs(lab))
    wait = worker.call(claude.wait_tool(jobs=["tests"]))
    wait.holds()
    lab.release("go")
    expect(wait.result(), "failed", failed=["exited"])


@scenario
def workers_relative_log(lab):
    """The main checkout's test.log says PASSED. The worker's own says FAILED."""
    make_repository(lab)
    lab.write("project/test.log", "PASSED\n")
    claude = Claude(lab).start()
    worker = claude.spawn("a", isolation="worktree")
    worker.call(claude.shell("echo FAILED > test.log")).output()
    target = {"kind": "file", "path": "test.log", "text": "PASSED", "fail_text": "FAILED"}
    expect_unmatched(worker.call(claude.wait_tool(targets=[target], timeout="5s")).result())


@scenario
def codex_job(lab):
    make_repository(lab)
    git(lab, "worktree", "add", ".worktrees/fix")
    codex = Codex(lab).start()
    report_a_green_run(codex)
    there = {"workdir": str(lab.project / ".worktrees/fix"), "login": False, "yield_time_ms": 250}
    codex.main.call(codex.terminal("exec_command", cmd=held_job(lab, "tests", "go", 1), **there)).output()
    until("the job runs", lambda: live_jobs(lab))
    wait = codex.wait(jobs=["tests"])
    wait.holds()
    lab.release("go")
    expect_unmatched(wait.result())


@scenario
def signal_and_report(lab):
    make_repository(lab)
    claude = Claude(lab).start()
    worker = claude.spawn("a", isolation="worktree")
    wait = claude.wait(worker, targets=signal_target("half"))
    worker.call(claude.shell("touch new; waitfold signal half")).output()
    wait.holds()
    worker.say("Report A.")
    expect(wait.result(), "matched", ready=[("stopped", "Report A."), "ready"])


@scenario
def session_started_with_the_worktree_flag(lab):
    make_repository(lab)
    lab.spawn("waitfold", "run", "--name", "tests", "--", "echo", "OLD RUN").wait()
    claude = Claude(lab).start("--worktree", "feature")
    assert "worktrees" in claude.main.call(claude.shell("pwd")).output()
    claude.main.call(claude.shell("waitfold run --name tests -- false", background=True)).output()
    expect(claude.wait(jobs=["tests"]).result(), "failed", failed=["exited"])
