//! The smallest payloads that Codex and Claude Code have in common, for `Sandbox::hook`.

use super::{Value, json};

pub const SESSION: &str = "s";

pub fn start(id: &str) -> Value {
    json!({"hook_event_name": "SubagentStart", "agent_id": id, "agent_type": "worker"})
}

pub fn stop(id: &str, report: &str) -> Value {
    json!({"hook_event_name": "SubagentStop", "agent_id": id, "agent_type": "worker", "last_assistant_message": report})
}

/// The hook after a call of `tool`.
pub fn after_call(tool: &str, input: Value, response: Value) -> Value {
    json!({"hook_event_name": "PostToolUse", "tool_name": tool, "tool_input": input, "tool_response": response})
}

/// The condition that an agent of `SESSION` has settled.
pub fn agent(host: &str, handle: &str) -> Value {
    json!({"kind": "agent", "provider": host, "session": SESSION, "id": handle})
}
