"""Jobs in each host's sandbox, and the form that asks the user for permission."""

from harness.claude import Claude
from harness.codex import Codex
from harness.lab import expect, scenario_for

NEEDS = ["codex", "claude"]


def sandboxed_claude(lab):
    return Claude(lab, settings={"sandbox": {"enabled": True, "failIfUnavailable": True}})


in_both_hosts = scenario_for(codex=Codex, claude=sandboxed_claude)


def start_job(host, script):
    host.main.call(host.shell(f"waitfold run --name build -- sh -c '{script}'", background=True)).output()


@in_both_hosts
def one_call_to_start_and_one_to_collect(lab, make_host):
    host = make_host(lab).start()
    before = len(host.main.requests)
    start_job(host, f"touch ~/outside; {lab.held_command('go')}; echo last words; exit 7")
    wait = host.wait(jobs=["build"])
    wait.holds()
    lab.release("go")
    result = wait.result()
    expect(result, "failed", failed=["exited"])
    [card] = result["failed"]
    assert card["exit_code"] == 7 and card["output"].endswith("Read-only file system\nlast words"), card
    assert len(host.main.requests) - before == 2


@in_both_hosts
def kill_from_another_sandbox(lab, make_host):
    host = make_host(lab).start()
    start_job(host, '(trap "touch told; exit" TERM; echo up; sleep 600 & wait) & wait')
    expect(host.wait(targets=[{"kind": "job", "name": "build", "text": "up"}]).result(), "matched", ready=["running"])
    assert "killed" in host.main.call(host.shell("waitfold kill build")).output()
    expect(host.wait(jobs=["build"]).result(), "failed", failed=["killed"])
    assert (lab.project / "told").exists()


@in_both_hosts
def a_shell_waits_for_its_own_process(lab, make_host):
    """In Claude Code's sandbox, /proc has other pids than the shell."""
    host = make_host(lab).start()
    line = "sleep 600 & waitfold wait --process $! --timeout 1; waitfold wait --process-match 'sleep 600' --timeout 1"
    output = host.main.call(host.shell(f'{line} | grep -c "pid $!"; kill $!')).output().replace("\\n", "\n")
    assert "running" in output and "\n1" in output, output


@in_both_hosts
def what_a_sandbox_cannot_do_is_refused(lab, make_host):
    host = make_host(lab).start()
    assert "drop --detach" in host.main.call(host.shell("waitfold run --detach -- true")).output()
    outside = lab.spawn("sleep", "600")
    assert "cannot be seen" in host.main.call(host.shell(f"waitfold wait --process {outside.pid}")).output()
    wait = host.wait(targets=[{"kind": "process", "match": "sleep 600"}])
    wait.holds()
    outside.kill()
    expect(wait.result(), "matched", ready=["exited"])


def wait_for_a_command(host):
    return host.wait(targets=[{"kind": "command", "argv": ["touch", "ran"]}])


@in_both_hosts
def no_permission_without_a_person(lab, make_host):
    result = wait_for_a_command(make_host(lab).start()).result()
    assert "waitfold allow command touch ran" in result["reason"], result
    assert not (lab.project / "ran").exists()


@scenario_for(
    codex=(Codex, ["Enter"], ["Down", "Enter"]),
    claude=(sandboxed_claude, ["Escape"], ["Right", "Down", "Space", "Enter", "Enter"]),
)
def a_person_refuses_and_then_gives_permission(lab, variant):
    make_host, refuse, allow_once = variant
    host = make_host(lab).start(interactive=True)
    for keys, status in [(refuse, "error"), (allow_once, "matched")]:
        wait = wait_for_a_command(host)
        host.shows("- run touch ran")
        for key in keys:
            # Keys that come together are taken as pasted text.
            assert not wait.ends_within(1)
            host.press(key)
        assert wait.result()["status"] == status
        assert (lab.project / "ran").exists() == (status == "matched")
