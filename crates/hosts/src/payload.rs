//! A hook's input. Any field may be missing, null or of another type, and none of that is an error.

use jiff::Timestamp;
use serde_json::Value;
use waitfold_core::limits;

pub struct Payload<'a> {
    pub json: &'a Value,
    /// When the hook began. No host dates its payloads.
    pub at: Timestamp,
    /// The host whose hook it came through.
    pub route: &'static str,
}

impl Payload<'_> {
    pub fn event(&self) -> &str {
        self.text("/hook_event_name").unwrap_or_default()
    }

    /// The text at a JSON pointer, unless it is empty.
    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.json.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }

    /// The line for a POSIX shell that this hook comes before, in Codex and Claude Code.
    pub fn shell_line(&self) -> Option<&str> {
        self.line_for(&["Bash", "Monitor"])
    }

    /// The command line that this hook comes before, if one of `tools` is to run it.
    pub fn line_for(&self, tools: &[&str]) -> Option<&str> {
        let is_shell = self.event() == "PreToolUse" && tools.contains(&self.text("/tool_name")?);
        self.text("/tool_input/command").filter(|_| is_shell)
    }

    /// As `text`, for what becomes part of a subject.
    pub fn name(&self, pointer: &str) -> Option<String> {
        self.text(pointer).filter(|name| name.len() <= limits::NAME_BYTES).map(Into::into)
    }
}
