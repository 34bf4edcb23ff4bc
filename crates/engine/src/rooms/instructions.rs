//! Working advice for a room's members: ours, then the user's, then the project's.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use waitfold_core::error::{Context, ensure};
use waitfold_core::{Error, Result, limits, text};
use waitfold_hosts as hosts;
use waitfold_sys::{files, platform, programs};

use super::Visit;

const BUNDLED: &str = include_str!("INSTRUCTIONS.md");
const FILE_BYTES: usize = 256 * 1024;

fn read(path: &Path) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    match platform::open_regular(path).and_then(|file| file.take(FILE_BYTES as u64 + 1).read_to_end(&mut bytes)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.context(|| format!("cannot read {}", path.display()))?,
    };
    limits::check_size(&path.to_string_lossy(), bytes.len(), FILE_BYTES)?;
    Ok(Some(text::decode(&bytes).into()))
}

/// `source` without the `##` sections that are named for other hosts.
fn for_host(source: &str, host: &str) -> String {
    let (mut is_shown, mut is_code) = (true, false);
    let lines = source.lines().filter(|line| {
        is_code ^= line.starts_with("```");
        if let Some(heading) = line.strip_prefix("## ").filter(|_| !is_code) {
            let named = hosts::find(heading.split_whitespace().next().unwrap_or_default());
            is_shown = named.map_or(true, |named| named.name().eq_ignore_ascii_case(host));
        }
        is_shown
    });
    lines.collect::<Vec<_>>().join("\n").trim().into()
}

impl Visit<'_> {
    /// The file of `user` or of `project`.
    fn instructions_path(&self, scope: &str) -> Result<PathBuf> {
        match scope {
            "project" => Ok(self.chain.checkout.join(".waitfold/instructions.md")),
            _ => Ok(self.app.env.config_file()?.with_file_name("instructions.md")),
        }
    }

    /// `scope` is `effective`, `bundled`, `user` or `project`.
    pub fn instructions(&self, host: Option<&str>, scope: &str) -> Result<Value> {
        let host = host.or(self.who.id.split(':').next()).unwrap_or_default();
        let (mut texts, mut sources, mut paths) = (Vec::new(), Vec::new(), json!({}));
        for layer in ["bundled", "user", "project"] {
            let path = (layer != "bundled").then(|| self.instructions_path(layer)).transpose()?;
            path.iter().for_each(|path| paths[layer] = path.to_string_lossy().into());
            if ["effective", layer].contains(&scope)
                && let Some(source) = path.map_or(Ok(Some(BUNDLED.into())), |path| read(&path))?
            {
                texts.push(for_host(&source, host));
                sources.push(layer);
            }
        }
        Ok(json!({"harness": host, "scope": scope, "text": texts.join("\n\n"), "sources": sources, "paths": paths}))
    }

    /// Makes the file if it is missing, and opens it in the user's editor if they have named one.
    pub fn edit_instructions(&self, scope: &str) -> Result<Value> {
        let (env, path) = (&self.app.env, self.instructions_path(scope)?);
        let is_new = !path.exists();
        if is_new {
            files::replace(&path, b"")?;
        }
        let editor = env.var("VISUAL").or(env.var("EDITOR"));
        if let Some(editor) = editor {
            let words = platform::split_line(editor).unwrap_or_default();
            let (program, arguments) = words.split_first().ok_or_else(|| Error::new("EDITOR is not a command"))?;
            let status = programs::command(program, env).args(arguments).arg(&path).status();
            let status = status.context(|| format!("cannot run {program}"))?;
            ensure(status.success(), "", format_args!("{program} ended with {status}"))?;
        }
        let path = path.to_string_lossy();
        Ok(json!({"scope": scope, "path": path, "created": is_new, "opened": editor.is_some(), "editor": editor}))
    }

    pub fn reset_instructions(&self, scope: &str) -> Result<Value> {
        let path = self.instructions_path(scope)?;
        let removed = match std::fs::remove_file(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => false,
            removal => removal.map(|()| true).context(|| format!("cannot remove {}", path.display()))?,
        };
        Ok(json!({"scope": scope, "path": path.to_string_lossy(), "removed": removed}))
    }
}
