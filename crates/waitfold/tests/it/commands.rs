//! Commands as probes.

use std::fs;

use crate::support::*;

fn sh(script: &str, more: Value) -> Value {
    with(json!({"kind": "command", "argv": ["sh", "-c", script]}), more)
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_run_is_judged_by_its_exit_code_and_its_lines() {
    #[rustfmt::skip]
    let cases = [
        ("exit 3", json!({"exit_code": 3}), json!({"ready": [{"exit_code": 3}]})),
        ("test \"$PWD\" = \"$HOME\"", json!({"cwd": "~"}), json!({"status": "matched"})),
        ("cat", json!({}), json!({"status": "matched"})),
        ("echo up; exec sleep 600", json!({"text": "up"}), json!({"ready": [{"line": "up"}]})),
        ("echo up >&2", json!({"text": "up"}), json!({"ready": [{"line": "up"}]})),
        ("echo up; echo oops >&2", json!({"text": "up", "fail_text": "oops"}), json!({"failed": [{"line": "oops"}]})),
        ("sleep 600 & exit 0", json!({}), json!({"ready": [{"exit_code": 0}]})),
        ("seq 100000; echo end", json!({"text": "end", "probe_timeout": "1m"}), json!({"ready": [{"line": "end"}]})),
    ];
    for (script, more, expected) in cases {
        assert_has(&Sandbox::new().wait(json!({"targets": [sh(script, more)], "interval": 0.05})), expected);
    }
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_run_that_hangs_is_ended_and_followed_by_another() {
    let sandbox = Sandbox::new();
    let probe = sh("echo >> tries; exec sleep 600", json!({"probe_timeout": 0.5}));
    let _wait = sandbox.waiter(json!({"targets": [probe], "interval": 0.05})).spawn();
    until("it has run twice", || fs::read(sandbox.path("tries")).is_ok_and(|tries| tries.len() > 1));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_complaint_is_no_proof_and_is_shown() {
    let sandbox = Sandbox::new();
    let probe = sh("echo $$ > pid; echo 'no such thing: up' >&2; exit 1", json!({"text": "up"}));
    // The card of a run that is still going has no exit code, so there is only one run.
    let wait = sandbox.block(json!({"targets": [probe], "interval": "1h"}));
    let pid = until_some("it runs", || fs::read_to_string(sandbox.path("pid")).ok()?.trim().parse().ok());
    until("it has ended", || !is_alive(pid));
    let card = wait.blocked().cancel()["pending"][0].take();
    assert_has(&card, json!({"exit_code": 1, "stderr": "no such thing: up"}));
}

#[test]
fn arguments_are_never_read_by_a_shell() {
    let (sandbox, words) = (Sandbox::new(), "$(touch x); `touch x` * $HOME");
    let result = sandbox.wait(json!({"targets": [{"kind": "command", "argv": ["echo", words], "text": "touch"}]}));
    assert_eq!(result["ready"][0]["line"], words);
    assert!(!sandbox.path("x").exists());
}

#[test]
fn a_probe_that_can_never_run_is_an_error_at_once() {
    let sandbox = Sandbox::new();
    sandbox.write("plain", "#!/bin/sh\n");
    for (probe, cause) in [
        (json!({"argv": ["no-such-program"]}), "no program"),
        (json!({"argv": ["ls -l"]}), "no shell"),
        (json!({"argv": ["./plain"]}), "plain"),
        (json!({"argv": ["true"], "cwd": "absent"}), "cwd"),
    ] {
        let (probe, file) = (with(json!({"kind": "command"}), probe), json!({"kind": "file", "path": "absent"}));
        assert_refused(&sandbox.wait(json!({"targets": [probe]})), cause);
        assert_refused(&sandbox.wait(json!({"targets": [file], "wake_on": [probe]})), "wake_on[0]");
    }
}

/// A probe with a child that ignores SIGTERM and a grandchild in another process group, where `timeout` puts it. Once
/// all three have noted their pids, it goes on with `then`.
fn family(then: &str) -> Value {
    let script = r#"echo $$ >> pids
        sh -c 'trap "" TERM; echo $$ >> pids; exec sleep 600' &
        timeout 600 sh -c 'echo $$ >> pids; exec sleep 600' &
        until [ "$(wc -l < pids)" -ge 3 ]; do sleep 0.01; done"#;
    json!({"targets": [sh(&format!("{script}\n{then}"), json!({"probe_timeout": "1h"}))]})
}

#[track_caller]
fn assert_family_ends(sandbox: &Sandbox, end: impl FnOnce()) {
    let pids: Vec<u32> = until_some("the probe has started", || {
        let pids = fs::read_to_string(sandbox.path("pids")).ok()?;
        (pids.lines().count() == 3).then(|| pids.lines().map(|pid| pid.parse().unwrap()).collect())
    });
    end();
    until("nothing of the probe is left", || !pids.iter().copied().any(is_alive));
    fs::remove_file(sandbox.path("pids")).unwrap();
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn nothing_of_a_probe_outlives_a_signal() {
    let sandbox = Sandbox::new();
    for signal in [SIGHUP, SIGINT, SIGTERM, SIGKILL] {
        let wait = sandbox.block(family("wait"));
        assert_family_ends(&sandbox, || wait.send(signal));
        assert_eq!(wait.finish().code, (signal != SIGKILL).then_some(128 + signal));
    }
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn nothing_of_a_probe_outlives_a_verdict() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.wait(family("exit 0"))["status"], "matched");
    assert_family_ends(&sandbox, || {});

    let wait = sandbox.block(with(family("wait"), json!({"wake_on": [{"kind": "signal", "key": "stop"}]})));
    assert_family_ends(&sandbox, || _ = sandbox.signal("stop", &[]));
    assert_eq!(wait.result()["status"], "interrupted");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_child_in_a_session_of_its_own_ends_with_its_probe() {
    let sandbox = Sandbox::new();
    let script = "setsid sh -c 'sleep 600 & printf \"%s\\n\" $PPID $$ $! > pids; wait' & wait";
    let wait = sandbox.block(json!({"targets": [sh(script, json!({"probe_timeout": "1h"}))]}));
    assert_family_ends(&sandbox, || wait.send(SIGTERM));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn nothing_of_a_probe_outlives_its_mcp_call() {
    let sandbox = Sandbox::new().with_env("WAITFOLD_ALLOW", "all");
    let endings: [fn(&mut Mcp, u64); 4] = [
        Mcp::cancel,
        |mcp, _| drop(mcp.server.child.stdin.take()),
        |mcp, _| mcp.server.send(SIGTERM),
        |mcp, _| mcp.server.send(SIGKILL),
    ];
    for end in endings {
        let mut mcp = sandbox.mcp();
        let call = mcp.block(family("wait"));
        assert_family_ends(&sandbox, || end(&mut mcp, call));
    }
}

#[test]
fn the_deadline_ends_a_probe_that_hangs() {
    let request = json!({"targets": [sh("exec sleep 600", json!({"probe_timeout": "1h"}))], "timeout": "100ms"});
    assert_eq!(Sandbox::new().waiter(request).run().exits(124).json()["status"], "timed_out");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_word_that_only_a_shell_would_expand_is_refused() {
    let sandbox = Sandbox::new();
    for line in ["test ! -e ~/p", "test ! -e *.json", r#"test -n "$NOPE""#, "test ! -e ${HOME}/p"] {
        assert_refused(&sandbox.run(&["--json", "wait", "--command", line]).exits(2).json(), "no shell expands it");
    }
    for line in ["sh -c '$HOME/absent || true'", "find . -name *.json", "awk $NF /dev/null"] {
        sandbox.run(&["wait", "--command", line]).success();
    }
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_run_that_exits_badly_shows_its_cause_and_not_its_last_lines() {
    let script = "echo 'cart.c:3:9: error: no price'; seq -f 'test %g ... ok' 300; exit 1";
    let result = Sandbox::new().wait(json!({"targets": [sh(script, json!({}))], "interval": 60, "timeout": 3}));
    assert_has(&result, json!({"pending": [{"exit_code": 1, "stdout": "cart.c:3:9: error: no price\n…"}]}));
}
