//! Files on Unix.

use std::fs::{DirBuilder, File, Metadata, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use jiff::Timestamp;
use rustix::process::{Resource, getrlimit};
use waitfold_core::text;

pub use super::kernel::files::{canonical_spelling, is_remote, misses_events, path_of};
use crate::platform::{Lock, Stamp};

impl Stamp {
    pub fn of(file: &File) -> io::Result<Self> {
        file.metadata().map(|metadata| stamp(&metadata))
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        path.metadata().map(|metadata| stamp(&metadata))
    }

    /// As `at`, for a caller that has just read the metadata.
    pub fn completing(_: &Path, metadata: &Metadata) -> io::Result<Self> {
        Ok(stamp(metadata))
    }
}

fn stamp(metadata: &Metadata) -> Stamp {
    let time = |seconds, nanos: i64| Timestamp::new(seconds, nanos as i32).unwrap_or_default();
    Stamp {
        // Leave out the device number, which a remount or a sandbox can change during a stored wait.
        identity: text::fingerprint(&metadata.ino().to_le_bytes()),
        size: metadata.len(),
        written_at: time(metadata.mtime(), metadata.mtime_nsec()),
        changed_at: time(metadata.ctime(), metadata.ctime_nsec()),
    }
}

impl Lock {
    /// Blocks until the lock is taken.
    pub fn take(self, file: &File) -> io::Result<()> {
        if self == Self::Shared { file.lock_shared() } else { file.lock() }
    }

    /// Takes the lock without blocking. A lock that `file` already holds is replaced, and may be lost even on failure.
    pub fn try_take(self, file: &File) -> Result<(), TryLockError> {
        if self == Self::Shared { file.try_lock_shared() } else { file.try_lock() }
    }
}

/// Opens a handle to lock for exclusive work in `folder`, without creating a file there.
pub fn open_folder_lock(folder: &Path) -> io::Result<File> {
    File::open(folder)
}

pub fn open_without_blocking(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

pub fn is_regular(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.is_file())
}

/// Whether the file has more than one hard link.
pub fn has_other_names(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.nlink() > 1)
}

pub fn is_writable(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}

pub fn descriptor_limit() -> usize {
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
}

/// Whether `file` can stay open without the process running out of descriptors.
pub fn can_keep_open(file: &File) -> bool {
    (file.as_raw_fd() as usize) < descriptor_limit() / 2
}

/// `original` is a link that leads to the same kind of thing.
pub fn create_link(link: &Path, target: &Path, _original: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

pub fn create_private_folders(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn create_private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

/// To be kept until the command has started.
#[derive(Default)]
pub struct Pin(());

/// Has `command` run in the folder that is at `path` now, whatever is put there later. Gives that folder's real path.
pub fn pin_folder(command: &mut Command, path: &Path) -> io::Result<(PathBuf, Pin)> {
    let folder = File::options().read(true).custom_flags(libc::O_DIRECTORY).open(path)?;
    let real = path_of(&folder)?;
    // SAFETY: `fchdir` is async-signal-safe.
    unsafe { command.pre_exec(move || Ok(rustix::process::fchdir(&folder)?)) };
    Ok((real, Pin(())))
}

/// A path as git prints it.
pub fn path_from(bytes: &[u8]) -> &Path {
    Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes))
}

/// Whether the error says that another program keeps readers out of the file for now. No lock does that on Unix.
pub fn is_locked(_: &io::Error) -> bool {
    false
}
