//! Cursor's `mcp.json` and `hooks.json`.

use std::path::PathBuf;

use serde_json::json;
use waitfold_core::Result;

use super::{Cursor, events};
use crate::host::Host;
use crate::setup::parts::{Part, Preset, Server};
use crate::setup::{File, Format, Hooks, Setup, Style, Target};

/// Cursor's CLI ends every tool call after this long, and has no setting for it.
const CALL_SECONDS: u64 = 60;

impl Setup for Cursor {
    fn folder(&self, target: &Target) -> Result<PathBuf> {
        Ok(target.root()?.join(".cursor"))
    }

    fn skills(&self, target: &Target) -> Result<PathBuf> {
        Ok(self.folder(target)?.join("skills"))
    }

    fn files(&self, target: &Target) -> Result<Vec<File>> {
        let folder = self.folder(target)?;
        let server = Server::new(&["mcpServers", "waitfold"], target, self.name(), CALL_SECONDS, &json!({}));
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
        ])
    }

    fn variable_mark(&self) -> Option<&'static str> {
        Some("${")
    }

    fn next_step(&self, _: &Target) -> &'static str {
        "restart it, and approve the waitfold server when asked"
    }
}
