//! What the system can tell of a file.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rustix::process::{Resource, getrlimit};
use waitfold_core::text;

/// Where the system and its package managers install programs.
pub const PROGRAM_FOLDERS: [&str; 5] =
    ["/usr/bin", "/bin", "/usr/local/bin", "/opt/homebrew/bin", "/run/current-system/sw/bin"];

/// All that changes when a file does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// Which file it is. A replacement has another identity.
    pub identity: u64,
    pub size: u64,
    pub written_at: Timestamp,
    /// Unlike `written_at`, no program can set this.
    pub changed_at: Timestamp,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let time = |seconds, nanos: i64| Timestamp::new(seconds, nanos as i32).unwrap_or_default();
        Self {
            // Without the device number, which a remount or a sandbox can change under a stored wait.
            identity: text::fingerprint(&metadata.ino().to_le_bytes()),
            size: metadata.len(),
            written_at: time(metadata.mtime(), metadata.mtime_nsec()),
            changed_at: time(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        path.metadata().map(|metadata| Self::of(&metadata))
    }

    pub fn fingerprint(&self) -> u64 {
        let times = [self.written_at, self.changed_at].map(|time| time.as_nanosecond() as u64);
        text::fingerprint([self.identity, self.size, times[0], times[1]].map(u64::to_le_bytes).as_flattened())
    }
}

/// Opens a file to read it. A pipe or a device, which could block for ever, is refused as `InvalidInput`.
pub fn open_regular(path: &Path) -> io::Result<File> {
    require_regular(&path.metadata()?)?;
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    require_regular(&file.metadata()?).map(|()| file)
}

/// Whether it is one of several hard links.
pub fn has_other_names(metadata: &Metadata) -> bool {
    metadata.nlink() > 1
}

pub(super) fn require_regular(metadata: &Metadata) -> io::Result<()> {
    if metadata.is_file() { Ok(()) } else { Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")) }
}

/// Where an open file really is, whatever links led to it.
#[cfg(target_os = "linux")]
pub fn path_of(file: &File) -> io::Result<PathBuf> {
    std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

#[cfg(target_os = "macos")]
pub fn path_of(file: &File) -> io::Result<PathBuf> {
    use std::os::unix::ffi::OsStringExt;
    Ok(std::ffi::OsString::from_vec(rustix::fs::getpath(file)?.into_bytes()).into())
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

pub fn is_writable(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}

/// Whether a process holds this file's lock. Nothing if the file system cannot tell.
pub fn is_held(lock: &File) -> Option<bool> {
    // Shared, so that two who ask at once do not take each other for the holder.
    match lock.try_lock_shared() {
        Ok(()) => Some(false),
        Err(std::fs::TryLockError::WouldBlock) => Some(true),
        Err(std::fs::TryLockError::Error(_)) => None,
    }
}

pub fn descriptor_limit() -> usize {
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
}

/// Whether `file` can stay open without starving the rest of the process.
pub fn can_spare(file: &File) -> bool {
    (file.as_raw_fd() as usize) < descriptor_limit() / 2
}

/// Whether other machines share this folder, so that neither shared memory nor file events can be trusted.
#[cfg(target_os = "linux")]
pub fn is_remote(folder: &Path) -> bool {
    const NFS: u32 = 0x6969;
    const SMB: [u32; 3] = [0x517b, 0xff53_4d42, 0xfe53_4d42];
    const PLAN9: u32 = 0x0102_1997;
    const FUSE: u32 = 0x6573_5546;
    const CLUSTERED: [u32; 4] = [0x00c3_6400, 0x5346_414f, 0x0bd0_0bd0, 0x4750_4653];
    file_system(folder).is_some_and(|kind| [&[NFS, PLAN9, FUSE][..], &SMB, &CLUSTERED].concat().contains(&kind))
}

/// Whether changes in this folder may come with no file event.
#[cfg(target_os = "linux")]
pub fn is_silent(folder: &Path) -> bool {
    const PROC_AND_SYS: [u32; 2] = [0x9fa0, 0x6265_6572];
    is_remote(folder) || file_system(folder).is_some_and(|kind| PROC_AND_SYS.contains(&kind))
}

#[cfg(target_os = "linux")]
fn file_system(folder: &Path) -> Option<u32> {
    rustix::fs::statfs(folder).ok().map(|found| found.f_type as u32)
}

#[cfg(target_os = "macos")]
pub fn is_remote(folder: &Path) -> bool {
    rustix::fs::statfs(folder).is_ok_and(|found| found.f_flags & libc::MNT_LOCAL as u32 == 0)
}

#[cfg(target_os = "macos")]
pub fn is_silent(folder: &Path) -> bool {
    is_remote(folder)
}
