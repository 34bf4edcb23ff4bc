//! Paths and logs.

use std::fs;
use std::time::{Duration, Instant};

use crate::support::*;

fn file(path: &str, more: Value) -> Value {
    with(json!({"kind": "file", "path": path}), more)
}

fn ready_line(path: &str) -> Value {
    json!({"targets": [file(path, json!({"text": "ready"}))]})
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

#[test]
fn a_log_matches_however_it_was_saved() {
    let logs: [(&str, Vec<u8>); 9] = [
        ("plain", "boot\nprêt now\n".into()),
        ("unended", "boot\nprêt now".into()),
        ("crlf", "boot\r\nprêt now\r\n".into()),
        ("progress bar", "10%\r99%\rprêt now\n".into()),
        ("bom", "\u{feff}prêt now\n".into()),
        ("colour", "\x1b[1;32mpr\x1b[0mêt\x1b[K now\x1b[0m\n".into()),
        ("binary", [b"\0\xff\xfe\n", "prêt now\n".as_bytes()].concat()),
        ("utf-16le", utf16("boot\r\nprêt now\r\n", u16::to_le_bytes)),
        ("utf-16be", utf16("boot\r\nprêt now\r\n", u16::to_be_bytes)),
    ];
    let sandbox = Sandbox::new();
    for (name, bytes) in logs {
        sandbox.write(name, bytes);
        for matcher in [json!({"text": "prêt now"}), json!({"regex": r"^pr.t \w+$"})] {
            assert_has(
                &sandbox.look(file(name, matcher)),
                json!({"status": "matched", "ready": [{"line": "prêt now"}]}),
            );
        }
        for miss in ["pr.t", "PRÊT"] {
            assert_eq!(sandbox.look(file(name, json!({"text": miss})))["status"], "timed_out", "{name}");
        }
    }
}

type Step = fn(&Sandbox);

#[test]
fn a_log_is_followed_by_its_path() {
    if is_skipped_under_wine("Wine's CreateSymbolicLinkW is a stub") {
        return;
    }
    #[rustfmt::skip]
    let stories: [(&str, &[Step]); 12] = [
        ("a line in two writes", &[|s| s.append("a/b/log", "rea"), |s| s.append("a/b/log", "dy\n")]),
        ("truncated", &[|s| drop(s.write("a/b/log", "")), |s| s.append("a/b/log", "ready\n")]),
        ("rewritten at its old size", &[|s| drop(s.write("a/b/log", "ready\n"))]),
        ("rewritten longer", &[|s| drop(s.write("a/b/log", "ready\nand a good deal more\n"))]),
        ("rotated", &[|s| s.rename("a/b/log", "a/b/log.1"), |s| s.append("a/b/log", "ready\n")]),
        ("written after its rotation", &[|s| s.rename("a/b/log", "a/b/log.1"), |s| s.append("a/b/log.1", "ready\n")]),
        ("replaced", &[|s| s.rename(s.write("next", "ready\n"), "a/b/log")]),
        ("replaced by a link", &[|s| s.link("a/b/log", s.write("x/real", "")), |s| s.append("x/real", "ready\n")]),
        ("a dangling link", &[|s| s.link("a/b/log", "../../x/y"), |s| s.append("x/y", "ready\n")]),
        ("its folders made anew", &[|s| fs::remove_dir_all(s.path("a")).unwrap(), |s| s.append("a/b/log", "ready\n")]),
        ("a folder far above swapped", &[|s| s.append("new/b/log", "ready\n"), |s| s.rename("a", "old"), |s| s.rename("new", "a")]),
        ("changed with no event", &[|s| fs::hard_link(s.path("a/b/log"), s.tmp.join("l")).unwrap(), |s| s.append(s.tmp.join("l"), "ready\n")]),
    ];
    // Started together, since some are only noticed by the slow recheck.
    let waits = stories.map(|(name, steps)| {
        let sandbox = Sandbox::new();
        sandbox.write("a/b/log", "start\n");
        let mut wait = sandbox.block(ready_line("a/b/log"));
        for step in steps {
            wait.until_blocked();
            step(&sandbox);
        }
        (name, wait, sandbox)
    });
    for (name, wait, _sandbox) in waits {
        assert_eq!(wait.result()["ready"][0]["line"], "ready", "{name}");
    }
}

#[test]
fn a_path_may_lie_in_folders_that_come_and_go() {
    let sandbox = Sandbox::new();
    let mut wait = sandbox.block(json!({"targets": [file("a/b/c/out", json!({}))]}));
    fs::create_dir(sandbox.path("a")).unwrap();
    wait.until_blocked();
    fs::remove_dir(sandbox.path("a")).unwrap();
    wait.until_blocked();
    let out = sandbox.write("a/b/c/out", "");
    assert_has(&wait.result(), json!({"status": "matched", "ready": [{"path": out}]}));
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs namespaces")]
#[test]
fn files_and_signals_are_noticed_when_inotify_has_run_out() {
    if !can_unshare() {
        return;
    }
    for limit in ["max_inotify_instances", "max_inotify_watches"] {
        let sandbox = Sandbox::new();
        let request = json!({"targets": [file("a/log", json!({"text": "ready"})), {"kind": "signal", "key": "go"}]});
        let limited = sandbox.unshared(&format!("echo 0 > /proc/sys/user/{limit}"), &["wait"]);
        let wait = limited.stdin(request.to_string()).spawn().blocked();
        sandbox.write("a/log", "ready\n");
        sandbox.signal("go", &[]);
        assert_eq!(wait.result()["status"], "matched");
    }
}

#[test]
fn states_must_hold_together() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "");
    sandbox.write("lock", "");
    let targets = [file("a", json!({})), file("lock", json!({"event": "missing"}))];
    let mut wait = sandbox.block(json!({"targets": targets}));
    for name in ["a", "lock"] {
        fs::remove_file(sandbox.path(name)).unwrap();
    }
    wait.until_blocked();
    sandbox.write("a", "");
    assert_has(&wait.result(), json!({"status": "matched", "progress": {"ready": 2}}));
}

