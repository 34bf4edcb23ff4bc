//! The MCP server's protocol.

use crate::support::*;

#[test]
fn a_wait_is_woken_by_a_signal_after_either_handshake() {
    for handshake in [Handshake::Initialize, Handshake::Discover] {
        let sandbox = Sandbox::new();
        let mut mcp = Mcp::start(sandbox.cli(&["serve"]), handshake, json!({}));
        assert!(mcp.info["capabilities"]["tools"].is_object(), "{}", mcp.info);
        let request = json!({"targets": [{"kind": "signal", "key": "go"}]});
        let (call, other_process) = (mcp.block(request.clone()), sandbox.block(request));
        let cursor = mcp.call("signal", json!({"key": "go", "data": {"n": 1}}))["seq"].take();
        for result in [mcp.result(call), other_process.result()] {
            assert_has(&result, json!({"status": "matched", "ready": [{"cursor": cursor, "result": {"n": 1}}]}));
        }
        mcp.close().success();
    }
}

fn on_signal(key: &str) -> Value {
    json!({"targets": [{"kind": "signal", "key": key}]})
}

#[test]
fn lists_carry_what_the_newer_protocol_requires() {
    let sandbox = Sandbox::new();
    let mut mcp = Mcp::start(sandbox.cli(&["serve"]), Handshake::Discover, json!({}));
    assert!(mcp.info["supportedVersions"].as_array().unwrap().contains(&json!("2026-07-28")));
    for result in [mcp.request("tools/list", json!({}))["result"].take(), mcp.info.clone()] {
        assert!(result["ttlMs"].is_u64() && result["cacheScope"].is_string(), "{result}");
        assert_eq!(result["resultType"], "complete");
    }
    let call = mcp.begin("list_agents", json!({}));
    assert_eq!(mcp.reply(call)["result"]["resultType"], "complete");
}

#[test]
fn schemas_are_small_flat_and_truthfully_annotated() {
    let tools = Sandbox::new().mcp().tools();
    let named = |name: &str| tools.iter().find(|tool| tool["name"] == name).unwrap();
    for word in ["$ref", "$defs", "anyOf", "oneOf", "allOf", "\"type\":["] {
        assert!(!json!(tools).to_string().contains(word), "{word}");
    }
    let bytes = json!(["wait_for", "list_agents", "signal"].map(named)).to_string().len();
    assert!(bytes < 3000, "{bytes}");
    assert_has(&named("wait_for")["annotations"], json!({"readOnlyHint": true}));
    assert_has(&named("signal")["annotations"], json!({"destructiveHint": false, "openWorldHint": false}));
}

#[test]
fn only_waiting_and_signalling_are_described_up_front() {
    let sandbox = Sandbox::new();
    let mut up_front = sandbox.mcp().tools();
    up_front.retain(|tool| tool["_meta"]["anthropic/alwaysLoad"] == true);
    assert_has(&json!(up_front), json!([{"name": "wait_for"}, {"name": "signal"}]));

    let mut codex = Mcp::start(sandbox.cli(&["--provider", "codex", "serve"]), Handshake::Initialize, json!({}));
    let room = codex.tools().into_iter().find(|tool| tool["name"] == "room").unwrap();
    assert!(room["inputSchema"]["properties"].is_null(), "{room}");
    assert!(codex.call("room", json!({}))["arguments"]["action"].is_object());
    assert_eq!(codex.call("room", json!({"action": "list"})), json!({"rooms": []}));
    for arguments in [json!({}), json!({"provider": "claude", "session": "s"})] {
        assert_eq!(codex.call("list_agents", arguments)["agents"], json!([]));
    }
}

#[test]
fn only_a_codex_that_may_not_name_its_callers_is_told_its_session() {
    let sandbox = Sandbox::new();
    for (version, is_told) in [("0.99.9", true), ("dev", true), ("0.177.4", false), ("1.0.0", false)] {
        let header = json!({"type": "session_meta", "payload": {"cli_version": version}});
        let transcript = sandbox.write("rollout", format!("{header}\n"));
        let payload = json!({"hook_event_name": "SessionStart", "session_id": "s-7", "transcript_path": transcript});
        let reply = sandbox.cli(&["hook", "codex"]).stdin(payload.to_string()).run().success();
        assert_eq!(reply.stdout.contains("s-7"), is_told, "{version}");
    }
}

