"""What must hold of a subagent in every host."""

import os
import signal

from harness.claude import Claude
from harness.codex import Codex, CodexV1
from harness.lab import expect, expect_reports, finish, running, scenario_for, until, watchers

NEEDS = ["codex", "claude"]
in_each_host = scenario_for(codex=Codex, codex_v1=CodexV1, claude=Claude)
in_codex_and_claude = scenario_for(codex=Codex, claude=Claude)


@in_each_host
def by_the_handle_that_spawn_gave(lab, host_kind):
    host = host_kind(lab).start()
    worker = host.spawn("a")
    wait = host.wait(worker)
    wait.holds()
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")


@in_codex_and_claude
def quorum_and_then_the_rest(lab, host_kind):
    host = host_kind(lab).start()
    a, b, c = (host.spawn(name) for name in "abc")
    wait = host.wait(a, b, c, mode="quorum", quorum=2)
    c.hears()
    a.say("Report A.")
    b.say("Report B.")
    result = wait.result()
    expect(result, "matched", ready=[("stopped", "Report A."), ("stopped", "Report B.")], pending=["running"])
    rest = host.wait(**result["continue_wait"])
    c.say("Report C.")
    expect_reports(rest.result(), "Report C.")
    assert lab.waitfold("doctor", host.name)["status"] == "observed"


@in_each_host
def stopped_by_its_parent(lab, host_kind):
    host = host_kind(lab).start()
    worker = host.spawn("a")
    worker.hears()
    host.main.call(host.stop(worker)).output()
    expect(host.wait(worker).result(), "failed", failed=["aborted"])


@in_each_host
def model_error(lab, host_kind):
    host = host_kind(lab).start()
    worker = host.spawn("a")
    wait = host.wait(worker)
    worker.fail(400)
    result = wait.result()
    assert "scripted failure" in result["failed"][0].pop("result"), result
    expect(result, "failed", failed=["error"])


def worker_that_has_reported(host):
    worker = host.spawn("a")
    wait = host.wait(worker)
    worker.say("First report.")
    expect_reports(wait.result(), "First report.")
    return worker


def expect_second_report(worker, wait, prompt):
    worker.hears(prompt)
    wait.holds()
    worker.say("Second report.")
    expect_reports(wait.result(), "Second report.")


@in_each_host
def follow_up(lab, host_kind):
    host = host_kind(lab).start()
    worker = worker_that_has_reported(host)
    host.main.call(host.follow_up(worker, "Once again.")).output()
    expect_second_report(worker, host.wait(worker), "Once again.")


@in_each_host
def follow_up_and_wait_in_one_response(lab, host_kind):
    host = host_kind(lab).start()
    worker = worker_that_has_reported(host)
    _, wait = host.main.call_together(host.follow_up(worker, "Once again."), host.wait_tool(worker))
    expect_second_report(worker, wait, "Once again.")


@in_each_host
def follow_up_to_a_busy_worker(lab, host_kind):
    host = host_kind(lab).start()
    worker = host.spawn("a")
    worker.hears()
    host.main.call(host.follow_up(worker, "Also this.")).output()
    wait = host.wait(worker)
    until("the wait has begun", watchers)
    worker.say("First report.")
    expect_second_report(worker, wait, "Also this.")


@scenario_for(
    codex=(Codex, 3),
    codex_v1=(CodexV1, 3),
    codex_ephemeral=(Codex, 5, "--ephemeral"),
    claude=(Claude, 3),
    claude_unsaved=(Claude, 5, "--no-session-persistence"),
)
def stop_refused_by_another_hook(lab, variant):
    host_kind, seconds, *flags = variant
    refuse = f"sleep {seconds}; echo 'Run the tests first.' >&2; exit 2"
    refuse_once = f"""grep -q '"stop_hook_active":true' && exit 0; {refuse}"""
    host = host_kind(lab, hooks={"SubagentStop": refuse_once}).start(*flags)
    worker = host.spawn("a")
    wait = host.wait(worker)
    worker.say("First report.")
    expect_second_report(worker, wait, "Run the tests first.")


@in_codex_and_claude
def host_killed(lab, host_kind):
    host = host_kind(lab).start()
    worker = host.spawn("a")
    worker.hears()
    command = ["waitfold", *host.cli_wait(worker)]
    # The second is as blind to the host's pid as a command in a sandbox.
    waiters = [lab.spawn(*command), lab.spawn("unshare", "--pid", "--fork", "--mount-proc", *command)]
    host.wait(worker).holds()
    assert [waiter.poll() for waiter in waiters] == [None, None], "a living host was taken for dead"
    host.process.kill()
    host.process.wait()
    for waiter in waiters:
        expect(finish(waiter, exits=[1]), "failed", failed=["lost"])


@in_codex_and_claude
def server_killed_under_a_living_host(lab, host_kind):
    host = host_kind(lab).start()
    worker = host.spawn("a")
    host.wait(worker).holds()
    for server in running("serve"):
        os.kill(server, signal.SIGKILL)
    until("the servers have gone", lambda: not watchers())
    blind = ["unshare", "--pid", "--fork", "--mount-proc", "waitfold", *host.cli_wait(worker, "--timeout", "1")]
    expect(finish(lab.spawn(*blind), exits=[124]), "timed_out", pending=["running"])


@in_codex_and_claude
def long_reports_reach_the_model_once(lab, host_kind):
    host = host_kind(lab).start()
    workers = [host.spawn(name) for name in "abc"]
    reports = [f"{'Findings. ' * 200}The end of report {worker.name}." for worker in workers]
    wait = host.wait(*workers)
    for worker, report in zip(workers, reports, strict=True):
        worker.say(report)
    result = wait.result()
    assert [card["state"] for card in result["ready"]] == ["stopped"] * 3, result
    assert all(card["result"].startswith("Findings. " * 29) and len(card["result"]) < 310 for card in result["ready"])
    # The host's own copy of the last report can miss the request that carries the wait's result.
    for _ in range(20):
        if all(report in host.main.hears().text for report in reports):
            break
        host.main.call(host.shell("sleep 0.2")).output()
    assert [host.main.hears().text.count(report) for report in reports] == [1, 1, 1]


@in_codex_and_claude
def signal_from_a_worker(lab, host_kind):
    host = host_kind(lab).start()
    worker = host.spawn("a")
    wait = host.wait(targets=[{"kind": "signal", "key": "k"}])
    worker.call(host.tool("signal", key="k", data={"step": 1}))
    expect(wait.result(), "matched", ready=[("ready", {"step": 1})])
