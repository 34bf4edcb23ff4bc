//! `claude -p` as a coder.

use serde_json::{Value, json};

use super::Claude;
use crate::coder::Sandbox;
use crate::coder::{Coder, Launch};

/// Sets the value at a dotted `key`.
fn set(settings: &mut Value, key: &str, value: Value) {
    let slot = key.split('.').fold(settings, |section, name| {
        if !section.is_object() {
            *section = json!({});
        }
        &mut section[name.trim()]
    });
    *slot = value;
}

impl Coder for Claude {
    fn arguments(&self, launch: &Launch<'_>) -> Vec<String> {
        let mut settings = json!({});
        for (key, value) in launch.extra_config.iter().filter_map(|entry| entry.split_once('=')) {
            set(&mut settings, key, serde_json::from_str(value).unwrap_or_else(|_| value.into()));
        }
        let is_confined = launch.sandbox != Sandbox::DangerFullAccess;
        for key in ["sandbox.enabled", "sandbox.failIfUnavailable", "sandbox.autoAllowBashIfSandboxed"] {
            set(&mut settings, key, is_confined.into());
        }
        set(&mut settings, "sandbox.allowUnsandboxedCommands", (!is_confined).into());
        // The file tools are not in the sandbox, and the user may have allowed them everywhere.
        let mut denied = settings["permissions"].get("deny").and_then(Value::as_array).cloned().unwrap_or_default();
        denied.push(format!("Edit(/{}/**)", launch.checkout.display()).into());
        set(&mut settings, "permissions.deny", denied.into());
        let mode: &[&str] = match launch.sandbox {
            Sandbox::ReadOnly => &["--permission-mode=dontAsk", "--tools=Read,Grep,Glob"],
            Sandbox::WorkspaceWrite => &["--permission-mode=acceptEdits"],
            Sandbox::DangerFullAccess => &["--permission-mode=bypassPermissions"],
        };
        // In print mode, Claude Code would run a repository's hooks and servers without asking for trust.
        let own = ["-p", "--output-format=stream-json", "--verbose", "--setting-sources=user", "--strict-mcp-config"];
        (own.iter().chain(mode).map(|word| (*word).into()))
            .chain([format!("--settings={settings}")])
            .chain(launch.model.iter().map(|model| format!("--model={model}")))
            .chain(launch.reasoning_effort.iter().map(|effort| format!("--effort={effort}")))
            .collect()
    }

    fn config_flag(&self) -> &'static str {
        "--settings"
    }

    fn answer(&self, line: &Value) -> Option<String> {
        let said = line["result"].as_str().or(line["errors"][0].as_str());
        said.filter(|_| line["type"] == "result").map(Into::into)
    }

    fn session_variables(&self) -> &'static [&'static str] {
        &["CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CLAUDE_PID", "CLAUDE_PROJECT_DIR"]
    }
}
