//! Files on Windows.

use std::fs::{File, Metadata, TryLockError};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Component, Path, PathBuf, Prefix};
use std::process::Command;

use waitfold_core::text;
use windows_sys::Win32::Foundation::{ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION};
use windows_sys::Win32::Storage::FileSystem as fs;
use windows_sys::Win32::System::IO::OVERLAPPED;

use super::{check, is_error, read_path, timestamp};
use crate::platform::windows_syntax::without_verbatim;
use crate::platform::{Lock, Stamp};

/// Opens a folder as well as a file.
pub(super) fn open_for(path: &Path, rights: u32) -> io::Result<File> {
    File::options().access_mode(rights).custom_flags(fs::FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

pub(super) fn information(file: &File) -> io::Result<fs::BY_HANDLE_FILE_INFORMATION> {
    let mut found = fs::BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and `found` is the structure that the call fills.
    check(unsafe { fs::GetFileInformationByHandle(file.as_raw_handle(), &mut found) }).map(|()| found)
}

/// `T` is the structure of `class`, which holds plain numbers.
fn details<T: Default>(file: &File, class: fs::FILE_INFO_BY_HANDLE_CLASS) -> io::Result<T> {
    let mut found = T::default();
    // SAFETY: the handle is open, and the length is that of `found`.
    check(unsafe {
        fs::GetFileInformationByHandleEx(file.as_raw_handle(), class, (&raw mut found).cast(), size_of::<T>() as u32)
    })
    .map(|()| found)
}

impl Stamp {
    pub fn of(file: &File) -> io::Result<Self> {
        let (found, times) = (information(file)?, details::<fs::FILE_BASIC_INFO>(file, fs::FileBasicInfo)?);
        // Prefer the 128-bit id: the 64-bit index is not unique on ReFS (Dev Drives). FAT has only the index.
        let identity = match details::<fs::FILE_ID_INFO>(file, fs::FileIdInfo) {
            Ok(long) => text::fingerprint(&long.FileId.Identifier),
            Err(_) => {
                text::fingerprint([found.nFileIndexLow, found.nFileIndexHigh].map(u32::to_le_bytes).as_flattened())
            }
        };
        Ok(Self {
            identity,
            size: u64::from(found.nFileSizeHigh) << 32 | u64::from(found.nFileSizeLow),
            written_at: timestamp(times.LastWriteTime),
            changed_at: timestamp(times.ChangeTime.max(times.LastWriteTime)),
        })
    }

    /// A folder's listing lags behind a file that is open, so the file itself is asked.
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::of(&open_for(path, fs::FILE_READ_ATTRIBUTES)?)
    }

    pub fn completing(path: &Path, _: &Metadata) -> io::Result<Self> {
        Self::at(path)
    }
}

impl Lock {
    pub fn take(self, file: &File) -> io::Result<()> {
        self.place(file, 0)
    }

    pub fn try_take(self, file: &File) -> Result<(), TryLockError> {
        self.place(file, fs::LOCKFILE_FAIL_IMMEDIATELY).map_err(|cause| {
            if is_error(&cause, ERROR_LOCK_VIOLATION) { TryLockError::WouldBlock } else { TryLockError::Error(cause) }
        })
    }

    /// Windows blocks reads of locked bytes, so this locks a byte far beyond any file's end.
    fn place(self, file: &File, flags: u32) -> io::Result<()> {
        const OFFSET_HIGH: u32 = 1 << 30;
        let flags = flags | if self == Self::Exclusive { fs::LOCKFILE_EXCLUSIVE_LOCK } else { 0 };
        let mut place = OVERLAPPED::default();
        place.Anonymous.Anonymous.OffsetHigh = OFFSET_HIGH;
        // SAFETY: the handle is open and synchronous, so `place` is not used after the call.
        check(unsafe {
            // Our own earlier lock would stand in the way.
            fs::UnlockFile(file.as_raw_handle(), 0, OFFSET_HIGH, 1, 0);
            fs::LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &mut place)
        })
    }
}

