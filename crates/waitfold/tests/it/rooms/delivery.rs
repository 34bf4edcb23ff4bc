//! A turn is claimed, and a message is read, only by a result that reaches its caller.

use super::*;
use crate::lost_output::UNWRITABLE;

fn turn(agent: &str) -> Value {
    json!({"kind": "turn", "agent": agent})
}

#[test]
fn the_turn_is_an_ordinary_condition_that_is_claimed_only_when_it_ends_the_wait() {
    let sandbox = held_room();
    let either = sandbox.block(json!({"targets": [turn("b")], "wake_on": [{"kind": "signal", "key": "broke"}]}));
    sandbox.signal("broke", &[]);
    assert_has(&either.result(), json!({"status": "interrupted", "pending": [{"state": "not_yet"}]}));
    assert_has(&ok(&sandbox, "a", "release --status next"), json!({"reserved_for": null}));

    let both = json!({"targets": [turn("b"), {"kind": "signal", "key": "built"}]});
    let timed_out = sandbox.wait(with(both.clone(), json!({"timeout": ONE_LOOK})));
    assert_has(&timed_out, json!({"status": "timed_out", "ready": null, "pending": [{"state": "available"}, {}]}));
    assert_has(&sandbox.block(both.clone()).cancel(), json!({"status": "cancelled", "ready": null}));
    assert_eq!(owner(&sandbox), Value::Null);

    // Until the rest holds it is in nobody's way, and from then on it is in the queue.
    let waiter = sandbox.block(both);
    assert_has(&ok(&sandbox, "c", "try"), json!({"status": "your_turn", "handoff": {"status": "next"}}));
    sandbox.signal("built", &[]);
    until_waiting(&sandbox, "b", true);
    ok(&sandbox, "c", "release");
    assert_has(&waiter.result(), json!({"status": "matched", "ready": [{"state": "your_turn"}, {}]}));
    assert_eq!(owner(&sandbox), "b");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_result_that_cannot_be_written_gives_back_the_turn_and_the_messages() {
    let sandbox = held_room();
    ["msg send b hello", "release --status next"].into_iter().for_each(|line| drop(ok(&sandbox, "a", line)));
    for command in
        ["room wait --events --agent b", "wait --turn . --as b --message . --as b", "room msg recv --agent b"]
    {
        for redirection in UNWRITABLE {
            sandbox.shell(&format!("{command} {redirection}")).run().exits(2);
            assert_eq!(owner(&sandbox), Value::Null);
        }
    }
    let result = ok(&sandbox, "b", "wait --events");
    assert_has(&result, json!({"status": "your_turn", "turn_id": 8, "handoff": {"status": "next"}}));
    assert_eq!(bodies(result["events"].as_array().unwrap()), ["hello"]);
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_take_whose_reply_cannot_be_written_gives_back_only_a_turn_that_it_got() {
    let sandbox = held_room();
    ok(&sandbox, "a", "release --status next");
    for redirection in UNWRITABLE {
        sandbox.shell(&format!("room take --agent b {redirection}")).run().exits(2);
        assert_eq!(owner(&sandbox), Value::Null);
    }
    assert_has(&ok(&sandbox, "b", "take"), json!({"status": "your_turn", "handoff": {"status": "next"}}));
    for redirection in UNWRITABLE {
        sandbox.shell(&format!("room take --agent b {redirection}")).run().exits(2);
        assert_eq!(owner(&sandbox), "b");
    }
}

#[test]
fn a_message_stays_unread_if_its_result_cannot_be_saved() {
    let sandbox = held_room();
    let wait = sandbox.cli(&["wait", "--message", ".", "--as", "b", "--output", "saved"]).spawn().blocked();
    sandbox.write("saved/in-the-way", "");
    ok(&sandbox, "a", "msg send b hello");
    let failed = wait.finish().exits(2);
    assert_refused(&failed.json(), "--output");
    assert!(failed.stderr.contains("--output: cannot write"), "{}", failed.stderr);
    assert_eq!(ok(&sandbox, "b", "msg recv")["payload"]["body"], "hello");
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs /dev/full")]
#[test]
fn a_message_stays_unread_and_a_turn_free_if_the_server_cannot_write_its_reply() {
    let sandbox = held_room();
    ok(&sandbox, "a", "msg send b hello");
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}},
    });
    let waking = json!({"targets": [{"kind": "message", "agent": "b"}], "wake": true});
    ok(&sandbox, "a", "release --status next");
    let [recv, take] = ["recv", "take"].map(|action| json!({"action": action, "agent": "b"}));
    for (tool, arguments) in [("room", recv), ("wait_for", waking), ("room", take)] {
        let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let mut server = sandbox.shell("serve >/dev/full").open_stdin().spawn();
        let mut stdin = server.child.stdin.take().unwrap();
        std::io::Write::write_all(&mut stdin, format!("{call}\n").as_bytes()).unwrap();
        server.finish().exits(2);
    }
    assert_eq!(owner(&sandbox), Value::Null);
    assert_eq!(ok(&sandbox, "b", "msg recv")["payload"]["body"], "hello");
}

