//! The corners of the MCP specification: withdrawn questions, tasks and batches.

use crate::support::*;

fn with_tasks(sandbox: &Sandbox, handshake: Handshake) -> Mcp {
    Mcp::start(sandbox.cli(&["serve"]), handshake, json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}))
}

fn on_go() -> Value {
    json!({"targets": [{"kind": "signal", "key": "go"}], "timeout": "60s"})
}

#[test]
fn a_question_is_withdrawn_when_its_call_is_cancelled_or_out_of_time() {
    for (limit, cancels) in [("1h", true), ("1s", false)] {
        let sandbox = Sandbox::new();
        let serve = sandbox.cli(&["serve", "--call-limit", limit]);
        let mut mcp = Mcp::start(serve, Handshake::Initialize, json!({"elicitation": {}}));
        let call = mcp.begin("wait_for", json!({"targets": [{"kind": "command", "argv": [BINARY, "--version"]}]}));
        let question = mcp.message(|message| message["method"] == "elicitation/create");
        if cancels {
            mcp.cancel(call);
        } else {
            assert_refused(&mcp.result(call), "gave no permission");
        }
        let withdrawal = mcp.message(|message| message["method"] == "notifications/cancelled");
        assert_eq!(withdrawal["params"]["requestId"], question["id"]);
    }
}

#[test]
fn an_older_protocol_gets_no_task() {
    let sandbox = Sandbox::new();
    let request = with(on_go(), json!({"wake": true, "timeout": "2s"}));
    assert_has(&with_tasks(&sandbox, Handshake::Initialize).wait(request), json!({"status": "timed_out"}));
}

#[test]
fn an_update_is_acknowledged_for_a_known_task_only() {
    let sandbox = Sandbox::new();
    let mut mcp = with_tasks(&sandbox, Handshake::Discover);
    let call = mcp.begin("wait_for", with(on_go(), json!({"wake": true})));
    let id = mcp.reply(call)["result"]["taskId"].take();
    let update = |id: &Value| json!({"taskId": id, "inputResponses": {"unasked": {"action": "accept"}}});
    assert_has(&mcp.request("tasks/update", update(&id)), json!({"result": {"resultType": "complete"}}));
    assert_eq!(mcp.request("tasks/update", update(&json!("nonesuch")))["error"]["code"], -32602);
    assert_eq!(mcp.request("tasks/get", json!({"taskId": id}))["result"]["status"], "working");
    sandbox.signal("go", &[]);
    until("the task ends", || mcp.request("tasks/get", json!({"taskId": id}))["result"]["status"] == "completed");
}

fn member(id: &str, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

/// The reply to the only batch, in the order of its ids.
fn batch_reply(mcp: &Mcp) -> Value {
    let mut replies = mcp.message(Value::is_array);
    replies.as_array_mut().unwrap().sort_by_key(|reply| reply["id"].to_string());
    replies
}

#[test]
fn a_batch_gets_one_list_of_replies() {
    let sandbox = Sandbox::new();
    let mut mcp = sandbox.mcp();
    let notification = json!({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"});
    mcp.send_line(json!([notification]).to_string());
    let wait = member("a", "tools/call", json!({"name": "wait_for", "arguments": on_go()}));
    let signal = member("b", "tools/call", json!({"name": "signal", "arguments": {"key": "go"}}));
    mcp.send_line(json!([wait, notification, signal, member("c", "no/such", json!({})), 7]).to_string());
    let replies = json!([
        {"id": "a", "result": {"structuredContent": {"status": "matched"}}},
        {"id": "b", "result": {"isError": false}},
        {"id": "c", "error": {"code": -32601}},
        {"id": null, "error": {"code": -32600}},
    ]);
    assert_has(&batch_reply(&mcp), replies);
    assert_eq!(mcp.messages().len(), 2);
    mcp.send_line("[]");
    mcp.message(|message| message["error"]["code"] == -32600);
}

#[test]
fn a_batch_does_not_wait_for_a_cancelled_member_or_a_repeated_id() {
    let sandbox = Sandbox::new();
    let mut mcp = sandbox.mcp();
    let wait = member("a", "tools/call", json!({"name": "wait_for", "arguments": on_go()}));
    let ping = member("b", "ping", json!({}));
    mcp.send_line(json!([wait, ping, ping]).to_string());
    mcp.send(json!({"method": "notifications/cancelled", "params": {"requestId": "a"}}));
    assert_has(&batch_reply(&mcp), json!([{"id": "b", "error": {"code": -32600}}, {"id": "b", "result": {}}]));
}