#[test]
fn a_change_counts_from_the_start_of_the_first_wait() {
    let changes: [Step; 3] = [
        |sandbox| sandbox.append("out", "more"),
        |sandbox| sandbox.rename(sandbox.write("next", "old"), "out"),
        |sandbox| fs::remove_file(sandbox.path("out")).unwrap(),
    ];
    for change in changes {
        let sandbox = Sandbox::new();
        sandbox.write("out", "old");
        let first = sandbox.block(json!({"targets": [file("out", json!({"event": "changed"}))]})).cancel();
        change(&sandbox);
        let resumed = sandbox.waiter(first["continue_wait"].clone()).cwd(&sandbox.tmp).run().json();
        assert_has(&resumed, json!({"status": "matched", "deadline": first["deadline"]}));
    }
}

#[test]
fn new_only_skips_what_was_there() {
    let utf8 = |text: &str| text.as_bytes().to_vec();
    let wide = |text| utf16(text, u16::to_le_bytes);
    for (old, new) in [(utf8("ready 1\n"), utf8("ready 2\n")), (wide("ready 1\n"), wide("ready 2\n")[2..].to_vec())] {
        let sandbox = Sandbox::new();
        sandbox.write("log", old);
        let mut wait = sandbox.block(json!({"targets": [file("log", json!({"text": "ready", "new_only": true}))]}));
        sandbox.program("touch").arg("log").run().success();
        wait.until_blocked();
        sandbox.append("log", new);
        assert_eq!(wait.result()["ready"][0]["line"], "ready 2");
    }
}

#[test]
fn new_only_does_not_take_the_rest_of_an_old_line_for_a_new_one() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "not ");
    let wait = sandbox.block(json!({"targets": [file("log", json!({"regex": "^ready", "new_only": true}))]}));
    sandbox.append("log", "ready yet\nready now\n");
    assert_eq!(wait.result()["ready"][0]["line"], "ready now");
}

