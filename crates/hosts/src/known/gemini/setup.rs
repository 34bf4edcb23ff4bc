//! Gemini CLI's `settings.json`.

use std::path::PathBuf;

use serde_json::{Value, json};
use waitfold_core::Result;

use super::Gemini;
use crate::host::Host;
use crate::setup::parts::{Keys, Part, Preset, Server, items};
use crate::setup::{File, Finding, Format, Setup, Target, load};

/// Gemini CLI uses this variable in place of the home folder.
const VARIABLE: &str = "GEMINI_CLI_HOME";
const SETTINGS: &str = "settings.json";

/// Gemini CLI keeps variables whose names suggest a secret from a server, unless the server's entry names them.
const FORWARDED: [Keys; 6] = [
    &["mcpServers", "waitfold", "env", "GH_TOKEN"],
    &["mcpServers", "waitfold", "env", "GITHUB_TOKEN"],
    &["mcpServers", "waitfold", "env", "GH_ENTERPRISE_TOKEN"],
    &["mcpServers", "waitfold", "env", "GITHUB_ENTERPRISE_TOKEN"],
    &["mcpServers", "waitfold", "env", "SSL_CERT_FILE"],
    &["mcpServers", "waitfold", "env", "SSL_CERT_DIR"],
];

/// Only a reference is written. Gemini CLI expands it, to nothing if the variable is not set.
fn forward(at: Keys) -> Box<dyn Part> {
    let value = json!(at.last().map(|name| format!("${name}")));
    Box::new(Preset { at, value, problem: ("config", "the server is not given the variables that gh needs") })
}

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
        let mut parts: Vec<Box<dyn Part>> = vec![Box::new(server)];
        parts.extend(FORWARDED.map(forward));
        Ok(vec![File::Config { path: self.folder(target)?.join(SETTINGS), format: Format::Json, parts }])
    }

    /// The sandbox holds all of Gemini CLI, with its servers. Opening a folder to it also puts that folder into the
    /// model's workspace, so that is left to the user.
    fn sandbox_finding(&self, target: &Target) -> Option<Finding> {
        let folder = target.dedicated_folder()?;
        let settings = |scope| load(&self.folder(scope).ok()?.join(SETTINGS), Format::Json).ok();
        let user = target.for_user();
        let configs: Vec<Value> = [target, &user].into_iter().filter_map(settings).collect();
        let is_on = match target.env.var("GEMINI_SANDBOX") {
            Some(choice) => !["0", "false"].iter().any(|off| choice.eq_ignore_ascii_case(off)),
            None => {
                let choice = configs.iter().map(|config| &config["tools"]["sandbox"]).find(|it| !it.is_null())?;
                *choice != false && choice["enabled"] != false
            }
        };
        let is_included = |config: &Value| items(&config["context"]["includeDirectories"]).contains(&json!(folder));
        let is_mounted = target.env.var("SANDBOX_MOUNTS").is_some_and(|mounts| mounts.contains(&folder));
        let fix = format!(
            "for macOS's sandbox, add {folder} to context.includeDirectories in {SETTINGS}; for a container, mount \
             that folder and waitfold with SANDBOX_MOUNTS"
        );
        (is_on && !is_mounted && !configs.iter().any(is_included))
            .then(|| Finding::new("sandbox", "the sandbox holds the MCP server too, and cannot write the store", fix))
    }

    fn variable_mark(&self) -> Option<&'static str> {
        Some("$")
    }

    fn next_step(&self, _: &Target) -> &'static str {
        "restart it in a trusted folder, since it starts no MCP server in any other"
    }
}
