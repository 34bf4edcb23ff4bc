//! The `process` condition.

use crate::support::*;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

/// A process that lasts until its input closes, and a text that only its command line holds.
fn subject(sandbox: &Sandbox, script: &str) -> (Running, String) {
    let mark = format!("mark-{}", fastrand::u64(..));
    (sandbox.program("sh").args(["-c", script, BINARY, &mark]).open_stdin().spawn(), mark)
}

fn children(pid: u32) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap()
}

#[test]
fn a_process_has_exited_even_before_it_is_collected() {
    let sandbox = Sandbox::new();
    let (running, _) = subject(&sandbox, "read line");
    let waiter = sandbox.block(json!({"targets": [{"kind": "process", "pid": running.pid()}]}));
    running.send(libc::SIGKILL);
    assert_has(&waiter.result(), json!({"status": "matched", "ready": [{"state": "exited"}]}));
}

#[test]
fn a_process_that_is_starting_another_program_has_not_exited() {
    let (sandbox, mark) = (Sandbox::new(), format!("mark-{}", fastrand::u64(..)));
    let _running = sandbox.program("sh").arg(sandbox.write(&mark, r#"exec sh "$0""#)).spawn();
    for _ in 0..30 {
        assert_ne!(sandbox.look(json!({"kind": "process", "match": mark}))["ready"][0]["state"], "exited");
    }
}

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

#[test]
fn a_script_that_waits_for_something_else_still_matches() {
    let sandbox = Sandbox::new();
    let (running, mark) = subject(&sandbox, r#""$0" wait --signal go --timeout 60; exit"#);
    until("it waits", || {
        let command_line = std::fs::read(format!("/proc/{}/cmdline", children(running.pid()).trim()));
        command_line.is_ok_and(|line| line.starts_with(BINARY.as_bytes()))
    });
    let waiter = sandbox.block(json!({"targets": [{"kind": "process", "match": mark}]}));
    sandbox.signal("go", &[]);
    assert_has(&waiter.result(), json!({"ready": [{"state": "exited"}]}));
}

#[test]
fn what_never_ran_is_not_said_to_have_exited_and_what_cannot_work_is_refused() {
    let sandbox = Sandbox::new();
    let nothing = json!({"kind": "process", "match": format!("mark-{}", fastrand::u64(..))});
    assert_has(&sandbox.look(nothing), json!({"ready": [{"state": "absent"}]}));
    assert_refused(&sandbox.look(json!({"kind": "process"})), "pid or match");
    assert_refused(&sandbox.look(json!({"kind": "process", "pid": 0})), "pid");
    let itself = sandbox.program("sh").args(["-c", r#"exec "$0" wait --process $$"#, BINARY]).run();
    assert_refused(&itself.json(), "the waiter itself");
}
