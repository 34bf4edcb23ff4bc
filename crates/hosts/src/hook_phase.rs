//! What rooms need of the hooks that Codex and Claude Code have in common.

use serde_json::{Value, json};
use waitfold_core::scope::Caller;

use crate::host::{HookPhase, Host, known_caller};
use crate::payload::Payload;

/// `edited` has the files that the hook's tool call would change.
pub fn of(host: &dyn Host, payload: &Payload<'_>, edited: Vec<&str>) -> Option<(Caller, HookPhase)> {
    let folder = std::path::Path::new(payload.text("/cwd").unwrap_or_default());
    let phase = match payload.event() {
        "PreToolUse" if !edited.is_empty() => HookPhase::Editing(edited.iter().map(|file| folder.join(file)).collect()),
        "Stop" if payload.json["stop_hook_active"] != true => HookPhase::Stopping,
        "SubagentStop" => HookPhase::Answered,
        "SessionEnd" => HookPhase::Ended,
        _ => HookPhase::Working,
    };
    Some((known_caller(host, payload.text("/session_id")?, payload.text("/agent_id")), phase))
}

/// The hook reply that keeps a tool call from running.
pub fn denying_reply(reason: &str) -> Value {
    json!({"hookSpecificOutput": {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny",
        "permissionDecisionReason": reason,
    }})
}

/// The hook reply that blocks the agent's edit or stop, with this reason.
pub fn blocking_reply(phase: &HookPhase, reason: &str) -> Value {
    match phase {
        HookPhase::Editing(_) => denying_reply(reason),
        _ => json!({"decision": "block", "reason": reason}),
    }
}