#[test]
fn a_touch_does_not_make_a_continuation_repeat_a_wake_line() {
    let sandbox = Sandbox::new();
    let wake = file("log", json!({"text": "ERROR", "settle": 0.3}));
    let wait = sandbox.block(json!({"targets": [file("done", json!({}))], "wake_on": [wake]}));
    sandbox.write("log", "ERROR 1\n");
    // The first touch may come before the line has been read.
    (0..3).for_each(|_| drop(sandbox.program("touch").arg("log").run().success()));
    let first = wait.result();
    sandbox.append("log", "ERROR 2\n");
    assert_has(&sandbox.wait(first["continue_wait"].clone()), json!({"triggered": [{"line": "ERROR 2"}]}));
}

#[test]
fn a_file_settles_only_after_its_last_change() {
    let sandbox = Sandbox::new();
    for matcher in [json!({}), json!({"text": "chunk"})] {
        sandbox.write("out", "chunk\n");
        let unsettled = sandbox.look(file("out", with(matcher.clone(), json!({"settle": "1h"}))));
        assert_has(&unsettled, json!({"status": "timed_out", "pending": [{"note": "it has not settled yet"}]}));

        fs::remove_file(sandbox.path("out")).unwrap();
        let wait = sandbox.block(json!({"targets": [file("out", with(matcher, json!({"settle": 0.3})))]}));
        let before_write = Instant::now();
        sandbox.append("out", "chunk\n");
        assert_eq!(wait.result()["status"], "matched");
        assert!(before_write.elapsed() >= Duration::from_millis(290));
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs libfaketime")]
#[test]
fn each_change_starts_the_settle_time_again() {
    let Some(clock) = Clock::stopped() else { return };
    for matcher in [json!({}), json!({"text": "chunk"})] {
        let sandbox = Sandbox::new();
        sandbox.write("out", "chunk\n");
        clock.stop_ahead(0);
        let request = json!({"targets": [file("out", with(matcher, json!({"settle": "1h"})))], "timeout": "90m"});
        let mut wait = clock.govern(sandbox.waiter(request)).spawn().blocked();
        clock.stop_ahead(50);
        sandbox.append("out", "chunk\n");
        wait.until_blocked();
        clock.stop_ahead(91);
        assert_has(&wait.result(), json!({"status": "timed_out", "pending": [{"note": "it has not settled yet"}]}));
    }
}

#[test]
fn failure_beats_proof_wherever_it_stands() {
    let sandbox = Sandbox::new();
    let target = file("log", json!({"text": "ready", "fail_regex": "^FATAL"}));
    let far_apart = format!("ready\n{}FATAL x\n", "filler\n".repeat(50_000));
    for log in ["FATAL x\nready\n", "ready\nFATAL x\n", "ready\nFATAL x", &far_apart] {
        sandbox.write("log", log);
        let result = sandbox.waiter(json!({"targets": [target]})).run().exits(1).json();
        assert_has(&result, json!({"status": "failed", "failed": [{"line": "FATAL x"}], "ready": null}));
    }
    sandbox.write("log", "ready\n");
    let wait = sandbox.block(json!({"targets": [target, file("other", json!({}))]}));
    sandbox.append("log", "FATAL later\n");
    assert_has(&wait.result(), json!({"status": "failed", "failed": [{"line": "FATAL later"}]}));
}

#[test]
fn each_wake_line_is_delivered_once() {
    let sandbox = Sandbox::new();
    let wake = file("log", json!({"text": "ERROR"}));
    let mut request = json!({"targets": [file("done", json!({}))], "wake_on": [wake]});
    let mut deliver = |lines: &[&str]| {
        for line in lines {
            let mut result = sandbox.wait(request.take());
            assert_has(&result, json!({"status": "interrupted", "triggered": [{"line": line}]}));
            request = result["continue_wait"].take();
        }
        request = sandbox.block(request.take()).cancel()["continue_wait"].take();
    };
    sandbox.write("log", "ERROR 1\r\nfine\r\nERROR 2\r\nERROR 2\r\n");
    deliver(&["ERROR 1", "ERROR 2", "ERROR 2"]);
    sandbox.append("log", "ERROR 3");
    deliver(&["ERROR 3"]);
    sandbox.append("log", "\nERROR 4\n");
    deliver(&["ERROR 4"]);
    sandbox.rename(sandbox.write("next", "ERROR 5\nERROR 6\n"), "log");
    deliver(&["ERROR 5", "ERROR 6"]);
}

#[cfg_attr(windows, ignore = "a log is not kept open, so one that was replaced cannot be read")]
#[test]
fn a_wake_line_just_before_a_rotation_hides_nothing_in_the_new_log() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "start\n");
    let wake = file("log", json!({"text": "ERROR"}));
    let wait = sandbox.block(json!({"targets": [file("done", json!({}))], "wake_on": [wake]}));
    wait.send(SIGSTOP);
    sandbox.append("log", "ERROR old\n");
    sandbox.rename(sandbox.write("next", "ERROR new\nand enough to pass the old offset\n"), "log");
    wait.send(SIGCONT);
    let first = wait.result();
    assert_eq!(first["triggered"][0]["line"], "ERROR old");
    let second = sandbox.wait(with(first["continue_wait"].clone(), json!({"timeout": ONE_LOOK, "deadline": null})));
    assert_eq!(second["triggered"][0]["line"], "ERROR new", "{second}");
}

