//! Working advice for a room's members: ours, then the user's, then the project's.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use waitfold_core::error::{Context, ensure};
use waitfold_core::{Error, Result, limits, text};
use waitfold_hosts as hosts;
use waitfold_sys::{files, platform, programs};

use super::{RoomClient, reply};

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
    let mut is_shown = true;
    let mut is_code = false;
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

impl RoomClient<'_> {
    /// The file of `user` or of `project`.
    fn instructions_path(&self, scope: &str) -> Result<PathBuf> {
        match scope {
            "project" => Ok(self.ancestors.checkout.join(".waitfold/instructions.md")),
            _ => Ok(self.app.env.config_file()?.with_file_name("instructions.md")),
        }
    }

    /// `scope` is `effective`, `bundled`, `user` or `project`.
    pub fn instructions(&self, host: Option<&str>, scope: &str) -> Result<reply::Instructions> {
        let host = host.or(self.who.id.split(':').next()).unwrap_or_default();
        let user = self.instructions_path("user")?;
        let project = self.instructions_path("project")?;
        let mut texts = Vec::new();
        let mut sources = Vec::new();
        for (layer, path) in [("bundled", None), ("user", Some(&user)), ("project", Some(&project))] {
            if scope != "effective" && scope != layer {
                continue;
            }
            let source = match path {
                Some(path) => read(path)?,
                None => Some(BUNDLED.into()),
            };
            if let Some(source) = source {
                texts.push(for_host(&source, host));
                sources.push(layer);
            }
        }
        let paths =
            reply::InstructionPaths { user: user.to_string_lossy().into(), project: project.to_string_lossy().into() };
        Ok(reply::Instructions { harness: host.into(), scope: scope.into(), text: texts.join("\n\n"), sources, paths })
    }

    /// Makes the file if it is missing, and opens it in the user's editor if they have named one.
    pub fn edit_instructions(&self, scope: &str) -> Result<reply::InstructionsEdited> {
        let env = &self.app.env;
        let path = self.instructions_path(scope)?;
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
        Ok(reply::InstructionsEdited {
            scope: scope.into(),
            path: path.to_string_lossy().into(),
            created: is_new,
            opened: editor.is_some(),
            editor: editor.map(Into::into),
        })
    }

    pub fn reset_instructions(&self, scope: &str) -> Result<reply::InstructionsReset> {
        let path = self.instructions_path(scope)?;
        let removed = match std::fs::remove_file(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => false,
            removal => removal.map(|()| true).context(|| format!("cannot remove {}", path.display()))?,
        };
        Ok(reply::InstructionsReset { scope: scope.into(), path: path.to_string_lossy().into(), removed })
    }
}
