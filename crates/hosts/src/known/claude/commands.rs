//! Claude Code's shell commands. A tool result ends one, unless it says that the command went to the background.

use serde_json::Value;

use super::Claude;
use crate::host::known_caller;
use crate::payload::Payload;
use crate::shell_commands::{ShellCommand, ShellCommands};

impl ShellCommands for Claude {
    fn announced<'a>(&self, payload: &'a Payload<'_>) -> Option<ShellCommand<'a>> {
        let agent = payload.text("/agent_id");
        let mut command = ShellCommand::before_bash(payload, known_caller(self, payload.text("/session_id")?, agent))?;
        if let (Some(agent), Some(main)) = (agent, command.transcripts.first()) {
            command.transcripts.push(super::records::agent_file(main, agent, "jsonl"));
        }
        Some(command)
    }

    fn end_marks(&self) -> &'static [&'static str] {
        &["\"tool_result\"", "\"queue-operation\""]
    }

    fn is_end(&self, record: &Value, call: &str) -> bool {
        if let Some(notice) = record["content"].as_str() {
            return notice.contains(&format!("<tool-use-id>{call}</tool-use-id>")) && notice.contains("<status>");
        }
        let mut results = record["message"]["content"].as_array().into_iter().flatten();
        let Some(result) = results.find(|result| result["tool_use_id"] == call) else { return false };
        match record.get("toolUseResult") {
            Some(details) => details.get("backgroundTaskId").or(details.get("taskId")).is_none(),
            None => !["background", "Monitor started"].iter().any(|sign| result["content"].to_string().contains(sign)),
        }
    }
}
