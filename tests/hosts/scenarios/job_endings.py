"""Jobs that end inside a pipeline, or by the host's hand."""

import re

from harness.claude import Claude
from harness.codex import Codex
from harness.lab import scenario, scenario_for, until
from harness.model import Tool
from harness.project import held_job, live_jobs

NEEDS = ["codex", "claude"]
in_both_hosts = scenario_for(codex=Codex, claude=Claude)


@in_both_hosts
def piped_into_tail(lab, host_kind):
    host = host_kind(lab).start()
    host.main.call(
        host.shell("waitfold run --name t -- sh -c 'seq 99; exit 3' 2>&1 | tail -5", background=True)
    ).output()
    assert host.wait(jobs=["t"]).result()["failed"][0]["exit_code"] == 3


@scenario
def stopped_with_the_hosts_own_tool(lab):
    claude = Claude(lab).start()
    started = claude.main.call(claude.shell(held_job(lab, "t", "go", 0), background=True)).output()
    until("the job runs", lambda: live_jobs(lab))
    claude.main.call(Tool("TaskStop", {"task_id": re.search(r"ID: (\w+)", started)[1]})).output()
    assert claude.wait(jobs=["t"], timeout="20s").result()["status"] == "failed"


@scenario
def cut_at_the_hosts_time_limit(lab):
    claude = Claude(lab).start()
    claude.main.call(
        Tool("Bash", {"command": held_job(lab, "t", "go", 0), "run_in_background": True, "timeout": 3000})
    ).output()
    assert claude.wait(jobs=["t"], timeout="30s").result()["status"] == "failed"
