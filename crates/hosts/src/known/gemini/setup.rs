//! Gemini CLI's `settings.json`.

use std::path::PathBuf;

use serde_json::json;
use waitfold_core::Result;

use super::Gemini;
use crate::host::Host;
use crate::setup::parts::Server;
use crate::setup::{File, Format, Setup, Target};

/// Gemini CLI uses this variable in place of the home folder.
const VARIABLE: &str = "GEMINI_CLI_HOME";

impl Setup for Gemini {
    fn folder(&self, target: &Target) -> Result<PathBuf> {
        Ok(target.folder(VARIABLE, "")?.join(".gemini"))
    }

    fn skills(&self, target: &Target) -> Result<PathBuf> {
        Ok(target.folder(VARIABLE, "")?.join(".agents/skills"))
    }

    fn files(&self, target: &Target) -> Result<Vec<File>> {
        let seconds = target.node_call_seconds();
        let own = json!({"timeout": seconds * 1000});
        let server = Server::new(&["mcpServers", "waitfold"], target, self.name(), seconds, &own);
        let path = self.folder(target)?.join("settings.json");
        Ok(vec![File::Config { path, format: Format::Json, parts: vec![Box::new(server)] }])
    }

    fn variable_mark(&self) -> Option<&'static str> {
        Some("$")
    }

    fn next_step(&self, _: &Target) -> &'static str {
        "restart it in a trusted folder, since it starts no MCP server in any other"
    }
}
