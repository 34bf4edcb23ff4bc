//! Claude Code's MCP list and `settings.json`.

use std::path::PathBuf;

use serde_json::json;
use waitfold_core::Result;

use super::{Claude, events};
use crate::host::Host;
use crate::setup::parts::{Approval, Part, Server, Writable};
use crate::setup::shell::{STORE_VARIABLE, StoreVariable};
use crate::setup::{File, Finding, Format, Hooks, Setup, Style, Target, load};

const VARIABLE: &str = "CLAUDE_CONFIG_DIR";
const SETTINGS: [&str; 2] = ["settings.json", "settings.local.json"];
const PLUGIN: &str = "waitfold@waitfold";
/// The tools that `--approve` covers. They change no file, and the gate judges what a wait may run or read.
const WAITING_TOOLS: [&str; 3] = ["mcp__waitfold__wait_for", "mcp__waitfold__signal", "mcp__waitfold__list_agents"];

impl Setup for Claude {
    fn folder(&self, target: &Target) -> Result<PathBuf> {
        target.folder(VARIABLE, ".claude")
    }

    fn skills(&self, target: &Target) -> Result<PathBuf> {
        Ok(self.folder(target)?.join("skills"))
    }

    fn files(&self, target: &Target) -> Result<Vec<File>> {
        let servers =
            target.folder(VARIABLE, "")?.join(if target.project.is_some() { ".mcp.json" } else { ".claude.json" });
        let seconds = target.node_call_seconds();
        let own = json!({"type": "stdio", "timeout": seconds * 1000});
        let server: Vec<Box<dyn Part>> =
            vec![Box::new(Server::new(&["mcpServers", "waitfold"], target, self.name(), seconds, &own))];
        let settings: Vec<Box<dyn Part>> = vec![
            Box::new(
                Hooks::new(target, self.name(), events::HOOKS, Style::GroupedExec).guarding(target, events::EDIT_GUARD),
            ),
            Box::new(Writable::new(&["sandbox", "filesystem", "allowWrite"], target)),
            Box::new(StoreVariable::new(&["env", STORE_VARIABLE], target)),
            Box::new(Approval::new(&["permissions", "allow"], WAITING_TOOLS.map(Into::into).into(), target)),
        ];
        Ok(vec![
            File::Config { path: servers, format: Format::Json, parts: server },
            File::Config { path: self.folder(target)?.join("settings.json"), format: Format::Json, parts: settings },
        ])
    }

    fn variable_mark(&self) -> Option<&'static str> {
        Some("${")
    }

    fn shell_variable(&self, target: &Target, name: &str) -> Option<String> {
        let settings = |file| load(&self.folder(target).ok()?.join(file), Format::Json).ok();
        SETTINGS.into_iter().rev().filter_map(settings).find_map(|it| it["env"][name].as_str().map(Into::into))
    }

    fn next_step(&self, target: &Target) -> &'static str {
        match target.project {
            Some(_) if target.approves == Some(true) => "restart it, and approve the project's MCP server",
            None if target.approves == Some(true) => "restart it",
            Some(_) => "restart it, approve the project's MCP server, and allow waitfold's tools when asked",
            None => "restart it, and allow waitfold's tools when asked",
        }
    }

    fn has_plugin(&self, target: &Target) -> bool {
        let settings = |name| load(&self.folder(target).ok()?.join(name), Format::Json).ok();
        SETTINGS.into_iter().filter_map(settings).any(|settings| settings["enabledPlugins"][PLUGIN] == true)
    }

    fn findings(&self, target: &Target) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for name in SETTINGS {
            let path = self.folder(target)?.join(name);
            if load(&path, Format::Json)?["disableAllHooks"] == true {
                let fix = format!("delete disableAllHooks from {}", path.display());
                findings.push(Finding::new("hooks", "all hooks are switched off", fix));
            }
        }
        Ok(findings)
    }
}
