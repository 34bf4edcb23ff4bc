//! The hold in Codex: which requests it delays, what ends it, and how it is set up.

use std::fs;

use jiff::Timestamp;

use crate::support::*;

const CONFIG: &str = ".codex/config.toml";
const HOOKS: &str = ".codex/hooks.json";
const LAST_HOLD: &str = ".codex/tmp/waitfold-last-hold";

fn record(kind: &str, payload: Value) -> String {
    format!("{}\n", json!({"timestamp": Timestamp::now(), "type": kind, "payload": payload}))
}

fn call(name: &str, arguments: Value, printed: &str) -> String {
    let output = format!("Process running with session ID 7\nOutput:\n{printed}");
    record("response_item", json!({"type": "function_call", "name": name, "arguments": arguments.to_string()}))
        + &record("response_item", json!({"type": "function_call_output", "output": output}))
}

fn start() -> String {
    let state = json!({"state": {"command_sessions": {"sessions": {"7": {"status": "Running"}}}}});
    call("exec_command", json!({"cmd": "make"}), "") + &record("world_state", state)
}

fn poll(chars: &str, printed: &str) -> String {
    call("write_stdin", json!({"session_id": 7, "chars": chars}), printed)
}

fn end() -> String {
    end_of("7")
}

fn end_of(session: &str) -> String {
    let item = json!({"type": "CommandExecution", "process_id": session, "status": "completed"});
    record("event_msg", json!({"type": "item_completed", "item": item}))
}

/// The thread's id is the sandbox's path, so that no other test's command has it.
fn hook(sandbox: &Sandbox, transcript: &str) -> Run {
    sandbox.append("rollout", transcript);
    let payload = json!({
        "hook_event_name": "PreModelRequest", "kind": "sampling", "attempt_number": 1,
        "session_id": hooks::SESSION, "thread_id": sandbox.root, "transcript_path": sandbox.path("rollout"),
    });
    sandbox.cli(&["hook", "codex", "--hold"]).stdin(payload.to_string())
}

fn assert_ends_because(sandbox: &Sandbox, cause: &str, act: impl FnOnce()) {
    assert_held_until(sandbox, &(start() + &poll("", "")), cause, act);
}

