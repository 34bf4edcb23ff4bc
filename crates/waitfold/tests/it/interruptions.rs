//! What ends a wait before its conditions do: typing, a worker's message, and an interim report.

use jiff::{SignedDuration, Timestamp};

use crate::support::hooks::{after_call, agent, start, stop};
use crate::support::*;

fn file_wait() -> Value {
    json!({"targets": [{"kind": "file", "path": "out"}]})
}

fn send_message(sandbox: &Sandbox, from: &str, to: &str) {
    let call = after_call("collaborationsend_message", json!({"target": to, "message": "my question"}), json!(""));
    sandbox.hook("codex", if from == "s" { call } else { with(call, json!({"agent_id": from})) });
}

#[test]
fn a_workers_message_ends_one_call_of_its_recipient_alone() {
    let sandbox = Sandbox::new();
    let [mut main, mut other] = ["s", "b"].map(|thread| {
        let mut mcp = sandbox.mcp();
        mcp.meta = json!({"sessionId": "s", "threadId": thread});
        mcp
    });
    sandbox.hook("codex", start("b"));
    let call = main.block(file_wait());
    let others_call = other.block(file_wait());
    send_message(&sandbox, "a", "/root");
    assert_has(&main.result(call), json!({"status": "interrupted", "reason": "a sent you a message"}));
    assert!(!sandbox.store_holds("my question"));

    send_message(&sandbox, "a", "/root");
    assert_eq!(main.wait(file_wait())["status"], "interrupted", "it came between two calls");

    // An answer shows that the question has been read.
    send_message(&sandbox, "b", "/root");
    send_message(&sandbox, "s", "b");
    let call = main.block(file_wait());
    sandbox.write("out", "");
    assert_eq!(main.result(call)["status"], "matched");
    assert_eq!(other.result(others_call)["status"], "matched");
}

#[test]
fn typing_in_codex_ends_a_tool_call_of_that_session_and_no_command() {
    let sandbox = Sandbox::new();
    let prompt = |session| format!("{}\n", json!({"session_id": session, "ts": Timestamp::now().as_second()}));
    let history = sandbox.write(sandbox.home.join(".codex/history.jsonl"), prompt("main"));
    let command = sandbox.waiter(file_wait()).env("CODEX_SESSION_ID", "main").env("CODEX_THREAD_ID", "main");
    let command = command.spawn().blocked();
    let mut mcp = sandbox.mcp();
    mcp.meta = json!({"sessionId": "main", "threadId": "main"});
    let call = mcp.block(file_wait());
    sandbox.append(&history, prompt("main-other"));
    mcp.server.until_blocked();
    assert!(mcp.messages().iter().all(|message| message["id"] != call));
    sandbox.append(&history, prompt("main"));
    assert_eq!(mcp.result(call)["status"], "interrupted");
    let command = command.blocked();
    sandbox.write("out", "");
    assert_eq!(command.result()["status"], "matched");
}

#[test]
fn typing_leaves_a_call_that_the_host_has_moved_to_the_background() {
    let sandbox = Sandbox::new();
    let mut mcp = sandbox.mcp();
    let caller = json!({"provider": "claude", "session": "s", "is_main": true});
    let call = mcp.begin("wait_for", json!({"request": file_wait(), "_caller": caller}));
    mcp.server.until_blocked();
    let notice = json!([{"type": "text", "text": "MCP tool \"waitfold/wait_for\" … It was moved to the background"}]);
    sandbox.hook("claude", after_call("mcp__waitfold__wait_for", json!({}), notice));
    sandbox.hook("claude", json!({"hook_event_name": "UserPromptSubmit", "prompt": "something else"}));
    mcp.server.until_blocked();
    sandbox.write("out", "");
    assert_eq!(mcp.result(call)["status"], "matched");
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs libfaketime")]
#[test]
fn an_answer_that_only_a_command_holds_up_interrupts_once() {
    let Some(clock) = Clock::stopped() else { return };
    let sandbox = Sandbox::new();
    let server = after_call("Bash", json!({}), json!({"backgroundTaskId": "server"}));
    sandbox.hook("claude", with(server, json!({"agent_id": "a"})));
    sandbox.hook("claude", stop("a", "It is up."));
    assert_has(&sandbox.look(agent("claude", "a")), json!({"status": "timed_out", "pending": [{"result": null}]}));

    clock.run_from(Timestamp::now() + SignedDuration::from_mins(1));
    let wait = |request| clock.govern(sandbox.waiter(request));
    let mut result = wait(json!({"targets": [agent("claude", "a")]})).run().json();
    assert_has(&result, json!({"status": "interrupted", "pending": [{"state": "idle", "result": "It is up."}]}));
    assert!(result["pending"][0]["note"].as_str().unwrap().starts_with("interim"));

    let rest = wait(result["continue_wait"].take()).spawn().blocked();
    sandbox.hook("claude", after_call("TaskStop", json!({"task_id": "server"}), json!({})));
    assert_has(&rest.result(), json!({"status": "matched", "ready": [{"result": "It is up."}]}));
}