#[test]
fn what_models_and_hosts_really_send_is_understood() {
    let sandbox = Sandbox::new();
    let mut mcp = sandbox.mcp();
    mcp.call("signal", json!({"key": "{}", "state": null, "data": "{\"n\": \"1\"}"}));
    mcp.call("signal", json!({"key": "2", "wait_for_previous": true}));
    let targets = json!([{"kind": "signal", "key": "{}"}, {"kind": "signal", "key": "2", "after": "0"}]);
    let request = json!({"targets": targets, "mode": "quorum", "quorum": 2});
    for arguments in [
        request.clone(),
        json!({"request": request.to_string()}),
        json!({"request": request, "wait_for_previous": false}),
        json!({"request": {"targets": targets.to_string(), "quorum": "2", "details": "false", "timeout": 90}}),
        json!({"request": {"targets": targets, "agents": null, "mode": null, "wake_on": null, "timeout": null}}),
    ] {
        let ready = json!([{"key": "{}", "result": {"n": "1"}}, {"key": "2"}]);
        assert_has(&mcp.call("wait_for", arguments), json!({"status": "matched", "ready": ready, "checks": null}));
    }
    let misspelt = mcp.begin("wait_for", json!({"request": with(request, json!({"timout": 1}))}));
    assert_refused(&mcp.result(misspelt), "timeout");
    assert_eq!(mcp.reply(misspelt)["result"]["isError"], true);
}

#[test]
fn progress_grows_and_goes_only_to_a_call_with_a_token() {
    let sandbox = Sandbox::new();
    let mut mcp = sandbox.mcp();
    let silent = mcp.block(on_signal("go"));
    mcp.meta = json!({"progressToken": "mine"});
    let call = mcp.block(on_signal("go"));
    let beats = |mcp: &Mcp| -> Vec<Value> {
        let messages = mcp.messages().into_iter();
        messages
            .filter(|message| message["method"] == "notifications/progress")
            .map(|beat| beat["params"].clone())
            .collect()
    };
    until("progress has come twice", || beats(&mcp).len() >= 2);
    sandbox.signal("go", &[]);
    [silent, call].into_iter().for_each(|id| assert_eq!(mcp.result(id)["status"], "matched"));
    assert!(beats(&mcp).iter().all(|beat| beat["progressToken"] == "mine"));
    assert!(beats(&mcp).is_sorted_by(|earlier, later| earlier["progress"].as_f64() < later["progress"].as_f64()));
}

#[test]
fn cancelling_one_call_spares_the_others_and_eof_ends_them() {
    let sandbox = Sandbox::new();
    let mut mcp = sandbox.mcp();
    let [cancelled, spared, _left] = ["go", "go", "never"].map(|key| mcp.block(on_signal(key)));
    mcp.cancel(cancelled);
    mcp.server.until_blocked();
    mcp.call("signal", json!({"key": "go"}));
    assert_eq!(mcp.result(spared)["status"], "matched");
    assert_eq!(mcp.close().success().stdout.matches(r#""status":"matched""#).count(), 1);
}

#[test]
fn bad_lines_are_answered_and_the_server_goes_on() {
    let sandbox = Sandbox::new();
    let mut mcp = sandbox.mcp();
    for line in [&b""[..], b"not json", b"\xff\xfe", b"[]", b"{}", "[".repeat(10_000).as_bytes()] {
        mcp.send_line(line);
    }
    mcp.message(|message| message["error"]["code"] == -32700);
    assert_eq!(mcp.request("no/such", json!({}))["error"]["code"], -32601);
    assert_eq!(mcp.request("tools/call", json!({"name": "no_such"}))["error"]["code"], -32602);
    let huge = mcp.begin("signal", json!({"key": "k".repeat(9 << 20)}));
    assert!(mcp.reply(huge)["error"]["message"].as_str().unwrap().contains("8 MiB"));
    assert_eq!(mcp.call("signal", json!({"key": "k"}))["seq"], 1);
}