/// A folder cannot be locked, so a file in the temporary folder stands for it.
pub fn open_folder_lock(folder: &Path) -> io::Result<File> {
    let key = text::fingerprint(folder.canonicalize()?.as_os_str().as_encoded_bytes());
    let path = std::env::temp_dir().join(format!("waitfold-{key:x}.lock"));
    File::options().write(true).create(true).truncate(false).open(path)
}

/// Opens `path` so that, if it is a named pipe, the pipe's server cannot impersonate us.
pub fn open_without_blocking(path: &Path) -> io::Result<File> {
    File::options().read(true).security_qos_flags(fs::SECURITY_IDENTIFICATION).open(path)
}

/// Metadata alone takes a pipe or the console for a file.
pub fn is_regular(file: &File) -> io::Result<bool> {
    // SAFETY: the handle is open.
    Ok(unsafe { fs::GetFileType(file.as_raw_handle()) } == fs::FILE_TYPE_DISK && file.metadata()?.is_file())
}

pub fn is_locked(cause: &io::Error) -> bool {
    is_error(cause, ERROR_SHARING_VIOLATION) || is_error(cause, ERROR_LOCK_VIOLATION)
}

pub fn has_other_names(file: &File) -> io::Result<bool> {
    Ok(information(file)?.nNumberOfLinks > 1)
}

pub(super) fn verbatim_path_of(file: &File) -> io::Result<PathBuf> {
    // SAFETY: the handle is open, and `room` is the buffer's length.
    read_path(|buffer, room| unsafe { fs::GetFinalPathNameByHandleW(file.as_raw_handle(), buffer, room, 0) })
}

fn usual(path: PathBuf) -> PathBuf {
    path.to_str().and_then(without_verbatim).map_or(path, Into::into)
}

pub fn path_of(file: &File) -> io::Result<PathBuf> {
    verbatim_path_of(file).map(usual)
}

/// Also spells out short names, such as `PROGRA~1`, and mapped drives.
pub fn canonical_spelling(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().map(usual)
}

pub fn is_writable(path: &Path) -> bool {
    open_for(path, fs::FILE_WRITE_DATA).is_ok()
}

/// Handles have no limit that matters. This many keeps the number of probes as it is on Unix.
pub fn descriptor_limit() -> usize {
    1024
}

/// A file that we kept open would stop others from renaming its folder.
pub fn can_keep_open(_: &File) -> bool {
    false
}

pub fn is_remote(folder: &Path) -> bool {
    let Ok(real) = folder.canonicalize() else { return false };
    matches!(real.components().next(), Some(Component::Prefix(start)) if matches!(start.kind(), Prefix::VerbatimUNC(..)))
}

/// A write is reported only when it leaves the cache, and the release of a lock never.
pub fn misses_events(_: &Path) -> bool {
    true
}

/// New folders inherit their access list, which within a user's profile admits no other user. Codex's sandbox relies on
/// that inheritance to let its commands in.
pub fn create_private_folders(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path)
}

pub fn create_private_file(path: &Path) -> io::Result<File> {
    File::create_new(path)
}

#[derive(Default)]
pub struct Pin {
    _folder: Option<File>,
}

/// Holds the folder open, so that it cannot be moved, removed or made a junction.
pub fn pin_folder(command: &mut Command, path: &Path) -> io::Result<(PathBuf, Pin)> {
    let folder = File::options()
        .read(true)
        .share_mode(fs::FILE_SHARE_READ)
        .custom_flags(fs::FILE_FLAG_BACKUP_SEMANTICS)
        .open(path)?;
    let real = path_of(&folder)?;
    command.current_dir(&real);
    Ok((real, Pin { _folder: Some(folder) }))
}

/// git prints UTF-8 here.
pub fn path_from(bytes: &[u8]) -> &Path {
    Path::new(str::from_utf8(bytes).unwrap_or_default())
}

pub fn create_link(link: &Path, target: &Path, original: &Path) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    if original.is_dir() { symlink_dir(target, link) } else { symlink_file(target, link) }
}