#[test]
fn a_failure_in_a_log_that_was_rotated_between_two_calls_still_wins() {
    let sandbox = Sandbox::new();
    sandbox.write("app.log", "FATAL last week\n");
    let first = sandbox.look(file("app.log", json!({"text": "ready", "fail_text": "FATAL", "new_only": true})));
    sandbox.append("app.log", "FATAL now\n");
    sandbox.rename("app.log", "app.1.log");
    sandbox.write("app.log", "ready\n");
    let second = sandbox.wait(with(first["continue_wait"].clone(), json!({"timeout": ONE_LOOK})));
    assert_has(&second, json!({"status": "failed", "failed": [{"line": "FATAL now"}]}));
}

#[cfg_attr(windows, ignore = "needs POSIX tools")]
#[test]
fn what_is_no_log_is_refused_at_once() {
    let sandbox = Sandbox::new();
    sandbox.program("mkfifo").arg("pipe").run().success();
    for path in ["pipe", ".", "/dev/zero", "a\0b"] {
        assert_refused(&sandbox.wait(ready_line(path)), "targets[0].path");
    }
}

#[test]
fn one_file_under_two_names_is_no_quorum() {
    if is_skipped_under_wine("Wine's CreateSymbolicLinkW is a stub") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("dir/a", "");
    sandbox.link("link", "dir/a");
    for other in ["./dir/a", "dir/../dir/a", "dir//a", "link", "~/../project/dir/a"] {
        let targets = ["dir/a", other, "absent"].map(|path| file(path, json!({})));
        assert_refused(&sandbox.wait(json!({"targets": targets, "quorum": 2, "timeout": ONE_LOOK})), "targets[1]");
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
#[test]
fn only_the_new_bytes_of_a_log_are_read() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "filler\n".repeat(1 << 20));
    let mut wait = sandbox.block(ready_line("log"));
    for _ in 0..5 {
        sandbox.append("log", "more\n");
        wait.until_blocked();
    }
    let counters = sandbox.read(format!("/proc/{}/io", wait.pid()));
    let bytes_read: usize = counters.split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!((7 << 20..8 << 20).contains(&bytes_read), "{bytes_read}");
}

