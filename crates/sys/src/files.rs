//! Replacing a user's file, whole or not at all.
//!
//! The new contents go to a draft beside the file, which is then renamed. Its writer holds a lock on the draft, so one
//! that is not locked was left by a killed process.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use waitfold_core::Result;
use waitfold_core::error::Context;

use crate::paths;
use crate::platform::{self, Lock};

const DRAFT: &str = ".waitfold-draft-";

/// New contents on disk, not yet in place.
pub struct Staged {
    file: NamedTempFile,
    target: PathBuf,
}

impl Staged {
    /// A link at `path` stays a link, and the file keeps its mode. A new file is for its owner only.
    pub fn new(path: &Path, contents: &[u8]) -> Result<Self> {
        Self::stage(path, contents, true)
    }

    /// For its owner only, and in place of whatever is at `path`, even a link.
    pub fn private(path: &Path, contents: &[u8]) -> Result<Self> {
        Self::stage(path, contents, false)
    }

    fn stage(path: &Path, contents: &[u8], is_edit: bool) -> Result<Self> {
        let stage = || -> io::Result<Self> {
            let target = if is_edit { paths::real(path) } else { path.into() };
            let folder = target.parent().ok_or(io::ErrorKind::InvalidFilename)?;
            std::fs::create_dir_all(folder)?;
            remove_abandoned(folder)?;
            let mut file = new_draft(folder)?;
            if is_edit && let Ok(existing) = target.metadata() {
                // A rename would replace a file that its owner made read-only, or a device.
                if !existing.is_file() {
                    return Err(io::Error::other("not a regular file"));
                }
                std::fs::File::options().append(true).open(&target)?;
                file.as_file().set_permissions(existing.permissions())?;
            }
            file.write_all(contents)?;
            file.as_file().sync_all()?;
            Ok(Self { file, target })
        };
        stage().context(|| format!("cannot write {}", path.display()))
    }

    pub fn commit(self) -> Result<()> {
        self.file.persist(&self.target).map(drop).context(|| format!("cannot write {}", self.target.display()))
    }
}

pub fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    Staged::new(path, contents)?.commit()
}

fn new_draft(folder: &Path) -> io::Result<NamedTempFile> {
    loop {
        let draft = tempfile::Builder::new().prefix(DRAFT).tempfile_in(folder)?;
        // Another process may have removed the draft as abandoned before we locked it. Without locks, that never
        // happens.
        if Lock::Exclusive.take(draft.as_file()).is_err() || draft.path().try_exists()? {
            return Ok(draft);
        }
    }
}

/// Removes the drafts that killed processes have left beside `path`. They may hold a config's secrets.
pub fn remove_drafts_beside(path: &Path) -> Result<()> {
    let real = paths::real(path);
    let Some(folder) = real.parent() else { return Ok(()) };
    remove_abandoned(folder).context(|| format!("cannot remove the drafts in {}", folder.display()))
}

fn remove_abandoned(folder: &Path) -> io::Result<()> {
    // A shared folder can hold other users' drafts, and another process may be removing ours.
    let is_not_ours = |cause: &io::Error| {
        matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied)
    };
    let entries = match folder.read_dir() {
        Err(cause) if is_not_ours(&cause) => return Ok(()),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(DRAFT.as_bytes())
            && let Ok(draft) = platform::open_regular(&entry.path())
            && platform::is_held(&draft) == Some(false)
            && let Err(cause) = std::fs::remove_file(entry.path())
            && !is_not_ours(&cause)
        {
            return Err(cause);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_goes_only_if_nobody_is_writing_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config");
        let live = Staged::new(&path, b"live").unwrap();
        let abandoned = folder.path().join(format!("{DRAFT}killed"));
        std::fs::write(&abandoned, "secret").unwrap();

        remove_drafts_beside(&path).unwrap();
        assert!(!abandoned.exists());
        live.commit().unwrap();
        assert_eq!(std::fs::read(path).unwrap(), b"live");
    }
}
