//! Our plugin, and two entries in dsh's `cordis.patch.yml`.

use std::path::PathBuf;

use serde_json::{Value, json};
use url::Url;
use waitfold_core::{Error, Result};

use super::Dsh;
use crate::bridge;
use crate::host::Host;
use crate::setup::parts::{self, History, Part, Problem, Server};
use crate::setup::{File, Format, Launch, Setup, Target};

const PLUGIN: &str = "waitfold";
const SERVER: &str = "waitfold-mcp";

impl Setup for Dsh {
    fn folder(&self, target: &Target) -> Result<PathBuf> {
        target.folder("DSH_HOME", ".dsh")
    }

    /// The plugin comes first, since dsh does not start while a patch names a missing file.
    fn files(&self, target: &Target) -> Result<Vec<File>> {
        let folder = self.folder(target)?;
        let seconds = target.node_call_seconds();
        let plugin = folder.join("waitfold.mjs");
        // dsh imports the name as a URL, in which a `#` or `%` of a plain path would mean something else.
        let url = Url::from_file_path(&plugin).map_err(|()| Error::new("dsh's folder has no absolute path"))?;
        let own = json!({"serverName": "waitfold", "transport": "stdio", "toolCallTimeoutMs": seconds * 1000});
        let server = Server::new(&[], target, self.name(), seconds, &own).fields;
        let entries = Entries([
            json!({"id": PLUGIN, "name": url.as_str()}),
            json!({"id": SERVER, "name": "@deepseek-ai/dsh-mcp-client", "config": server}),
        ]);
        Ok(vec![
            bridge::plugin_file(plugin, include_str!("plugin.mjs"), target),
            File::Config {
                path: folder.join("cordis.patch.yml"),
                format: Format::Yaml,
                parts: vec![Box::new(entries)],
            },
        ])
    }

    fn next_step(&self, target: &Target) -> &'static str {
        match target.project {
            Some(_) => "start it with --patch .dsh/cordis.patch.yml, unless it is also set up for the user",
            None => "restart it",
        }
    }
}

/// What our patch inserts. The user may have moved an entry to another patch of the file, or added keys to it.
struct Entries([Value; 2]);

fn insertions(patches: &mut Value) -> impl Iterator<Item = &mut Vec<Value>> {
    patches.as_array_mut().into_iter().flatten().filter_map(|patch| patch.get_mut("insert")?.as_array_mut())
}

impl Part for Entries {
    fn add(&self, patches: &mut Value, _: &History<'_>) -> Result<()> {
        let mut missing = Vec::new();
        for ours in &self.0 {
            match insertions(patches).flatten().find(|entry| entry["id"] == ours["id"]) {
                Some(entry) => parts::merge(entry, ours),
                None => missing.push(ours),
            }
        }
        parts::reach_list(patches, &[])?.extend((!missing.is_empty()).then(|| json!({"insert": missing})));
        Ok(())
    }

    fn take(&self, patches: &mut Value, _: &History<'_>) {
        let is_ours = |entry: &Value| entry["id"] == PLUGIN || entry["id"] == SERVER;
        if let Some(patches) = patches.as_array_mut() {
            patches.retain(|patch| {
                let entries = parts::items(&patch["insert"]);
                entries.is_empty() || !entries.iter().all(is_ours)
            });
        }
        insertions(patches).for_each(|entries| entries.retain(|entry| !is_ours(entry)));
    }

    fn problem(&self) -> Problem {
        ("config", "the entries for the plugin and the MCP server are missing or out of date")
    }

    fn launch(&self, patches: &Value) -> Option<Launch> {
        let mut entries = parts::items(patches).iter().flat_map(|patch| parts::items(&patch["insert"]));
        Launch::of(&entries.find(|entry| entry["id"] == SERVER)?["config"])
    }
}
