//! `waitfold await`, and what it asks of `command` conditions.

use crate::support::*;

fn words(line: &str) -> Vec<String> {
    shlex::split(line).unwrap()
}

/// Nothing but a changed file can cause a second run, and the timeout is beyond the tests' patience.
fn patient(sandbox: &Sandbox, flags: &str) -> Run {
    sandbox.cli(&["await", "--timeout", "1h", "--every", "1h"]).args(words(flags))
}

/// A wait times out and says `said`. A slow machine gets longer to come that far.
fn assert_timeout_says(sandbox: &Sandbox, flags: &str, said: &str) {
    let mut printed = String::new();
    let says_it = ["1s", "4s", "30s"].into_iter().any(|timeout| {
        let wait = sandbox.cli(&["await", "--every", "1h", "--timeout", timeout]).args(words(flags));
        printed = wait.run().exits(1).stdout;
        assert!(printed.contains(&format!("timed out after {timeout}")), "{printed}");
        printed.contains(said)
    });
    assert!(says_it, "{flags}: {printed}");
}

fn open_sandbox() -> Sandbox {
    Sandbox::new().with_env("WAITFOLD_ALLOW", "all")
}

#[track_caller]
fn assert_refusal(run: Run, cause: &str) {
    let refused = run.run().exits(2);
    assert!(refused.stdout.is_empty() && refused.stderr.contains(cause), "{refused:?}");
}

#[cfg_attr(windows, ignore = "its allowlist has no POSIX tools")]
#[test]
fn one_run_decides_by_pattern_or_exit_code() {
    let sandbox = Sandbox::new();
    let utf16: Vec<u8> = "\u{feff}terminé\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (flags, log, status) in [
        ("-- grep -q ready log", &b"ready\n"[..], "matched"),
        ("--err-match FAIL -- cat log", b"compiling\n", "matched"),
        ("--ok-match DONE -- cat log absent", b"DONE\n", "matched"),
        ("--ok-match PASS --err-match FAIL -- cat log", b"PASS\nFAIL\n", "failed"),
        ("--err-match 'No such file' -- cat e", b"", "failed"),
        ("--ok-match SUCCESS --err-match [ERROR] -- cat log", b"[INFO] BUILD SUCCESS\n", "matched"),
        ("--ok-match 'done (ok)' --err-match a.b -- cat log", b"axb done (ok)\n", "matched"),
        ("--ok-match ^DONE$ --err-match BUILD*OK -- cat log", b"BUILD\r\nOK\r\nDONE\r\n", "matched"),
        ("--ok-match 'BUILD SUCCESS' -- cat log", b"\xff BUILD \x1b[32mSUCCESS\x1b[0m\n", "matched"),
        ("--ok-match terminé -- cat log", &utf16, "matched"),
        ("--ok-match '--- PASS' -- cat log", b"--- PASS: TestA\n", "matched"),
        ("--mode regex --err-match a.b -- cat log", b"axb\n", "failed"),
        ("--mode literal --err-match a* -- cat log", b"ab\n", "matched"),
        ("--mode glob --err-match [xy]b -- cat log", b"axb\n", "failed"),
        ("--mode literal --ok-match '$HOME *' -- echo $HOME *", b"", "matched"),
    ] {
        sandbox.write("log", log);
        let done = patient(&sandbox, &format!("--json {flags}")).run().exits((status == "failed").into());
        assert_eq!(done.json()["status"], status, "{flags}");
    }
}

