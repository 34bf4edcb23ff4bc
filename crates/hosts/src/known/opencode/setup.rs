//! Our plugin, which opencode loads unasked, and the server's entry in `opencode.json`.

use std::path::PathBuf;

use serde_json::json;
use waitfold_core::Result;

use super::Opencode;
use crate::bridge;
use crate::host::Host;
use crate::setup::parts::Server;
use crate::setup::{File, Format, Setup, Target};

impl Setup for Opencode {
    fn folder(&self, target: &Target) -> Result<PathBuf> {
        match &target.project {
            Some(project) => Ok(project.join(".opencode")),
            None => Ok(target.env.xdg("XDG_CONFIG_HOME", ".config")?.join("opencode")),
        }
    }

    fn files(&self, target: &Target) -> Result<Vec<File>> {
        let folder = self.folder(target)?;
        let seconds = target.node_call_seconds();
        let command = [vec![target.binary.clone()], target.serve_args(self.name(), seconds)].concat();
        let config = |name: &str| {
            let fields = json!({"type": "local", "command": command, "timeout": seconds * 1000});
            let server = Server { at: &["mcp", "waitfold"], fields };
            File::Config { path: folder.join(name), format: Format::Json, parts: vec![Box::new(server)] }
        };
        // opencode reads both files, and the first wins. Keep using the file that has our entry, even if the other is
        // newer.
        let commented = config("opencode.jsonc");
        let plain = config("opencode.json");
        let is_commented = commented.is_installed() || (commented.path().exists() && !plain.is_installed());
        Ok(vec![
            bridge::plugin_file(folder.join("plugins/waitfold.js"), include_str!("plugin.js"), target),
            if is_commented { commented } else { plain },
        ])
    }

    fn next_step(&self, _: &Target) -> &'static str {
        "restart it; its subagents run in the background only with OPENCODE_EXPERIMENTAL_BACKGROUND_SUBAGENTS=true"
    }
}
