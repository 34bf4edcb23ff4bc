//! Our lines in a repository's `.git/info/exclude`. A config with secrets in it may be ignored by its name, which would
//! not cover its backup.

use std::path::{Path, PathBuf};

use waitfold_core::Result;
use waitfold_sys::paths;

use super::changes::Changes;
use super::file::BACKUPS;

fn patterns() -> [String; 2] {
    BACKUPS.map(|kind| format!("*.{kind}"))
}

pub fn hide(backup: &Path, changes: &mut Changes) -> Result<()> {
    let Some(repository) = backup.parent().and_then(paths::repository) else { return Ok(()) };
    let path = repository.exclude_file();
    let mut text = changes.read(&path)?.unwrap_or_default();
    for pattern in patterns() {
        if !text.lines().any(|line| line == pattern) {
            let ending = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            text = format!("{text}{ending}{pattern}\n");
        }
    }
    changes.write(&path, Some(text))
}

/// Takes the lines out of the repository that holds `folder`, unless one of its worktrees still has a backup.
pub fn withdraw(folder: &Path, changes: &mut Changes) -> Result<()> {
    let Some(repository) = paths::repository(folder) else { return Ok(()) };
    let path = repository.exclude_file();
    // Set-up refuses a file that it cannot read as text, so such a file has no line of ours.
    let Ok(Some(text)) = changes.read(&path) else { return Ok(()) };
    let ours = patterns();
    let is_theirs = |line: &&str| ours.iter().all(|pattern| pattern != line.trim_end_matches(['\r', '\n']));
    let rest: String = text.split_inclusive('\n').filter(is_theirs).collect();
    if rest == text || has_backup(repository.worktrees(), changes) {
        return Ok(());
    }
    changes.write(&path, Some(rest).filter(|rest| !rest.is_empty()))
}

/// Whether a backup is left below `folders` once the changes are made. Any folder can have been set up as a project.
fn has_backup(mut folders: Vec<PathBuf>, changes: &Changes) -> bool {
    let is_backup = |path: &Path| BACKUPS.iter().any(|kind| path.extension() == Some(kind.as_ref()));
    if changes.pending().any(|change| change.is_backup && change.after.is_some()) {
        return true;
    }
    while let Some(folder) = folders.pop() {
        // git cannot add what is in a folder that cannot be read.
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if entry.file_name() != ".git" {
                    folders.push(path);
                }
            } else if is_backup(&path) && !changes.touches(&path) {
                return true;
            }
        }
    }
    false
}
