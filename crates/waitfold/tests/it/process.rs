//! The `process` condition.

use crate::support::*;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use waitfold_sys::platform::process::{self, Process};

/// A process that lasts until its input closes, and a text that only its command line holds.
fn subject(sandbox: &Sandbox, script: &str) -> (Running, String) {
    let mark = format!("mark-{}", fastrand::u64(..));
    (sandbox.program("sh").args(["-c", script, BINARY, &mark]).open_stdin().spawn(), mark)
}

fn children(pid: u32) -> Vec<Process> {
    process::all().unwrap().into_iter().filter(|process| process.parent == pid).collect()
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_process_has_exited_even_before_it_is_collected() {
    let sandbox = Sandbox::new();
    let (running, _) = subject(&sandbox, "read line");
    let waiter = sandbox.block(json!({"targets": [{"kind": "process", "pid": running.pid()}]}));
    running.send(SIGKILL);
    assert_has(&waiter.result(), json!({"status": "matched", "ready": [{"state": "exited"}]}));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_process_that_is_starting_another_program_has_not_exited() {
    let (sandbox, mark) = (Sandbox::new(), format!("mark-{}", fastrand::u64(..)));
    let _running = sandbox.program("sh").arg(sandbox.write(&mark, r#"exec sh "$0""#)).spawn();
    for _ in 0..30 {
        assert_ne!(sandbox.look(json!({"kind": "process", "match": mark}))["ready"][0]["state"], "exited");
    }
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_later_process_with_the_same_pid_is_not_waited_for() {
    let sandbox = Sandbox::new();
    let (running, _) = subject(&sandbox, "read line");
    let request = json!({"targets": [{"kind": "process", "pid": running.pid()}], "timeout": ONE_LOOK});
    let mut continuation =
        sandbox.waiter(request).env("WAITFOLD_DB", "/proc/read-only/db").run().json()["continue_wait"].take();
    // No test can make the system reuse a pid, so the continuation is made to remember another start.
    let snapshot = URL_SAFE_NO_PAD.decode(&continuation["resume"].as_str().unwrap()[1..]).unwrap();
    let snapshot = String::from_utf8(snapshot).unwrap().replace(r#""started":"#, r#""started":1"#);
    continuation["resume"] = format!("~{}", URL_SAFE_NO_PAD.encode(snapshot)).into();
    assert_has(&sandbox.wait(continuation), json!({"ready": [{"state": "exited"}]}));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn waiters_match_neither_themselves_nor_their_shells_nor_each_other() {
    let sandbox = Sandbox::new();
    let (running, mark) = subject(&sandbox, "read line");
    let line = format!(r#""$0" wait --process-match {mark}; touch "$1"; read line"#);
    let shells = ["a", "b"].map(|name| sandbox.program("sh").args(["-c", &line, BINARY, name]).spawn());
    until("both wait", || shells.iter().all(|shell| !children(shell.pid()).is_empty()));
    let pending = json!({"pending": [{"note": format!("pid {}", running.pid())}]});
    assert_has(&sandbox.look(json!({"kind": "process", "match": mark})), pending);
    assert!(!sandbox.path("a").exists() && !sandbox.path("b").exists());
    running.finish();
    shells.into_iter().for_each(|shell| assert_has(&shell.result(), json!({"status": "matched"})));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_script_that_waits_for_something_else_still_matches() {
    let sandbox = Sandbox::new();
    let (running, mark) = subject(&sandbox, r#""$0" wait --signal go --timeout 60; exit"#);
    until("it waits", || children(running.pid()).iter().any(|child| child.argv().starts_with(&[BINARY.into()])));
    let waiter = sandbox.block(json!({"targets": [{"kind": "process", "match": mark}]}));
    sandbox.signal("go", &[]);
    assert_has(&waiter.result(), json!({"ready": [{"state": "exited"}]}));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn what_never_ran_is_not_said_to_have_exited_and_what_cannot_work_is_refused() {
    let sandbox = Sandbox::new();
    let nothing = json!({"kind": "process", "match": format!("mark-{}", fastrand::u64(..))});
    assert_has(&sandbox.look(nothing.clone()), json!({"status": "failed", "failed": [{"state": "absent"}]}));
    assert_has(&sandbox.look(with(nothing, json!({"missing": true}))), json!({"ready": [{"state": "absent"}]}));
    assert_refused(&sandbox.look(json!({"kind": "process"})), "pid or match");
    assert_refused(&sandbox.look(json!({"kind": "process", "pid": 0})), "pid");
    let itself = sandbox.program("sh").args(["-c", r#"exec "$0" wait --process $$"#, BINARY]).run();
    assert_refused(&itself.json(), "the waiter itself");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_pattern_that_matches_nothing_fails_and_names_what_is_similar() {
    let sandbox = Sandbox::new();
    let (running, mark) = subject(&sandbox, "read line");
    let result = sandbox.run(&["wait", "--process-match", &mark.replace('-', ".*")]).exits(1).json();
    assert!(result["failed"][0]["note"].as_str().unwrap().contains(&format!("pid {} (sh", running.pid())), "{result}");

    let waiter = sandbox.cli(&["wait", "--process-match", &mark, "--missing"]).spawn().blocked();
    running.finish();
    waiter.finish().success();
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_program_is_found_under_the_name_that_windows_shows() {
    let sandbox = Sandbox::new();
    let name = format!("tool{}", fastrand::u64(..));
    let script = format!(r"exec -a 'C:\bin\{name}.exe' cat -u");
    let _running = sandbox.program("bash").args(["-c", &script]).open_stdin().spawn();
    let condition = json!({"kind": "process", "match": format!("{name} -u")});
    until("it is seen to run", || sandbox.look(condition.clone())["pending"][0]["state"] == "running");
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs namespaces")]
#[test]
fn a_pid_that_a_sandbox_printed_is_refused_outside_it() {
    if !can_unshare() {
        return;
    }
    let sandbox = Sandbox::new();
    // The number is above those that are doubted for being small.
    let script = "for i in $(seq 400); do (:); done; sleep 600 & echo $!; read line";
    let inside = sandbox.program("unshare").args(["-Urpf", "--kill-child", "sh", "-c", script]).open_stdin().spawn();
    let pid: u32 = until_some("the pid is printed", || inside.stdout().trim().parse().ok());
    let mut mcp = sandbox.mcp();
    for pid in [pid, 1] {
        assert_refused(&mcp.wait(json!({"targets": [{"kind": "process", "pid": pid}]})), "inside a sandbox");
    }
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_process_that_matched_is_followed_into_another_program() {
    let sandbox = Sandbox::new();
    let (running, mark) = subject(&sandbox, r#"until [ -e go ] || [ ! -d "$HOME" ]; do sleep 0.02; done; exec cat"#);
    let first = sandbox.block(json!({"targets": [{"kind": "process", "match": mark}]})).cancel();
    sandbox.write("go", "");
    until("it runs cat", || Process::find(running.pid()).is_some_and(|process| process.argv() == ["cat"]));
    let second = sandbox.block(first["continue_wait"].clone());
    running.finish();
    assert_has(&second.result(), json!({"ready": [{"state": "exited"}]}));
}

#[test]
fn a_regex_is_not_missing_for_being_no_plain_text() {
    let sandbox = Sandbox::new();
    let mark = fastrand::u64(..);
    for pattern in [format!("sleep.*{mark}"), format!("[s]leep {mark}"), format!("^{mark}"), format!("a|{mark}")] {
        assert_refused(&sandbox.look(json!({"kind": "process", "match": pattern, "missing": true})), "plain text");
    }
}

#[cfg_attr(windows, ignore = "a pid that is not running is an error there")]
#[test]
fn over_mcp_a_pid_that_was_never_seen_has_not_finished() {
    let sandbox = Sandbox::new();
    let mut mcp = sandbox.mcp();
    let unseen = json!({"kind": "process", "pid": i32::MAX});
    assert_has(&mcp.wait(json!({"targets": [unseen]})), json!({"status": "failed", "failed": [{"state": "absent"}]}));
    assert_eq!(mcp.wait(json!({"targets": [with(unseen, json!({"missing": true}))]}))["status"], "matched");
}
