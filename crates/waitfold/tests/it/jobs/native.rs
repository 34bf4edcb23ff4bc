//! A host's own background commands, by the host's ids.

use jiff::Timestamp;

use crate::support::hooks::{SESSION, after_call};
use crate::support::*;
#[cfg(unix)] // needs a pseudo-terminal
use crate::top::Top;

const TRANSCRIPT: &str = "transcript.jsonl";
const TASK: &str = "bc55sily9";
const OUTPUT: &str = "tasks/bc55sily9.output";

fn codex() -> Sandbox {
    let sandbox = Sandbox::new().with_env("CODEX_SESSION_ID", SESSION).with_env("CODEX_THREAD_ID", SESSION);
    let transcript = sandbox.write(TRANSCRIPT, "");
    sandbox
        .hook("codex", json!({"hook_event_name": "SessionStart", "source": "startup", "transcript_path": transcript}));
    list_session(&sandbox, "Running", Timestamp::now());
    sandbox
}

fn list_session(sandbox: &Sandbox, status: &str, at: Timestamp) {
    let payload = json!({"state": {"command_sessions": {"sessions": {"61904": {"status": status}}}}});
    sandbox.append(TRANSCRIPT, format!("{}\n", json!({"timestamp": at, "type": "world_state", "payload": payload})));
}

fn end_session(sandbox: &Sandbox, more: Value) {
    let item = json!({"type": "CommandExecution", "process_id": "61904", "command": ["bash", "-c", "make"]});
    let payload = json!({"type": "item_completed", "item": with(item, more)});
    sandbox.append(TRANSCRIPT, format!("{}\n", json!({"timestamp": Timestamp::now(), "payload": payload})));
}

fn claude(output: &str) -> Sandbox {
    let sandbox = Sandbox::new().with_env("CLAUDE_CODE_SESSION_ID", SESSION);
    let response = json!({"backgroundTaskId": TASK, "backgroundOutputPath": sandbox.write(output, "starting\n")});
    let payload = after_call("Bash", json!({"command": "make"}), response);
    sandbox.hook("claude", with(payload, json!({"transcript_path": sandbox.write(TRANSCRIPT, "")})));
    sandbox
}

fn notify(sandbox: &Sandbox, status: &str, said: &str) {
    let content = format!(
        "<task-notification>\n<task-id>{TASK}</task-id>\n{status}<summary>Command \"echo exit code 0\" {said}</summary>"
    );
    let record = json!({"type": "queue-operation", "operation": "enqueue", "timestamp": Timestamp::now()});
    sandbox.append(TRANSCRIPT, format!("{}\n", with(record, json!({"content": content}))));
}

#[test]
fn a_codex_session_number_gives_the_exit_code_and_the_first_error() {
    let sandbox = codex();
    assert_has(&sandbox.run(&["--json", "jobs"]).json(), json!({"jobs": [{"id": "61904", "state": "running"}]}));
    let next = sandbox.block(json!({"jobs": [61904]})).cancel()["continue_wait"].take();
    let wait = sandbox.block(next);
    end_session(
        &sandbox,
        json!({"exit_code": 3, "aggregated_output": format!("error: first\n{}last\n", "x\n".repeat(99))}),
    );
    let result = wait.result();
    assert_has(&result, json!({"status": "failed", "failed": [{"state": "exited", "exit_code": 3}]}));
    let output = result["failed"][0]["output"].as_str().unwrap();
    assert!(output.starts_with("error: first") && output.ends_with("last"), "{output}");
    assert_has(&sandbox.run(&["--json", "jobs"]).json(), json!({"jobs": [{"exit_code": 3, "command": "make"}]}));
}

#[test]
fn an_id_counts_only_in_its_own_session() {
    let sandbox = codex();
    end_session(&sandbox, json!({"exit_code": 0}));
    sandbox.run(&["wait", "--job", "61904"]).success();
    let stranger = sandbox.with_env("CODEX_SESSION_ID", "other");
    assert_refused(&stranger.wait(json!({"jobs": [61904]})), "another agent's session");
    assert_refused(&stranger.run(&["logs", "61904"]).json(), "another agent's session");
    assert_refused(&stranger.wait(json!({"jobs": [4242]})), "no background command");
}

#[test]
fn what_needs_live_output_is_refused_where_the_host_keeps_none() {
    let sandbox = codex();
    for more in [json!({"text": "x"}), json!({"fail_text": "x"}), json!({"stall": "1m"})] {
        let target = with(json!({"kind": "job", "name": "61904"}), more);
        assert_refused(&sandbox.wait(json!({"targets": [target]})), "no live output");
    }
    assert_refused(&sandbox.run(&["kill", "61904"]).json(), "host's own");
}

#[test]
fn an_end_that_is_not_recognised_is_an_error() {
    let without_code = codex();
    end_session(&without_code, json!({"code": 0}));
    let without_record = codex();
    list_session(&without_record, "Exited", Timestamp::UNIX_EPOCH);
    let new_status = claude(OUTPUT);
    notify(&new_status, "<status>paused</status>", "(exit code 0)");
    for (sandbox, id) in [(without_code, "61904"), (without_record, "61904"), (new_status, TASK)] {
        assert_refused(&sandbox.wait(json!({"jobs": [id]})), "does not say how");
    }
}