#[test]
fn a_cancelled_call_and_one_that_was_replaced_take_nothing() {
    let sandbox = held_room();
    let (mut mcp, wait) = (sandbox.mcp(), json!({"action": "wait", "agent": "b"}));
    let cancelled = mcp.begin("room", wait.clone());
    until_waiting(&sandbox, "b", true);
    mcp.cancel(cancelled);
    until_waiting(&sandbox, "b", false);
    ok(&sandbox, "a", "msg send b hello");
    assert_has(
        &mcp.call("room", wait.clone()),
        json!({"wake_reason": "event", "events": [{"payload": {"body": "hello"}}]}),
    );

    until_waiting(&sandbox, "b", false);
    let abandoned = mcp.begin("room", wait.clone());
    until_waiting(&sandbox, "b", true);
    let newer = mcp.begin("room", wait);
    assert_has(&mcp.result(abandoned), json!({"status": "not_yet", "reason": "superseded"}));
    ok(&sandbox, "a", "release");
    assert_has(&mcp.result(newer), json!({"status": "your_turn", "events": []}));
}

/// Has `a` end a blocked wait of `b` with `cause`. Gives the call, as a client that still wants it would repeat it.
fn held_back(sandbox: &Sandbox, mcp: &mut Mcp, cause: &str) -> Value {
    let call = json!({"name": "room", "arguments": {"action": "wait", "agent": "b"}});
    let id = mcp.ask("tools/call", call.clone());
    until_waiting(sandbox, "b", true);
    mcp.server.until_blocked();
    ok(sandbox, "a", cause);
    let reply = mcp.reply(id)["result"].take();
    assert_has(&reply, json!({"resultType": "input_required", "inputRequests": null}));
    with(call, json!({"requestState": reply["requestState"]}))
}

#[test]
fn a_call_that_was_dropped_in_silence_loses_no_message_and_keeps_no_turn() {
    let sandbox = held_room();
    let mut mcp = Mcp::start(sandbox.cli(&["serve"]), Handshake::Discover, json!({}));
    let look = json!({"action": "try", "agent": "b"});
    held_back(&sandbox, &mut mcp, "msg send b dropped");
    assert_has(&mcp.call("room", look.clone()), json!({"events": [{"payload": {"body": "dropped"}}]}));

    until_waiting(&sandbox, "b", false);
    let repeated = held_back(&sandbox, &mut mcp, "msg send b wanted");
    let id = mcp.ask("tools/call", repeated);
    assert_has(&mcp.result(id), json!({"events": [{"payload": {"body": "wanted"}}]}));
    assert_has(&mcp.call("room", look), json!({"events": []}));

    until_waiting(&sandbox, "b", false);
    let too_late = held_back(&sandbox, &mut mcp, "release --status next");
    until("the turn has gone back", || owner(&sandbox).is_null());
    let id = mcp.ask("tools/call", too_late);
    assert_has(&mcp.result(id), json!({"status": "your_turn", "turn_id": 3, "handoff": {"status": "next"}}));
}

