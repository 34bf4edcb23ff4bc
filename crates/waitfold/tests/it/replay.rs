//! Sessions captured from real hosts, played back. Each line of a fixture is one of:
//!
//! - `{"hook": PAYLOAD}`
//! - `{"record": RECORD, "in": PATH}`: the host adds this to a transcript.
//! - `{"born": ID}`: Codex makes this thread now, so its id is changed to begin with the present time.
//! - `{"expect": HANDLE, "state": STATE, "result": REPORT}`, where `pending` is any state that has not settled. With
//!   `"briefly": true`, it holds only for as long as a restart is expected, so it is checked on a stopped clock.

use std::path::Path;

use jiff::Timestamp;
use waitfold_core::agents::RESTART_WITHIN;

use crate::support::*;

fn replay(name: &str) {
    let (sandbox, host) = (Sandbox::new(), name.split('_').next().unwrap());
    let path =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/replay/{}.jsonl", name.replace('_', "-")));
    let steps =
        std::fs::read_to_string(path).unwrap().replace("/home/user", json!(sandbox.home).to_string().trim_matches('"'));
    let clock = if steps.contains("briefly") {
        let Some(clock) = Clock::stopped() else { return };
        Some(clock)
    } else {
        None
    };
    let mut session = Value::Null;
    let mut last_hook = Timestamp::now();
    let mut births: Vec<(String, String)> = Vec::new();
    for (line, number) in steps.lines().zip(1..) {
        let line = births.iter().fold(line.to_owned(), |line, (captured, fresh)| line.replace(captured, fresh));
        let step: Value = serde_json::from_str(&line).unwrap();
        if step["hook"].is_object() {
            session = step["hook"]["session_id"].clone();
            last_hook = Timestamp::now();
            let mut hook = sandbox.cli(&["hook", host]).stdin(step["hook"].to_string());
            if let Some(clock) = &clock {
                clock.stop_at(last_hook);
                hook = clock.govern(hook);
            }
            hook.run().success().json();
        } else if let Some(id) = step["born"].as_str() {
            let now = Timestamp::now().as_millisecond();
            births.push((id.into(), format!("{:08x}-{:04x}{}", now >> 16, now & 0xffff, &id[13..])));
        } else if let Some(transcript) = step["in"].as_str() {
            let record = with(json!({"timestamp": Timestamp::now()}), step["record"].clone());
            sandbox.append(transcript, format!("{record}\n"));
        } else {
            let agent = json!({"kind": "agent", "provider": host, "session": session, "id": step["expect"]});
            let (group, timeout) = match step["state"].as_str().unwrap() {
                "stopped" => ("ready", "30s"),
                "error" | "aborted" | "lost" => ("failed", "30s"),
                _ => ("pending", ONE_LOOK),
            };
            let result = if let Some(clock) = clock.as_ref().filter(|_| step["briefly"] == true) {
                let now = last_hook + RESTART_WITHIN.duration() / 2;
                clock.stop_at(now);
                clock.govern(sandbox.waiter(json!({"targets": [agent], "deadline": last_hook}))).run().json()
            } else {
                sandbox.wait(json!({"targets": [agent], "timeout": timeout}))
            };
            let card = &result[group][0];
            let has_state = card["state"] == step["state"] || (step["state"] == "pending" && card.is_object());
            let has_report = step["result"].is_null() || card["result"] == step["result"];
            assert!(has_state && has_report, "line {number}: expected {line}, got {result}");
        }
    }
}

macro_rules! replays {
    ($($(#[$exception:meta])* $name:ident)*) => { $($(#[$exception])* #[test] fn $name() { replay(stringify!($name)) })* };
}

replays! {
    claude_api_error claude_child_background_bash claude_compact claude_kill claude_nested
    claude_permission_prompt_tty
    codex_v1_lifecycle codex_v2_ephemeral codex_v2_errors codex_v2_grandchild
    codex_v2_interrupt codex_v2_root_exits_first
    #[cfg_attr(not(target_os = "linux"), ignore = "needs libfaketime")]
    claude_queued_message
    #[cfg_attr(not(target_os = "linux"), ignore = "needs libfaketime")]
    claude_resume
    #[cfg_attr(not(target_os = "linux"), ignore = "needs libfaketime")]
    claude_teammate
    #[cfg_attr(not(target_os = "linux"), ignore = "needs libfaketime")]
    codex_v2_followup
}
