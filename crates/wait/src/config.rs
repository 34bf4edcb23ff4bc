//! The user's own config. It lies outside the state folder and the project, both of which an agent can write.

use std::io::ErrorKind;

use serde::Deserialize;
use toml_edit::{Array, DocumentMut, Item, Value};
use waitfold_core::error::Context;
use waitfold_core::policy::Permissions;
use waitfold_core::{Error, Result, text};
use waitfold_sys::{Env, files};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub allow: Permissions,
    /// Read when a squad starts, so that a mistake here stops nothing else.
    pub squad: waitfold_core::decode::Object,
    pub rooms: Rooms,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rooms {
    /// Add `coordination_prompt` to every result, and not only when the turn changes.
    pub always_prompt: bool,
}

fn read(env: &Env) -> Result<String> {
    let Ok(path) = env.config_file() else { return Ok(String::new()) };
    match std::fs::read(&path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(String::new()),
        read => {
            read.map(|bytes| text::decode(&bytes).into_owned()).context(|| format!("cannot read {}", path.display()))
        }
    }
}

fn parse(env: &Env, source: &str) -> Result<Config> {
    toml_edit::de::from_str(source).map_err(|cause| {
        let line =
            cause.span().map_or(1, |span| source.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1);
        Error::new(format_args!(
            "{}, line {line}: {}",
            env.config_file().unwrap_or_default().display(),
            cause.message()
        ))
    })
}

pub fn load(env: &Env) -> Result<Config> {
    parse(env, &read(env)?)
}

/// Adds the entries of `permissions` to the config, or removes them, and keeps all else as it is written.
pub fn change_permissions(env: &Env, permissions: &Permissions, is_removal: bool) -> Result<Permissions> {
    let source = read(env)?;
    parse(env, &source)?;
    let mut document: DocumentMut = source.parse().context(|| "cannot edit the config")?;
    let words = |argv: &Vec<String>| Value::Array(argv.iter().collect());
    let entries = (permissions.command.iter().map(|argv| ("command", words(argv))))
        .chain(permissions.verify.iter().map(|argv| ("verify", words(argv))))
        .chain(permissions.host.iter().map(|host| ("host", host.into())))
        .chain(permissions.path.iter().map(|path| ("path", path.to_string_lossy().as_ref().into())))
        .chain(permissions.file.iter().map(|path| ("file", path.to_string_lossy().as_ref().into())))
        .chain(permissions.socket.iter().map(|path| ("socket", path.to_string_lossy().as_ref().into())))
        .chain(permissions.folder.iter().map(|path| ("folder", path.to_string_lossy().as_ref().into())))
        .chain(permissions.repo.iter().map(|name| ("repo", name.into())))
        .chain(permissions.env.iter().map(|name| ("env", name.into())));
    for (kind, entry) in entries {
        let list = allow_list(&mut document, kind)?;
        let is_known = list.iter().any(|known| strings(known) == strings(&entry));
        if is_removal {
            list.retain(|known| strings(known) != strings(&entry));
        } else if !is_known {
            list.push(entry);
        }
    }
    let edited = document.to_string();
    files::remove_drafts_beside(&env.config_file()?)?;
    if edited != source {
        files::replace(&env.config_file()?, edited.as_bytes())?;
    }
    Ok(parse(env, &edited)?.allow)
}

/// The list `allow.KIND`, which is made if it is missing.
fn allow_list<'a>(document: &'a mut DocumentMut, kind: &str) -> Result<&'a mut Array> {
    // `allow = []` loads as a section that allows nothing.
    if document.get("allow").and_then(Item::as_array).is_some_and(Array::is_empty) {
        document.remove("allow");
    }
    let section = document.entry("allow").or_insert(toml_edit::table()).as_table_like_mut();
    let section = section.ok_or_else(|| Error::new("cannot edit the config: write allow as a table, [allow]"))?;
    let list = section.entry(kind).or_insert(Item::Value(Array::new().into())).as_array_mut();
    list.ok_or_else(|| Error::new(format_args!("cannot edit the config: write allow.{kind} as a list")))
}

fn strings(value: &Value) -> Vec<&str> {
    value
        .as_array()
        .map_or_else(|| value.as_str().into_iter().collect(), |words| words.iter().filter_map(Value::as_str).collect())
}
