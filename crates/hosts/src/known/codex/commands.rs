//! Codex's shell commands. The transcript tells of each one's end at once, whether or not the model polls it.

use serde_json::Value;

use super::Codex;
use crate::host::known_caller;
use crate::payload::Payload;
use crate::shell_commands::{ShellCommand, ShellCommands};

impl ShellCommands for Codex {
    fn announced<'a>(&self, payload: &'a Payload<'_>) -> Option<ShellCommand<'a>> {
        ShellCommand::before_bash(payload, known_caller(self, payload.text("/session_id")?, payload.text("/agent_id")))
    }

    fn end_marks(&self) -> &'static [&'static str] {
        &["\"item_completed\"", "\"function_call_output\""]
    }

    fn is_end(&self, record: &Value, call: &str) -> bool {
        let payload = &record["payload"];
        // A command that was refused has an output, and no item.
        let is_running = || payload["output"].to_string().contains("Process running with session ID");
        payload["item"]["id"] == call || (payload["call_id"] == call && !is_running())
    }
}
