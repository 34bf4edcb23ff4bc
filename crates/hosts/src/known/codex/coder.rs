//! `codex exec` as a coder. A worktree is a project that nobody has trusted, so Codex loads no config from it.

use serde_json::Value;

use super::Codex;
use crate::coder::{Coder, Launch};

impl Coder for Codex {
    fn arguments(&self, Launch { model, reasoning_effort, extra_config, sandbox, .. }: &Launch<'_>) -> Vec<String> {
        let effort = reasoning_effort.iter().map(|effort| format!("model_reasoning_effort=\"{effort}\""));
        // The last value of a key counts. `exec` has no flag for approvals.
        let config = extra_config.iter().cloned().chain(effort).chain(["approval_policy=\"never\"".into()]);
        (["exec", "--json", "--color", "never", "--sandbox", sandbox.name()].map(String::from).into_iter())
            .chain(model.iter().map(|model| format!("--model={model}")))
            .chain(config.map(|entry| format!("--config={entry}")))
            .chain(["-".into()])
            .collect()
    }

    fn config_flag(&self) -> &'static str {
        "--config"
    }

    fn answer(&self, line: &Value) -> Option<String> {
        let said = match line["type"].as_str()? {
            "turn.failed" => &line["error"]["message"],
            "item.completed" if line["item"]["type"] == "agent_message" => &line["item"]["text"],
            _ => return None,
        };
        said.as_str().map(Into::into)
    }

    fn session_variables(&self) -> &'static [&'static str] {
        &["CODEX_SESSION_ID", "CODEX_THREAD_ID"]
    }
}