#[cfg_attr(windows, ignore = "no name may hold a star")]
#[test]
fn a_star_is_refused_unless_it_is_part_of_a_real_name() {
    let sandbox = Sandbox::new();
    sandbox.write("dist/a.lock", "");
    for more in [json!({}), json!({"event": "missing"}), json!({"text": "x"})] {
        assert_refused(&sandbox.look(file("dist/*.lock", more)), "patterns are not expanded");
    }
    let real = sandbox.write("a*b", "");
    let first = sandbox.block(json!({"targets": [file("a*b", json!({"event": "missing"}))]})).cancel();
    fs::remove_file(real).unwrap();
    assert_eq!(sandbox.wait(first["continue_wait"].clone())["status"], "matched");
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs libfaketime")]
#[test]
fn a_new_mode_or_link_is_no_change() {
    let sandbox = Sandbox::new();
    sandbox.write("out", "old");
    let Some(clock) = Clock::stopped() else { return };
    let request = json!({"targets": [file("out", json!({"event": "changed"}))]});
    let wait = clock.govern(sandbox.waiter(request)).spawn().blocked();
    sandbox.program("sh").args(["-c", "chmod 600 out && ln out other"]).run().success();
    clock.stop_ahead(11);
    assert_eq!(wait.result()["status"], "timed_out");
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs libfaketime")]
#[test]
fn a_folder_settles_only_when_all_in_it_has() {
    let Some(clock) = Clock::stopped() else { return };
    for (is_written, status) in [(true, "timed_out"), (false, "matched")] {
        let sandbox = Sandbox::new();
        sandbox.write("dist/js/app.js", "");
        sandbox.link("dist/loop", ".");
        let request = json!({"targets": [file("dist", json!({"settle": "1h"}))], "timeout": "90m"});
        let first = sandbox.block(request).cancel();
        if is_written {
            sandbox.append("dist/js/app.js", "more");
        }
        clock.stop_ahead(91);
        assert_eq!(clock.govern(sandbox.waiter(first["continue_wait"].clone())).run().json()["status"], status);
    }
}

#[test]
fn an_old_line_counts_only_while_the_log_holds_it() {
    let restarts: [Step; 3] = [
        |sandbox| drop(sandbox.write("log", "starting\n")),
        |sandbox| sandbox.rename("log", "log.1"),
        |sandbox| fs::remove_file(sandbox.path("log")).unwrap(),
    ];
    let long = "ready 1\n".repeat(50_000);
    for (restart, old) in restarts.into_iter().flat_map(|restart| [(restart, "ready 1"), (restart, &long)]) {
        for (more, is_cut) in [(json!({}), false), (json!({}), true), (json!({"fail_text": "FATAL"}), false)] {
            let sandbox = Sandbox::new();
            sandbox.write("log", old);
            let line = file("log", with(json!({"text": "ready"}), more));
            let mut wait = sandbox.block(json!({"targets": [line, file("go", json!({}))]}));
            if is_cut {
                let continuation = wait.cancel()["continue_wait"].take();
                restart(&sandbox);
                wait = sandbox.block(continuation);
            } else {
                restart(&sandbox);
            }
            sandbox.write("go", "");
            wait.until_blocked();
            sandbox.append("log", "ready 2\n");
            assert_eq!(wait.result()["ready"][0]["line"], "ready 2");
        }
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs libfaketime")]
#[test]
fn stillness_before_the_wait_does_not_count_as_settling() {
    let Some(clock) = Clock::stopped() else { return };
    let sandbox = Sandbox::new();
    sandbox.write("dist/out", "old\n");
    clock.stop_ahead(120);
    for target in [file("dist/out", json!({})), file("dist/out", json!({"text": "old"}))] {
        let request = json!({"targets": [with(target, json!({"settle": "1h"}))]});
        let result = clock.govern(sandbox.waiter(request)).spawn().blocked().cancel();
        assert_has(&result, json!({"pending": [{"note": "it has not settled yet"}]}));
    }
}

#[test]
fn new_only_finds_nothing_new_in_a_copy_or_in_an_older_log() {
    if is_skipped_under_wine("Wine's CreateSymbolicLinkW is a stub") {
        return;
    }
    let replacements: [Step; 2] = [
        |sandbox| sandbox.rename(sandbox.write("next", "ready 1\nmore\n"), "log"),
        |sandbox| sandbox.link("log", "older"),
    ];
    for replace in replacements {
        let sandbox = Sandbox::new();
        sandbox.write("older", "ready 0\n");
        sandbox.write("log", "ready 1\n");
        let mut wait = sandbox.block(json!({"targets": [file("log", json!({"text": "ready", "new_only": true}))]}));
        replace(&sandbox);
        wait.until_blocked();
        sandbox.append("log", "ready 2\n");
        assert_eq!(wait.result()["ready"][0]["line"], "ready 2");
    }
}

#[test]
fn a_path_that_cannot_name_the_lock_is_not_missing() {
    if is_skipped_under_wine("Wine's CreateSymbolicLinkW is a stub") {
        return;
    }
    let sandbox = Sandbox::new();
    let missing = |path| sandbox.look(file(path, json!({"event": "missing"})));
    for path in ["a?.lock", "a[0-9].lock", "{a,b}.lock", "$HOME/a.lock", "${PWD}/a.lock", "%TEMP%/a.lock", "~root/a"] {
        assert_refused(&missing(path), "are not expanded");
    }
    sandbox.write("worktree/.git", "gitdir: elsewhere");
    assert_refused(&missing("worktree/.git/index.lock"), "git rev-parse --git-dir");
    sandbox.link("SingletonLock", "host-1234");
    assert_eq!(missing("SingletonLock")["status"], "timed_out");
    sandbox.write("[id]/page", "");
    assert_eq!(missing("[id]/lock")["status"], "matched");
    assert_has(&missing("typo/lock"), json!({"ready": [{"note": "its folder does not exist either"}]}));
    assert_eq!(sandbox.look(file("[slug]/page", json!({})))["status"], "timed_out");
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs libfaketime")]
#[test]
fn an_earlier_runs_log_shows_its_age_and_an_agents_new_run_may_replace_it() {
    let Some(clock) = Clock::stopped() else { return };
    let sandbox = Sandbox::new();
    sandbox.write("log", "ready 1\n");
    clock.stop_ahead(120);
    let waiter = || clock.govern(sandbox.waiter(ready_line("log")));
    assert!(waiter().run().json()["ready"][0]["age_seconds"].as_u64().unwrap() > 7000);
    let wait = waiter().env("CODEX_SESSION_ID", "s").env("CODEX_THREAD_ID", "s").spawn().blocked();
    sandbox.write("log", "ready 2\n");
    assert_has(&wait.result(), json!({"ready": [{"line": "ready 2", "age_seconds": null}]}));
}

#[test]
fn a_failure_pattern_that_no_line_can_match_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "Traceback\nready\n");
    let look = |regex| sandbox.look(file("log", json!({"text": "ready", "fail_regex": regex})));
    assert_refused(&look(r"Traceback\n"), "one at a time");
    assert_eq!(look(r"Traceback[^\n]*\r?(\n|$)")["status"], "failed");
}

#[test]
fn a_failure_that_is_rotated_away_while_the_waiter_is_suspended_still_wins() {
    let rotations: [Step; 2] = [
        |sandbox| drop(sandbox.write("log.1", sandbox.read("log") + "FATAL\n")),
        |sandbox| {
            sandbox.rename("log", "log.2");
            sandbox.write("log.1", "FATAL\n");
        },
    ];
    for rotate in rotations {
        let sandbox = Sandbox::new();
        sandbox.write("log", "start\n");
        let wait = sandbox.block(json!({"targets": [file("log", json!({"text": "ready", "fail_text": "FATAL"}))]}));
        wait.send(SIGSTOP);
        rotate(&sandbox);
        sandbox.write("log", "ready\n");
        wait.send(SIGCONT);
        assert_has(&wait.result(), json!({"status": "failed", "failed": [{"line": "FATAL"}]}));
    }
}

#[test]
fn an_old_file_needs_a_folder_if_the_session_wrote_its_twin_in_another_worktree() {
    if is_skipped_under_wine("needs git for Windows") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.git(&["init"]);
    sandbox.git(&["commit", "--allow-empty", "-m", "first"]);
    sandbox.write("log", "ready\n");
    sandbox.hook("codex", json!({"hook_event_name": "SessionStart", "source": "startup"}));
    sandbox.git(&["worktree", "add", "fix"]);
    let mut mcp = sandbox.mcp();
    assert_eq!(mcp.wait_in_session(ready_line("log"))["status"], "matched");
    sandbox.write("fix/log", "building\n");
    assert_refused(&mcp.wait_in_session(ready_line("log")), "is older than this session");
    assert_eq!(mcp.wait_in_session(with(ready_line("log"), json!({"cwd": "."})))["status"], "matched");
}
