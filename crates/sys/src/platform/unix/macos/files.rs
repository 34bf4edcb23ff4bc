//! Files on macOS.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

pub fn path_of(file: &File) -> io::Result<PathBuf> {
    Ok(OsString::from_vec(rustix::fs::getpath(file)?.into_bytes()).into())
}

/// Volumes ignore letter case by default. This `realpath` asks the volume for each name.
pub fn canonical_spelling(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok()
}

pub fn is_remote(folder: &Path) -> bool {
    rustix::fs::statfs(folder).is_ok_and(|found| found.f_flags & libc::MNT_LOCAL as u32 == 0)
}

/// FSEvents reports a write only when the writer closes the file, and the release of a lock never. A sandbox may also
/// cut us off from its service.
pub fn misses_events(_: &Path) -> bool {
    true
}