#[test]
fn a_client_that_cannot_confirm_is_told_of_its_turn_again_and_its_host_does_not_vouch_until_then() {
    let sandbox = Sandbox::new();
    ok(&sandbox, "a", "try");
    let (mut mcp, wait) = (sandbox.mcp(), json!({"action": "wait"}));
    let id = mcp.call("room", json!({"action": "whoami"}))["agent_id"].take();
    let dropped = mcp.begin("room", wait.clone());
    until_waiting(&sandbox, id.as_str().unwrap(), true);
    mcp.server.until_blocked();
    ok(&sandbox, "a", "release --status next");
    mcp.result(dropped);
    let runs_out = || ok(&sandbox, "a", "state")["room"]["lease_expires_at"].is_string();
    until("the turn is in doubt", runs_out);
    assert_has(&mcp.call("room", wait), json!({"wake_reason": "turn", "turn_id": 2, "handoff": {"status": "next"}}));
    assert!(!runs_out());
    assert_has(&mcp.call("room", json!({"action": "try"})), json!({"wake_reason": "timeout", "handoff": null}));
}

#[cfg_attr(windows, ignore = "cargo's job object forbids a background process")]
#[test]
fn a_wait_in_the_background_has_the_turn_reserved_and_resuming_it_claims() {
    let sandbox = held_room();
    let mut mcp = Mcp::start(sandbox.cli(&["--provider", "claude", "serve"]), Handshake::Initialize, json!({}));
    let caller = json!({"provider": "claude", "session": "s", "is_main": true});
    let mut call = |request: Value| mcp.call("wait_for", json!({"request": request, "_caller": caller}));
    for (kind, cause, state) in [("message", "msg send claude hello", "received"), ("turn", "release", "your_turn")] {
        let pending = call(json!({"targets": [{"kind": kind}], "wake": true}));
        assert_eq!(pending["status"], "pending");
        let stop = json!({"hook_event_name": "Stop", "session_id": "s"});
        let hook = sandbox.cli(&["hook", "claude", "--rewake"]).stdin(stop.to_string()).spawn();
        ok(&sandbox, "a", cause);
        hook.finish().exits(2);
        assert_eq!(owner(&sandbox), json!((kind == "message").then_some("a")));
        assert_has(&call(pending["continue_wait"].clone()), json!({"status": "matched", "ready": [{"state": state}]}));
    }
    assert!(owner(&sandbox).as_str().unwrap().starts_with("claude:"));
}

#[test]
fn a_holder_that_waits_for_one_who_waits_for_the_turn_is_a_deadlock() {
    let sandbox = Sandbox::new();
    let codex =
        |thread: &str, args: &[&str]| sandbox.cli(args).env("CODEX_SESSION_ID", "s").env("CODEX_THREAD_ID", thread);
    sandbox.hook("codex", crate::support::hooks::start("worker"));
    codex("s", &["room", "try"]).run().success();
    let _worker = codex("worker", &["room", "wait"]).spawn().blocked();
    let result = codex("s", &["wait", "--agent", "worker", "--timeout", "50s"]).run().exits(1).json();
    assert!(result["reason"].as_str().unwrap().starts_with("deadlock"), "{result}");
}

#[test]
fn the_tool_is_small_and_its_refusals_are_errors() {
    let sandbox = held_room();
    let mut mcp = sandbox.mcp();
    let tool = mcp.tools().into_iter().find(|tool| tool["name"] == "room").unwrap();
    assert!(tool.to_string().len() <= 1500, "{tool}");
    assert_has(&tool, json!({"annotations": {"destructiveHint": false, "openWorldHint": false}}));
    let reply = mcp.request("tools/call", json!({"name": "room", "arguments": {"action": "release", "agent": "a"}}));
    assert_has(
        &reply,
        json!({"result": {"isError": true, "structuredContent": {"error": "invalid_handoff", "field": "status"}}}),
    );
    assert_eq!(owner(&sandbox), "a");
}
