//! Cursor's `mcp.json`, `hooks.json` and `sandbox.json`.

use std::path::PathBuf;

use serde_json::json;
use waitfold_core::Result;

use super::{Cursor, events};
use crate::host::Host;
use crate::setup::parts::{Part, Preset, Server, Writable};
use crate::setup::{File, Finding, Format, Hooks, Setup, Style, Target, load};

/// Cursor's CLI ends every tool call after this long, and has no setting for it.
const CALL_SECONDS: u64 = 60;
/// Cursor starts a user's servers in the home folder and ignores `cwd`, but it expands this in their arguments.
const WORKSPACE: &str = "${workspaceFolder}";
const SANDBOX: &str = "sandbox.json";

impl Setup for Cursor {
    fn folder(&self, target: &Target) -> Result<PathBuf> {
        Ok(target.root()?.join(".cursor"))
    }

    fn skills(&self, target: &Target) -> Result<PathBuf> {
        Ok(self.folder(target)?.join("skills"))
    }

    fn files(&self, target: &Target) -> Result<Vec<File>> {
        let folder = self.folder(target)?;
        let mut args = target.serve_args(self.name(), CALL_SECONDS);
        args.extend(["--project", WORKSPACE].map(Into::into));
        let server =
            Server::new(&["mcpServers", "waitfold"], target, self.name(), CALL_SECONDS, &json!({"args": args}));
        let writable = Writable::new(&["additionalReadwritePaths"], target);
        let hooks: Vec<Box<dyn Part>> = vec![
            Box::new(Preset {
                at: &["version"],
                value: json!(1),
                problem: ("hooks", "Cursor ignores hooks with no version"),
            }),
            Box::new(Hooks::new(target, self.name(), events::HOOKS, Style::Flat)),
        ];
        Ok(vec![
            File::Config { path: folder.join("mcp.json"), format: Format::Json, parts: vec![Box::new(server)] },
            File::Config { path: folder.join("hooks.json"), format: Format::Json, parts: hooks },
            File::Config { path: folder.join(SANDBOX), format: Format::Json, parts: vec![Box::new(writable)] },
        ])
    }

    /// A project's `type` replaces the user's, and a read-only sandbox ignores the list of writable folders.
    fn sandbox_finding(&self, target: &Target) -> Option<Finding> {
        target.dedicated_folder()?;
        let (path, is_read_only) = [target, &target.for_user()].into_iter().find_map(|scope| {
            let path = self.folder(scope).ok()?.join(SANDBOX);
            let is_read_only = load(&path, Format::Json).ok()?["type"].as_str()? == "workspace_readonly";
            Some((path, is_read_only))
        })?;
        let problem = "the sandbox is read-only, so signal and run fail in the agent's shell";
        let fix = format!("set type to workspace_readwrite in {}, or have agents use the MCP tools", path.display());
        is_read_only.then(|| Finding::new("sandbox", problem, fix))
    }

    fn variable_mark(&self) -> Option<&'static str> {
        Some("${")
    }

    fn next_step(&self, _: &Target) -> &'static str {
        "restart it, and approve the waitfold server when asked"
    }
}
