//! Replacing a user's file, whole or not at all.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use waitfold_core::Result;
use waitfold_core::error::Context;

use crate::paths;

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
            let mut file = tempfile::Builder::new().prefix(".waitfold-").tempfile_in(folder)?;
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
