"""Waits across model errors, compaction, restarts and kills."""

import os
import shutil
import signal

from harness.claude import Claude
from harness.codex import Codex
from harness.lab import MARK, expect, expect_reports, running, scenario, scenario_for, until, watchers
from harness.project import signal_target

NEEDS = ["codex", "claude"]
in_both_hosts = scenario_for(codex=Codex, claude=Claude)


class RetryingCodex(Codex):
    def set_up(self, *options):
        config = self.lab.home / ".codex/config.toml"
        config.write_text(config.read_text().replace("_max_retries = 0", "_max_retries = 5"))
        super().set_up(*options)


def retrying_claude(lab):
    claude = Claude(lab)
    claude.env["CLAUDE_CODE_MAX_RETRIES"] = "5"
    return claude


@scenario_for(
    claude=(retrying_claude, 429),
    claude_overloaded=(retrying_claude, 529),
    codex=(RetryingCodex, 503),
    codex_ephemeral=(RetryingCodex, 503, "--ephemeral"),
)
def rate_limit_and_retries(lab, variant):
    make_host, status, *flags = variant
    host = make_host(lab).start(*flags)
    worker = host.spawn("a")
    wait = host.wait(worker)
    for _ in range(2):
        worker.hears().give(status)
    worker.hears()
    wait.holds()
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")


@scenario_for(refusal="refusal", max_tokens="max_tokens")
def claude_worker_is_cut_off(lab, reason):
    claude = Claude(lab)
    events = claude.model.dialect.events

    def cut(request):
        for event in events(request):
            if event["type"] == "message_delta" and request.answer == "Half a rep":
                event["delta"]["stop_reason"] = reason
            yield event

    claude.model.dialect.events = cut
    claude.start()
    worker = claude.spawn("a")
    wait = claude.wait(worker, timeout="25s")
    wait.holds()
    worker.say_until("Half a rep", wait)
    assert wait.result()["status"] == "failed", wait.result()


@scenario
def codex_worker_compacts_during_the_wait(lab):
    codex = Codex(lab)
    events = codex.model.dialect.events

    def with_usage(request):
        answer = events(request)
        if getattr(request, "is_huge", False):
            answer[-1]["response"]["usage"] = {"input_tokens": 2_000_000, "output_tokens": 5, "total_tokens": 2_000_005}
        return answer

    codex.model.dialect.events = with_usage
    codex.start()
    worker = codex.spawn("a")
    wait = codex.wait(worker)
    worker.hears().is_huge = True
    worker.call(codex.shell("true"))
    worker.hears("COMPACTION")
    worker.say("A summary of [[a]], and no report.")
    worker.hears("and no report.")
    wait.holds()
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")


@scenario
def claude_compacts_while_a_wake_is_owed(lab):
    claude = Claude(lab).start(interactive=True)
    worker = claude.spawn("a")
    claude.wait(worker, targets=signal_target("go"), wake=True).output()
    claude.main.say("I will be woken.")
    claude.shows("I will be woken.")
    claude.type("/compact")
    claude.main.say("<summary>[[main]] is waiting.</summary>")
    claude.shows("ompacted")
    expect(lab.waitfold(*claude.cli_wait(worker, "--timeout", "3"), exits=[124]), "timed_out", pending=["running"])
    worker.say("Report A.")
    claude.main.hears("Report A.")
    claude.main.say("Still waiting.")
    lab.waitfold("signal", "go", "--data", '{"v": "release-42"}')
    claude.main.hears("release-42")


@in_both_hosts
def host_killed_in_mid_wait_and_resumed(lab, host_kind):
    host = host_kind(lab).start()
    worker = host.spawn("a")
    worker.hears()
    host.wait(worker).holds()
    host.process.kill()
    host.process.wait()
    worker.requests[-1].give(500)
    host.start("resume" if host_kind is Codex else "--resume", host.session)
    result = host.wait(worker, timeout="20s").result()
    assert result["status"] == "failed", result
    host.main.call(host.follow_up(worker, "Go on.")).output()
    wait = host.wait(worker)
    worker.hears("Go on.")
    wait.holds()
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")


@scenario
def claude_quit_and_resumed_while_a_wake_is_owed(lab):
    """The model said that it would be woken. The user quits, comes back, and the thing happens."""
    claude = Claude(lab).start(interactive=True)
    claude.wait(targets=signal_target("deployed"), wake=True).output()
    claude.main.say("I will be woken.")
    claude.shows("I will be woken.")
    [server] = running("serve")
    claude.tmux("kill-server")
    until("the host has gone", lambda: server not in running("serve"))
    claude.launch(["--permission-mode", "manual", "--resume", claude.session], True)
    claude.shows("I will be woken.")
    until("the server is up", lambda: running("serve"))
    lab.waitfold("signal", "deployed", "--data", '{"v": "release-42"}')
    text = claude.main.hears().text
    assert "release-42" in text or MARK in text, text[-1500:]


@scenario
def codex_quit_and_resumed_while_a_wake_is_owed(lab):
    codex = Codex(lab).start("--no-daemon", interactive=True)
    codex.wait(targets=signal_target("deployed"), wake=True).output()
    codex.main.say("I will be woken.")
    codex.shows("I will be woken.")
    codex.tmux("kill-server")
    until("the host has gone", lambda: not running("serve"))
    codex.launch(["resume", "--no-daemon", "--dangerously-bypass-hook-trust", codex.session], True)
    codex.shows("I will be woken.")
    lab.waitfold("signal", "deployed")
    codex.main.hears(MARK)


@scenario
def claude_server_killed_in_mid_wait(lab):
    """The call must end, and the next one must work."""
    host = Claude(lab).start()
    worker = host.spawn("a")
    wait = host.wait(worker)
    wait.holds()
    [server] = watchers()
    os.kill(server, signal.SIGKILL)
    assert "matched" not in wait.output()
    wait = host.wait(worker)
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")


@in_both_hosts
def store_deleted_during_a_wait(lab, host_kind):
    host = host_kind(lab).start()
    worker = host.spawn("a")
    wait = host.wait(worker, timeout="25s")
    wait.holds()
    shutil.rmtree(lab.home / ".local/state/waitfold")
    wait.holds()
    worker.say("Report A.")
    expect_reports(wait.result(), "Report A.")
