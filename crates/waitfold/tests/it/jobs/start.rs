//! `wait -- COMMAND` and `wait --start`.

use super::*;

/// `wait` with a server that writes its pid, and then runs `script`.
fn with_server(sandbox: &Sandbox, script: &str, rest: &[&str]) -> Run {
    sandbox.script("server", &format!("{PRELUDE}echo $$ > server.pid; {script}"));
    sandbox.cli(&["wait", "--start", "./server"]).args(rest)
}

#[test]
fn a_command_runs_only_after_a_match_and_has_stdout_and_the_exit_code() {
    let sandbox = Sandbox::new();
    let wait =
        |timeout| sandbox.cli(&["wait", "--signal", "go", "--timeout", timeout, "--", "sh", "-c", "cat; exit 7"]);
    assert_eq!(wait(ONE_LOOK).stdin("input").run().exits(124).stdout, "");
    sandbox.signal("go", &[]);
    let ran = wait("1m").stdin("input").run().exits(7);
    assert!(ran.stdout == "input" && ran.stderr.contains("matched"), "{ran:?}");

    let woken = json!({"targets": [{"kind": "signal", "key": "never"}], "wake_on": [{"kind": "signal", "key": "go"}]});
    sandbox.waiter(woken).args(["--", "touch", "ran"]).run().exits(3);
    assert!(!sandbox.path("ran").exists());
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_server_lives_for_as_long_as_the_command_and_no_longer() {
    let sandbox = Sandbox::new();
    let script = "setsid sleep 600 & echo $! > worker.pid; echo ready; read -r line";
    let rest = ["--contains", "ready", "--", "sh", "-c", "kill -0 $(cat server.pid) && exit 5"];
    with_server(&sandbox, script, &rest).run().exits(5);
    assert_eq!(["server.pid", "worker.pid"].map(|file| is_alive(pid_in(&sandbox, file))), [false, false]);
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn what_a_server_writes_at_once_is_new_to_the_wait() {
    let sandbox = Sandbox::new();
    let rest = ["--label", "api", "--file", "log", "--new-only", "--contains", "up"];
    sandbox.write("log", "up\n");
    with_server(&sandbox, "echo up >> log; hold never", &rest).run().success();
    // With no command, it is left running.
    assert_has(&sandbox.run(&["kill", "api"]).json(), json!({"state": "killed"}));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_crash_at_the_start_fails_the_wait_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let script = "sleep 600 & echo $! > worker.pid; echo 'error: port in use'; exit 3";
    let failed = with_server(&sandbox, script, &["--quiet", "--file", "never", "--", "touch", "ran"]).run().exits(1);
    assert!(failed.stderr.contains("error: port in use"), "{failed:?}");
    assert!(!sandbox.path("ran").exists() && !is_alive(pid_in(&sandbox, "worker.pid")));
    let missing = sandbox.run(&["wait", "--start", "no-such-program", "--file", "."]).exits(1).json();
    assert_has(&missing, json!({"failed": [{"label": "no-such-program", "exit_code": 127}]}));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_server_ends_however_the_wait_or_the_command_is_ended() {
    for signal in [SIGINT, SIGTERM, SIGKILL] {
        for is_up in [false, true] {
            let sandbox = Sandbox::new();
            let script = format!("{} hold never", if is_up { "echo ready;" } else { "" });
            // Nothing is left to end the command's own children after SIGKILL.
            let test = match signal {
                SIGKILL => "echo $$ > test.pid; exec sleep 600",
                _ => "sleep 600 & echo $! > test.pid; wait",
            };
            let rest = ["--contains", "ready", "--", "sh", "-c", test];
            let running = with_server(&sandbox, &script, &rest).spawn();
            let pids = ["server.pid", if is_up { "test.pid" } else { "server.pid" }].map(|file| pid_in(&sandbox, file));
            running.send(signal);
            let ended = running.finish();
            assert!(ended.signal == Some(signal) || ended.code == Some(128 + signal), "{ended:?}");
            if signal == SIGKILL {
                until("both have ended", || !pids.into_iter().any(is_alive));
            }
            assert_eq!(pids.map(is_alive), [false, false], "signal {signal}");
        }
    }
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_crash_during_the_command_is_told_of() {
    let sandbox = Sandbox::new();
    let test = format!("touch go; {BINARY} wait --job server >/dev/null");
    let script = "echo ready; hold go; echo 'error: out of memory'; exit 9";
    let ran = with_server(&sandbox, script, &["--contains", "ready", "--", "sh", "-c", &test]).run().exits(1);
    assert!(ran.stderr.contains("job server exited 9") && ran.stderr.contains("out of memory"), "{ran:?}");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn nothing_is_started_for_a_wait_that_is_refused() {
    let sandbox = Sandbox::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = listener.local_addr().unwrap().to_string();
    for rest in [
        &["--regex", "("][..],
        &["--", "true"],
        &["--file", "x", "--any"],
        &["--timeout", "soon"],
        &["--start", "a && b"],
        &["--start", "A=1 b", "--contains", "x"],
        &["--tcp", &taken],
    ] {
        with_server(&sandbox, "true", rest).run().exits(2);
    }
    assert_eq!(sandbox.run(&["jobs"]).json(), json!({"jobs": []}));
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux finds an orphan")]
#[test]
fn what_a_launcher_left_behind_ends_with_a_wait_that_is_killed() {
    let sandbox = Sandbox::new();
    let script = "sleep 600 & echo $! > daemon.pid; echo ready; hold go";
    let test = format!("touch go; {BINARY} wait --job server >/dev/null; echo $$ > test.pid; exec sleep 600");
    let running = with_server(&sandbox, script, &["--contains", "ready", "--", "sh", "-c", &test]).spawn();
    let [_, daemon] = ["test.pid", "daemon.pid"].map(|file| pid_in(&sandbox, file));
    assert!(is_alive(daemon));
    drop(running);
    until("the daemon has ended", || !is_alive(daemon));
}
