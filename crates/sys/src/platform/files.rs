//! What the system can tell of a file.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use jiff::Timestamp;
use waitfold_core::text;

use super::system;

/// The metadata by which a change to a file is detected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// Which file it is. A replacement has another identity.
    pub identity: u64,
    pub size: u64,
    pub written_at: Timestamp,
    /// Unlike `written_at`, no program can set this.
    pub changed_at: Timestamp,
}

/// Whether the error says that there is no such file.
pub fn is_absent(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

impl Stamp {
    /// Nothing if there is no such file.
    pub fn if_present(path: &Path) -> io::Result<Option<Self>> {
        match Self::at(path) {
            Err(cause) if is_absent(&cause) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Unlike [`Self::fingerprint`], this stays the same through a `chmod`, a `chown` or a new hard link.
    pub fn write_fingerprint(&self) -> u64 {
        Self { changed_at: self.written_at, ..*self }.fingerprint()
    }

    pub fn fingerprint(&self) -> u64 {
        let times = [self.written_at, self.changed_at].map(|time| time.as_nanosecond() as u64);
        text::fingerprint([self.identity, self.size, times[0], times[1]].map(u64::to_le_bytes).as_flattened())
    }
}

/// Opens a file to read it. A pipe or a device, which could block for ever, is refused as `InvalidInput`.
pub fn open_regular(path: &Path) -> io::Result<File> {
    require_regular(path.metadata()?.is_file())?;
    let file = system::files::open_without_blocking(path)?;
    require_regular(system::files::is_regular(&file)?).map(|()| file)
}

pub(super) fn require_regular(is_regular: bool) -> io::Result<()> {
    if is_regular { Ok(()) } else { Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")) }
}

/// A lock that keeps out only other locks, and lasts until its file is closed. The methods of [`File`] would keep out
/// readers and writers too on Windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    Shared,
    Exclusive,
}

/// Whether a process holds this file's lock. Nothing if the file system cannot tell.
pub fn is_held(lock: &File) -> Option<bool> {
    // Test with a shared lock, so that two concurrent tests do not take each other for the holder.
    match Lock::Shared.try_take(lock) {
        Ok(()) => Some(false),
        Err(TryLockError::WouldBlock) => Some(true),
        Err(TryLockError::Error(_)) => None,
    }
}