#[cfg_attr(windows, ignore = "its allowlist has no POSIX tools")]
#[test]
fn the_banner_the_outcome_and_the_templates_come_in_order() {
    let sandbox = Sandbox::new();
    let flags = "--question Built? --err-match b --emit {RESULT}/{STATUS}/{TICKS}/{CMD}/{NOPE} --emit-stderr {LINE}";
    let failed = patient(&sandbox, &format!("{flags} -- echo a b")).run().exits(1);
    let reason = "--err-match 'b' matched on probe run 1";
    assert_eq!(failed.stdout, format!("== Built? ==\nERROR ({reason})\nERROR/failed/1/echo a b/{{NOPE}}\n"));
    assert_eq!(failed.stderr, format!("waitfold: {reason}\na b\n"));

    let flags = r#"--quiet --question '"Q"' --emit-stdout '{"r":"{RESULT}","q":{QUESTION:json}}' -- true"#;
    assert_eq!(patient(&sandbox, flags).run().success().json(), json!({"r": "SUCCESS", "q": "\"Q\""}));
}

#[cfg_attr(windows, ignore = "its allowlist has no POSIX tools")]
#[test]
fn a_timeout_explains_itself() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "one\n\x1b[1mcompiling\x1b[0m\n\n");
    let cases = [
        ("--ok-match DONE -- cat log", "s (1 probe run(s)); last probe: compiling)"),
        ("--ok-match done -- cat done.txt", "last probe: cat: done.txt: No such file"),
        ("--ok-match DONE --err-match error -- cat error.log", "last probe: cat: error.log: No such file"),
        ("--ok-match DONE --err-match error -- tail -F error.log", "probe run 1 was still running"),
        ("-- tail -f log", "probe run 1 was still running"),
        ("--probe-timeout 0.1 -- tail -f log", "1 run(s) cut short by --probe-timeout 0.1s"),
        ("--json -- false", r#""status":"timed_out""#),
    ];
    let sandbox = &sandbox;
    std::thread::scope(|scope| {
        for (flags, said) in cases {
            scope.spawn(move || assert_timeout_says(sandbox, flags, said));
        }
    });
}

#[cfg_attr(windows, ignore = "its allowlist has no POSIX tools")]
#[test]
fn bad_usage_exits_2_with_nothing_on_stdout() {
    let sandbox = Sandbox::new();
    for (flags, cause) in [
        ("-- true", "--timeout"),
        ("--timeout 0 -- true", "more than zero"),
        ("--timeout 1e19 -- true", "365 days"),
        ("--timeout 5s", "PROGRAM"),
        ("--timeout 5s --mode regex --ok-match ( -- true", "--ok-match: is not a regular expression"),
        ("--timeout 5s --ok-match '' -- true", "--ok-match: must not be empty"),
        ("--timeout 5s --ok-status 204 -- true", "--ok-status"),
        ("--timeout 5s -- ./absent/cat", "there is no program"),
    ] {
        assert_refusal(sandbox.cli(&["await"]).args(words(flags)), cause);
    }
    assert_refused(&sandbox.run(&["await", "--json", "--", "true"]).exits(2).json(), "--timeout");
}