#[test]
fn a_claude_task_is_searched_live_and_ends_only_with_its_notification() {
    let sandbox = claude(OUTPUT);
    let line = sandbox.block(json!({"targets": [{"kind": "job", "name": TASK, "text": "ready"}]}));
    sandbox.append(OUTPUT, "ready\n[exited with code 0]\n");
    assert_has(&line.result(), json!({"status": "matched", "ready": [{"state": "running", "line": "ready"}]}));
    notify(&sandbox, "", "seems to wait for input");
    let end = sandbox.block(json!({"jobs": [TASK]}));
    sandbox.append(OUTPUT, "bye\n[exited with code 3]\n");
    notify(&sandbox, "<status>failed</status>", "failed with exit code 3");
    let output = "starting\nready\n[exited with code 0]\nbye";
    assert_has(&end.result(), json!({"status": "failed", "failed": [{"exit_code": 3, "output": output}]}));
    assert_eq!(sandbox.run(&["logs", TASK]).stdout.trim_end(), output);
}

#[test]
fn the_hosts_trailer_is_no_part_of_the_first_error() {
    let sandbox = claude(OUTPUT);
    sandbox.append(OUTPUT, "error: boom\n\n[exited with code 1]\n");
    notify(&sandbox, "<status>failed</status>", "failed with exit code 1");
    assert_eq!(sandbox.wait(json!({"jobs": [TASK]}))["failed"][0]["output"], "starting\nerror: boom");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_person_can_use_an_id_that_jobs_lists() {
    let sandbox = Sandbox::new();
    let response = json!({"backgroundTaskId": TASK, "backgroundOutputPath": sandbox.write(OUTPUT, "starting\n")});
    let line = "true || sh -c 'a; b'; waitfold run -- sh -c 'a; b'";
    let payload = after_call("Bash", json!({"command": line}), response);
    sandbox.hook("claude", with(payload, json!({"transcript_path": sandbox.write(TRANSCRIPT, "")})));
    assert_has(&sandbox.run(&["--json", "jobs"]).json(), json!({"jobs": [{"id": TASK, "command": "waitfold run …"}]}));
    assert_eq!(sandbox.run(&["logs", TASK]).success().stdout, "starting\n");
    assert_refused(&sandbox.run(&["kill", TASK]).json(), "host's own");
    assert_refused(&sandbox.wait(json!({"jobs": [TASK]})), "another agent's session");
}

#[test]
fn an_end_in_wake_on_is_delivered_once() {
    let sandbox = claude(OUTPUT);
    notify(&sandbox, "<status>completed</status>", "completed (exit code 0)");
    let request = json!({"targets": [{"kind": "signal", "key": "go"}], "wake_on": [{"kind": "job", "name": TASK}]});
    let mut first = sandbox.wait(request);
    assert_eq!(first["status"], "interrupted");
    let rest = sandbox.block(first["continue_wait"].take());
    sandbox.signal("go", &[]);
    assert_eq!(rest.result()["status"], "matched");
}

#[test]
fn a_file_that_is_no_tasks_output_is_not_read() {
    let target = json!({"kind": "job", "name": TASK, "text": "starting"});
    assert_refused(&claude("notes.txt").wait(json!({"targets": [target]})), "no live output");
}

#[cfg(unix)] // needs a pseudo-terminal
#[test]
fn top_shows_the_commands_of_both_hosts() {
    let sandbox = codex();
    let mut top = Top::open(sandbox.cli(&["top"]));
    top.shows("61904 running");
    end_session(&sandbox, json!({"exit_code": 3, "aggregated_output": "no rule\n"}));
    top.shows("61904 exit 3");
    let listing = json!({"state": {"command_sessions": {"sessions": {"888": {"status": "Running"}}}}});
    let record = json!({"timestamp": Timestamp::now(), "type": "world_state", "payload": listing});
    sandbox.append(TRANSCRIPT, format!("{record}\n"));
    top.shows("888 running");

    let sandbox = claude(OUTPUT);
    let mut top = Top::open(sandbox.cli(&["top"]));
    top.shows(&format!("{TASK} running"));
    sandbox.append(OUTPUT, "linking\n");
    top.press("\r", "starting\nlinking\n");
    notify(&sandbox, "<status>completed</status>", "completed (exit code 0)");
    top.press("q", &format!("{TASK} exit 0"));
}

#[test]
fn a_log_from_before_the_session_is_no_proof_while_a_later_command_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "ready\n");
    let transcript = sandbox.write(TRANSCRIPT, "");
    sandbox
        .hook("codex", json!({"hook_event_name": "SessionStart", "source": "startup", "transcript_path": transcript}));
    let mut mcp = sandbox.mcp();
    let request = json!({"targets": [{"kind": "file", "path": "log", "text": "ready"}], "timeout": ONE_LOOK});
    assert_eq!(mcp.wait_in_session(request.clone())["status"], "matched");
    list_session(&sandbox, "Running", Timestamp::now());
    let held = mcp.wait_in_session(request.clone());
    assert!(held["pending"][0]["note"].as_str().is_some_and(|note| note.contains("command 61904")), "{held}");
    sandbox.write("log", "ready again\n");
    assert_has(&mcp.wait_in_session(request), json!({"ready": [{"line": "ready again"}]}));
}
