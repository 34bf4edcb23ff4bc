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
