//! An MCP client over stdio.

use std::io::Write;

use super::{Finished, Run, Running, Value, json, until, until_some, with};

#[derive(Clone, Copy, Debug)]
pub enum Handshake {
    Initialize,
    /// `server/discover`, after which each request carries the client's version and capabilities.
    Discover,
}

pub struct Mcp {
    pub server: Running,
    /// The result of the handshake.
    pub info: Value,
    /// Sent as `_meta` with each request.
    pub meta: Value,
    last_id: u64,
}

impl Mcp {
    pub fn start(serve: Run, handshake: Handshake, capabilities: Value) -> Self {
        let mut mcp = Self { server: serve.open_stdin().spawn(), info: Value::Null, meta: json!({}), last_id: 0 };
        let client = json!({"name": "test", "version": "1"});
        match handshake {
            Handshake::Initialize => {
                let hello =
                    json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "clientInfo": client});
                mcp.info = mcp.request("initialize", hello)["result"].take();
                mcp.send(json!({"method": "notifications/initialized"}));
            }
            Handshake::Discover => {
                mcp.meta = json!({
                    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                    "io.modelcontextprotocol/clientInfo": client,
                    "io.modelcontextprotocol/clientCapabilities": capabilities,
                });
                mcp.info = mcp.request("server/discover", json!({}))["result"].take();
            }
        }
        mcp
    }

    pub fn send_line(&mut self, line: impl AsRef<[u8]>) {
        self.server.child.stdin.as_mut().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    pub fn send(&mut self, message: Value) {
        self.send_line(with(json!({"jsonrpc": "2.0"}), message).to_string());
    }

    /// Sends a request, and gives its id.
    pub fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let params = if self.meta == json!({}) { params } else { with(json!({"_meta": self.meta}), params) };
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    /// All that the server has sent. Anything on its stdout that is not JSON fails the test.
    pub fn messages(&self) -> Vec<Value> {
        let printed = self.server.stdout();
        let whole_lines = printed.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole_lines.map(|line| serde_json::from_str(line).expect(line)).collect()
    }

    /// Waits for the first message that is `wanted`.
    #[track_caller]
    pub fn message(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        until_some("the server has sent the message", || self.messages().into_iter().find(&wanted))
    }

    #[track_caller]
    pub fn reply(&self, id: u64) -> Value {
        self.message(|message| message["id"] == id && message.get("method").is_none())
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.ask(method, params);
        self.reply(id)
    }

    pub fn tools(&mut self) -> Vec<Value> {
        self.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone()
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.ask("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// A tool's result, which must be the same in both of its forms.
    #[track_caller]
    pub fn result(&self, id: u64) -> Value {
        let mut reply = self.reply(id);
        let text = reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no result in {reply}"));
        assert_eq!(serde_json::from_str::<Value>(text).unwrap(), reply["result"]["structuredContent"]);
        reply["result"]["structuredContent"].take()
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        self.result(id)
    }

    #[track_caller]
    pub fn wait(&mut self, request: Value) -> Value {
        self.call("wait_for", json!({"request": request}))
    }

    /// Waits as the main agent of Codex, in the session of `Sandbox::hook`.
    pub fn wait_in_session(&mut self, request: Value) -> Value {
        let meta = json!({"sessionId": super::hooks::SESSION, "threadId": super::hooks::SESSION});
        let id = self.ask("tools/call", json!({"name": "wait_for", "arguments": request, "_meta": meta}));
        self.result(id)
    }

    /// Starts a wait, and gives the call's id once it has taken its first look and gone to sleep.
    #[track_caller]
    pub fn block(&mut self, request: Value) -> u64 {
        let before = self.server.blocked_calls();
        let id = self.begin("wait_for", json!({"request": request}));
        until("the call blocks", || before.is_none() || self.server.blocked_calls() > before);
        self.server.until_blocked();
        let reply = self.messages().into_iter().find(|message| message["id"] == id && message.get("method").is_none());
        assert_eq!(reply, None, "it ended instead of blocking");
        id
    }

    pub fn cancel(&mut self, id: u64) {
        self.send(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
    }

    /// Closes stdin, and waits for the server to leave.
    pub fn close(self) -> Finished {
        self.server.finish()
    }
}
