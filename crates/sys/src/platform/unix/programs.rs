//! How programs are found and called on Unix, and what they expect around them.

use std::path::PathBuf;

use waitfold_core::{Result, text};

use crate::Env;

/// Where the system and its package managers install programs.
pub const PROGRAM_FOLDERS: &[&str] =
    &["/usr/bin", "/bin", "/usr/local/bin", "/opt/homebrew/bin", "/run/current-system/sw/bin"];
/// Stands in for an unset `PATH`.
pub const DEFAULT_PATH: &str = "/usr/bin:/bin";
/// Folders that every user can write.
pub const PUBLIC_FOLDERS: &[&str] = &["/tmp", "/var/tmp", "/dev/shm"];
/// Variables that every program needs, even in a cleared environment.
pub const ESSENTIAL_VARIABLES: &[&str] = &[];
pub const VARIABLES_IGNORE_CASE: bool = false;
/// Whether the standard library finds the program that a shell would.
pub const SEARCHES_AS_A_SHELL: bool = true;

pub fn temporary_folders(env: &Env) -> Vec<PathBuf> {
    let named = env.path("TMPDIR");
    let usual = (named.is_none() || super::is_macos()).then(|| "/tmp".into());
    named.into_iter().chain(usual).collect()
}

/// The file that runs when `path` is called, if there is one.
pub fn program_at(path: PathBuf, _: &Env) -> Option<PathBuf> {
    (path.is_file() && rustix::fs::access(&path, rustix::fs::Access::EXEC_OK).is_ok()).then_some(path)
}

/// `words` as a line for a host's shell.
pub fn shell_line(words: &[&str]) -> Result<String> {
    Ok(text::shell_command(words))
}

/// The words of a command line. Nothing if a quote is left open.
pub fn split_line(line: &str) -> Option<Vec<String>> {
    shlex::split(line)
}
