//! A private folder in which no link is followed. A sandboxed agent can write to it, and we run outside the sandbox.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::files::require_regular;

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Creates what is missing.
    Write,
    /// As `Write`, but the file must not exist yet.
    New,
}

#[derive(Debug)]
pub struct Folder(OwnedFd);

pub fn create_private_folders(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn create_private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

impl Folder {
    /// Links above `path` are the user's own, and are followed.
    pub fn open(path: &Path, access: Access) -> io::Result<Self> {
        match fs::open(path, FOLDER, Mode::empty()) {
            Err(Errno::NOENT) if access != Access::Read => {
                create_private_folders(path)?;
                Self::open(path, Access::Read)
            }
            opened => Ok(Self(opened?)),
        }
    }

    pub fn folder(&self, name: &str, access: Access) -> io::Result<Self> {
        match fs::openat(&self.0, plain(name)?, FOLDER, Mode::empty()) {
            Err(Errno::NOENT) if access != Access::Read => match fs::mkdirat(&self.0, name, Mode::RWXU) {
                Ok(()) | Err(Errno::EXIST) => self.folder(name, Access::Read),
                Err(cause) => Err(cause.into()),
            },
            opened => Ok(Self(opened?)),
        }
    }

    pub fn file(&self, name: &str, access: Access) -> io::Result<File> {
        let flags = match access {
            Access::Read => OFlags::RDONLY,
            Access::Write => OFlags::RDWR | OFlags::CREATE,
            Access::New => OFlags::RDWR | OFlags::CREATE | OFlags::EXCL,
        };
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(fs::openat(&self.0, plain(name)?, flags, Mode::RUSR | Mode::WUSR)?);
        let metadata = file.metadata()?;
        require_regular(&metadata)?;
        if super::has_other_names(&metadata) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a hard link to another file"));
        }
        Ok(file)
    }

    /// Makes a named pipe, and opens it to read. It never reaches its end, since we hold it open to write as well.
    pub fn create_pipe(&self, name: &str) -> io::Result<File> {
        let path = std::ffi::CString::new(plain(name)?)?;
        // SAFETY: the descriptor is open and the name ends in a NUL. rustix lacks this call on macOS.
        if unsafe { libc::mkfifoat(self.0.as_raw_fd(), path.as_ptr(), 0o600) } != 0 {
            return Err(io::Error::last_os_error());
        }
        self.pipe(name, OFlags::RDWR)
    }

    /// Opens a named pipe to write. Fails if nobody reads it.
    pub fn open_pipe(&self, name: &str) -> io::Result<File> {
        self.pipe(name, OFlags::WRONLY | OFlags::NONBLOCK)
    }

    fn pipe(&self, name: &str, flags: OFlags) -> io::Result<File> {
        let file =
            File::from(fs::openat(&self.0, plain(name)?, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?);
        if file.metadata()?.file_type().is_fifo() { Ok(file) } else { Err(io::ErrorKind::InvalidInput.into()) }
    }

    /// In order.
    pub fn names(&self) -> io::Result<Vec<String>> {
        let entries = fs::Dir::read_from(&self.0)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut names = entries.collect::<io::Result<Vec<_>>>()?;
        names.retain(|name| name != "." && name != "..");
        names.sort();
        Ok(names)
    }

    pub fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(fs::renameat(&self.0, plain(from)?, &self.0, plain(to)?)?)
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        Ok(fs::unlinkat(&self.0, plain(name)?, AtFlags::empty())?)
    }

    /// Makes the names in the folder survive a power loss.
    pub fn sync(&self) -> io::Result<()> {
        Ok(fs::fsync(&self.0)?)
    }
}

/// Names come from the log, which is not trusted.
fn plain(name: &str) -> io::Result<&str> {
    match name {
        "" | "." | ".." => Err(io::ErrorKind::InvalidFilename.into()),
        _ if name.contains('/') => Err(io::ErrorKind::InvalidFilename.into()),
        _ => Ok(name),
    }
}