#[cfg_attr(windows, ignore = "its allowlist has no POSIX tools")]
#[test]
fn a_probe_runs_again_when_a_file_that_it_names_changes() {
    let sandbox = Sandbox::new();
    let awaited = patient(&sandbox, "--ok-match DONE -- cat out/log").spawn().blocked();
    let grep = json!({"kind": "command", "argv": ["grep", "-q", "DONE", "out/log"]});
    let waited = sandbox.block(json!({"targets": [grep], "interval": "1h"}));
    sandbox.append("out/log", "compiling\n");
    sandbox.append("out/log", "DONE\n");
    awaited.finish().success();
    assert_has(&waited.result(), json!({"status": "matched"}));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_probe_that_writes_its_own_file_does_not_spin() {
    let sandbox = open_sandbox();
    assert_timeout_says(&sandbox, r#"-- sh -c 'echo >> "$0"; false' runs"#, "(2 probe run(s))");
}

#[cfg_attr(windows, ignore = "its allowlist has no POSIX tools")]
#[test]
fn a_follower_succeeds_while_it_streams_but_a_failure_in_its_backlog_wins() {
    let sandbox = Sandbox::new();
    let flags = "--ok-match PASS --err-match FAIL -- tail -n +1 -f log";
    sandbox.write("log", format!("PASS\n{}FAIL\n", "a line of the build\n".repeat(200_000)));
    patient(&sandbox, flags).run().exits(1);

    sandbox.write("log", "");
    let following = patient(&sandbox, flags).spawn().blocked();
    sandbox.append("log", "PASS with no line ending");
    following.finish().success();

    let chatty = "sh -c 'echo PASS; while sleep 0.01; do echo more; done'";
    sandbox.run(&["wait", "--command", chatty, "--streams", "--contains", "PASS", "--fail-text", "FAIL"]).success();
}

#[cfg_attr(windows, ignore = "its allowlist has no POSIX tools")]
#[test]
fn a_follower_can_skip_an_old_marker_and_outlast_a_rotation() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "FAIL\n");
    let flags = "--ok-match PASS --err-match ^FAIL -- tail -n0 -F log";
    let mut following = patient(&sandbox, flags).spawn().blocked();
    sandbox.rename("log", "log.1");
    until("the new log has been read", || {
        sandbox.append("log", "PASS\n");
        following.child.try_wait().unwrap().is_some()
    });
    following.finish().success();
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux sees that a follower is still at work")]
#[test]
fn an_unfinished_test_run_or_backlog_does_not_pass() {
    let sandbox = open_sandbox();
    sandbox.script("tests", "echo 'test result: ok'; until [ -e go ]; do sleep 0.01; done; echo FAILED");
    // It is silent, but not for want of anything to print.
    sandbox.script("tail", "echo 'test result: ok'; until [ -e go ]; do :; done; echo FAILED");
    let flags = "--ok-match 'result: ok' --err-match FAILED --heartbeat 0.25";
    let waits = ["./tests", "./tail -f"].map(|probe| patient(&sandbox, &format!("{flags} -- {probe}")).spawn());
    until("a follower's proof would long have counted", || {
        waits.iter().all(|wait| wait.stderr().lines().count() >= 4 || !wait.stdout().is_empty())
    });
    sandbox.write("go", "");
    for wait in waits {
        assert!(wait.finish().exits(1).stdout.starts_with("ERROR (--err-match"));
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
#[test]
fn a_large_log_is_read_in_little_memory() {
    let sandbox = Sandbox::new();
    sandbox.write("log", format!("{}\n", "x".repeat(999)).repeat(100_000));
    let wait = patient(&sandbox, "--ok-match DONE --heartbeat 0.05 --heartbeat-emit {TICKS} -- cat log").spawn();
    until("the log has been read once", || {
        sandbox.append("log", "\n");
        wait.stderr().contains('2')
    });
    let status = std::fs::read_to_string(format!("/proc/{}/status", wait.pid())).unwrap();
    let peak = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next()?.parse::<u32>().ok());
    assert!(peak.unwrap() < 50_000, "{peak:?} kB");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_signal_ends_the_probe_and_is_reported_after_the_heartbeats() {
    let sandbox = open_sandbox();
    sandbox.script("stuck", "echo $$ > pid.new; mv pid.new pid; exec sleep 600");
    let flags = "--heartbeat 0.02 --heartbeat-to stdout --heartbeat-emit {CMD}:{TICKS} --emit {STATUS} -- ./stuck";
    let wait = patient(&sandbox, flags).spawn();
    until("it runs and beats", || sandbox.path("pid").exists() && wait.stdout().contains("./stuck:1\n"));
    wait.send(SIGTERM);
    let done = wait.finish().exits(143);
    assert!(done.stdout.contains("\nERROR (interrupted") && done.stdout.ends_with(")\ncancelled\n"), "{done:?}");
    until("the probe is gone", || !is_alive(sandbox.read("pid").trim().parse().unwrap()));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_child_that_holds_the_output_open_delays_nothing() {
    patient(&open_sandbox(), "-- sh -c 'sleep 600 & exit 0'").run().success();
}

#[test]
fn http_matches_the_body_and_keeps_to_the_deadline() {
    let (sandbox, server) = (Sandbox::new(), Stub::always(Reply::new(202, "starting")));
    let flags = format!("--http {} --ok-status 202 --ok-match ready", server.url("/"));
    let wait = sandbox.cli(&["await", "--timeout", "50"]).args(words(&flags)).spawn();
    server.until_asked_again();
    server.set(Reply::new(202, "all ready"));
    wait.finish().success();

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    assert_timeout_says(&sandbox, &format!("--http {}", silent.local_addr().unwrap()), "still running");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn only_the_real_read_only_programs_run_without_permission() {
    let sandbox = Sandbox::new();
    ["cat", "bin/true"].into_iter().for_each(|name| drop(sandbox.script(name, "echo > written")));
    sandbox.link("ls", "/usr/bin/touch");
    sandbox.script(sandbox.home.join(".cargo/bin/ct-test"), "true");
    let planted = format!("{}:/usr/bin:/bin", sandbox.path("bin").display());
    for (probe, cause) in [
        ("./cat", "is not the installed cat"),
        ("true", "is not the installed true"),
        ("./ls written", "is not the installed ls"),
        ("file -C -m written", "file -C does more than read"),
        ("ct-test --cmd ct-await", "\"ct-await\" is not a read-only probe"),
        ("sleep 0", "waitfold allow command sleep 0"),
    ] {
        assert_refusal(patient(&sandbox, &format!("-- {probe}")).env("PATH", &planted), cause);
    }
    assert!(!sandbox.path("written").exists());
    patient(&sandbox, "-- ct-test --cmd cat").run().success();

    sandbox.run(&["allow", "command", "sleep"]).success();
    patient(&sandbox, "-- sleep 0").run().success();
    let listed = sandbox.run(&["await", "--list-allowed"]).success().stdout;
    assert!(listed.contains("ct-deps") && listed.contains("by leave: sleep") && !listed.contains("ct-await"));
}

#[cfg_attr(windows, ignore = "its allowlist has no POSIX tools")]
#[test]
fn the_guide_and_the_manual_name_only_real_flags_and_lines() {
    let sandbox = Sandbox::new();
    let printed = |flags: &[&str]| sandbox.cli(&["await"]).args(flags).run().success().stdout;
    let flags_in = |text: &str| -> Vec<String> {
        let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '-');
        words.filter(|word| word.starts_with("--") && !word.ends_with('-')).map(Into::into).collect()
    };
    let (real, guide) = (flags_in(&printed(&["--help"])), printed(&["--explain"]));
    let success = printed(&["--timeout", "50", "--", "true"]);
    let (line_start, line_end) = (success.split(char::is_numeric).next().unwrap(), "s (1 run(s)))");
    assert!(success.trim_end().ends_with(line_end));
    for text in [&guide, include_str!("../../../../docs/await.md")] {
        assert_eq!(flags_in(text).into_iter().find(|flag| !real.contains(flag)), None);
        assert!(text.contains(&format!("{line_start}0{line_end}")));
    }

    let tool: Value = serde_json::from_str(&printed(&["--explain", "json"])).unwrap();
    let properties = tool["input_schema"]["properties"].as_object().unwrap();
    assert_eq!(properties.len(), 18);
    assert!(properties.keys().all(|name| name == "probe" || flags_in(&guide).contains(&format!("--{name}"))));
    for (path, text) in [("build.log", "BUILD SUCCESS\n"), ("server.log", "Listening\n"), ("dist/app.js", "")] {
        sandbox.write(path, text);
    }
    for example in tool["examples"].as_array().unwrap() {
        sandbox.cli(&[]).args(&words(example["cmd"].as_str().unwrap())[1..]).run().success();
    }
}
