//! Finds and starts other programs.
//!
//! The MCP server runs outside the agent's sandbox, often with a folder of the project on its PATH, as with an activated
//! `.venv`. Neither the server nor anything that it starts may take a program from there.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::env::WRITABLE_VARIABLE;
use crate::{Env, paths, platform};

/// Whether an agent could change what `path` holds or leads to.
fn is_writable(path: &Path, env: &Env) -> bool {
    let Some(places) = &env.writable else { return false };
    let resolution = paths::resolve(path);
    resolution.links.iter().chain([&resolution.real]).any(|step| places.is_writable(step))
}

/// A relative entry of PATH is skipped, or any folder could supply a program.
fn search_path(env: &Env) -> impl Iterator<Item = PathBuf> {
    std::env::split_paths(env.var("PATH").unwrap_or(platform::DEFAULT_PATH)).filter(|folder| folder.is_absolute())
}

fn candidates(program: &str, cwd: &Path, env: &Env) -> impl Iterator<Item = PathBuf> {
    let paths: Vec<_> = match program.contains(std::path::is_separator) {
        true => vec![cwd.join(program)],
        false => search_path(env).map(|folder| folder.join(program)).collect(),
    };
    paths.into_iter().filter_map(|path| platform::program_at(path, env))
}

/// The file that would run for `program`. A bare name never means a file that an agent can write.
pub fn find(program: &str, cwd: &Path, env: &Env) -> Option<PathBuf> {
    let is_path = program.contains(std::path::is_separator);
    candidates(program, cwd, env).find(|found| is_path || !is_writable(found, env))
}

/// As [`find`], but a name that is installed nowhere else may mean a file that an agent can write.
pub fn find_anywhere(program: &str, cwd: &Path, env: &Env) -> Option<PathBuf> {
    find(program, cwd, env).or_else(|| candidates(program, cwd, env).next())
}

/// Runs `program`. The programs that it starts in turn, such as a script's interpreter, are as safe as with [`find`].
pub fn command(program: impl AsRef<OsStr>, env: &Env) -> Command {
    let program = program.as_ref();
    let needs_lookup = env.writable.is_some() || !platform::SEARCHES_AS_A_SHELL;
    let found = program.to_str().filter(|_| needs_lookup).and_then(|program| find(program, &env.cwd, env));
    let mut command = Command::new(found.as_deref().map_or(program, Path::as_os_str));
    restrict_path(&mut command, env);
    command
}

/// Takes the folders that an agent can write off the PATH of `command`.
pub fn restrict_path(command: &mut Command, env: &Env) {
    if env.writable.is_none() {
        return;
    }
    let trusted = std::env::join_paths(search_path(env).filter(|folder| !is_writable(folder, env)));
    // An empty PATH would mean the working folder.
    let trusted = trusted.ok().filter(|path| !path.is_empty()).unwrap_or(platform::DEFAULT_PATH.into());
    command.env("PATH", trusted).env_remove(WRITABLE_VARIABLE);
}
