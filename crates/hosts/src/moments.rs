//! What rooms need of the hooks that Codex and Claude Code have in common.

use serde_json::{Value, json};
use waitfold_core::scope::Caller;

use crate::host::{Host, Moment, known_caller};
use crate::payload::Payload;

/// `edited` has the files that the hook's tool call would change.
pub fn of(host: &dyn Host, payload: &Payload<'_>, edited: Vec<&str>) -> Option<(Caller, Moment)> {
    let folder = std::path::Path::new(payload.text("/cwd").unwrap_or_default());
    let moment = match payload.event() {
        "PreToolUse" if !edited.is_empty() => Moment::Editing(edited.iter().map(|file| folder.join(file)).collect()),
        "Stop" if payload.json["stop_hook_active"] != true => Moment::Stopping,
        "SubagentStop" => Moment::Answered,
        "SessionEnd" => Moment::Ended,
        _ => Moment::Working,
    };
    Some((known_caller(host, payload.text("/session_id")?, payload.text("/agent_id")), moment))
}

/// The reply that holds the agent back, for this reason.
pub fn objection(moment: &Moment, reason: &str) -> Value {
    match moment {
        Moment::Editing(_) => json!({"hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": "deny",
            "permissionDecisionReason": reason,
        }}),
        _ => json!({"decision": "block", "reason": reason}),
    }
}