fn assert_held_until(sandbox: &Sandbox, transcript: &str, cause: &str, act: impl FnOnce()) {
    sandbox.program("mkfifo").arg("go").run().success();
    let command = sandbox.program("sh").args(["-c", "read line < go; echo ready; exec sleep 600"]);
    let _command = command.env("CODEX_THREAD_ID", &sandbox.root).spawn();
    let hook = hook(sandbox, transcript).spawn();
    let place = format!("/proc/{}/wchan", hook.pid());
    until("the hook holds", || fs::read_to_string(&place).unwrap().contains("nanosleep"));
    act();
    assert_eq!(hook.finish().success().json(), json!({}));
    let last = sandbox.read(sandbox.home.join(LAST_HOLD));
    assert!(last.ends_with(cause), "{last}");
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux sees what a command is doing")]
#[test]
fn a_hold_needs_no_store_and_only_the_end_of_a_huge_transcript() {
    let sandbox = Sandbox::new();
    sandbox.write(&sandbox.db, "not a database".repeat(100));
    fs::File::create(sandbox.path("rollout")).unwrap().set_len(1 << 40).unwrap();
    sandbox.append("rollout", "\n");
    assert_ends_because(&sandbox, "a command ended", || sandbox.append("rollout", end()));
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux sees what a command is doing")]
#[test]
fn polls_are_held_however_much_they_and_the_work_before_them_printed() {
    let other_work = call("apply_patch", json!({}), &"x\n".repeat(200_000));
    let long_poll = poll("", &"x\n".repeat(20_000));
    for polls in [other_work + &poll("", "") + &poll("", ""), long_poll.repeat(9)] {
        let sandbox = Sandbox::new();
        assert_held_until(&sandbox, &(start() + &polls), "a command ended", || sandbox.append("rollout", end()));
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux sees what a command is doing")]
#[test]
fn typing_ends_a_hold() {
    let sandbox = Sandbox::new();
    assert_ends_because(&sandbox, "you typed", || {
        let prompt = json!({"session_id": hooks::SESSION, "ts": Timestamp::now().as_second(), "text": "stop"});
        sandbox.append(sandbox.home.join(".codex/history.jsonl"), format!("{prompt}\n"));
    });
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux sees what a command is doing")]
#[test]
fn a_workers_report_ends_a_hold() {
    let sandbox = Sandbox::new();
    let stop = with(hooks::stop("w", "done"), json!({"transcript_path": sandbox.path("rollout")}));
    assert_ends_because(&sandbox, "a worker reported", || drop(sandbox.hook("codex", stop)));
}

#[cfg_attr(not(target_os = "linux"), ignore = "only Linux sees what a command is doing")]
#[test]
fn a_line_after_silence_ends_a_hold() {
    let sandbox = Sandbox::new();
    assert_ends_because(&sandbox, "wrote something and paused", || drop(sandbox.write("go", "\n")));
}

#[test]
fn a_hold_that_cannot_see_the_command_is_short() {
    let sandbox = Sandbox::new();
    hook(&sandbox, &(start() + &poll("", ""))).run().success();
    let last = sandbox.read(sandbox.home.join(LAST_HOLD));
    assert!(last.contains(" for 1") && last.ends_with("its time was up"), "{last}");
}

#[test]
fn letting_go_at_once_does_not_count_as_a_hold() {
    let sandbox = Sandbox::new();
    let transcript = start() + &poll("", "");
    let prompt = json!({"session_id": hooks::SESSION, "ts": Timestamp::now().as_second(), "text": "stop"});
    sandbox.write(sandbox.home.join(".codex/history.jsonl"), format!("{prompt}\n"));
    hook(&sandbox, &transcript).run().success();
    assert!(!sandbox.home.join(LAST_HOLD).exists());
}

#[test]
fn nothing_else_is_held() {
    let prompt = record("response_item", json!({"type": "message", "role": "user"}));
    for transcript in [
        "not a transcript\n".into(),
        start(),
        poll("", "") + &poll("", ""),
        start() + &poll("", "ready\n"),
        start() + &poll("", "") + &end(),
        start() + &poll("", "") + &prompt,
        start() + &end_of("8") + &poll("", ""),
        start() + &poll("", "") + &end_of("8") + &poll("", ""),
        start() + &poll("y\n", "") + &poll("", "") + &poll("", ""),
        start() + &call("apply_patch", json!({}), "") + &poll("", ""),
        start() + &poll("y\n", &"x\n".repeat(200_000)) + &poll("", "") + &poll("", ""),
    ] {
        let sandbox = Sandbox::new();
        assert_eq!(hook(&sandbox, &transcript).run().success().json(), json!({}));
        assert!(!sandbox.home.join(LAST_HOLD).exists(), "{transcript}");
    }
}

#[test]
fn declining_the_hold_takes_all_of_it_out_and_lasts() {
    let sandbox = Sandbox::new();
    let installed = || sandbox.config(HOOKS)["hooks"]["PreModelRequest"].take();
    let status = || sandbox.run(&["doctor", "codex"]).json()["hold"].take();
    sandbox.setup(&["codex"]);
    let holding = installed();
    assert_has(&holding, json!([{"hooks": [{"timeout": 130, "statusMessage": "waitfold holds repeated polls"}]}]));
    assert_eq!(status(), "not working, because Codex does not run its hook");

    sandbox.setup(&["codex", "--no-hold"]);
    assert_has(&sandbox.setup(&["codex"]), json!({"status": "unchanged"}));
    assert_has(&installed(), json!([{"hooks": [{"timeout": 10, "statusMessage": null}]}]));
    assert_has(&sandbox.config(CONFIG), json!({"features": null}));
    assert_eq!(status(), "off, as you chose with --no-hold");

    sandbox.setup(&["codex", "--no-hold=false"]);
    assert_eq!(installed(), holding);
}

#[test]
fn the_users_own_waits_are_kept() {
    let sandbox = Sandbox::new();
    let theirs = "[features]\ncode_mode = true\nmulti_agent_v2.max_wait_timeout_ms = 60000\n";
    sandbox.write(sandbox.home.join(CONFIG), theirs);
    sandbox.setup(&["codex"]);
    sandbox.setup(&["codex", "--project", "."]);
    assert!(!(sandbox.read(sandbox.home.join(CONFIG)) + &sandbox.read(CONFIG)).contains("default_"));

    let sandbox = Sandbox::new();
    sandbox.setup(&["codex"]);
    sandbox.edit_config(CONFIG, "240000", "50000");
    sandbox.setup(&["codex", "--remove"]);
    assert_eq!(sandbox.config(CONFIG), json!({"features": {"multi_agent_v2": {"default_wait_timeout_ms": 50000}}}));
}
