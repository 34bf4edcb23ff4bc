//! Calls relative to an open folder, which follow no link.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use rustix::fs::{self, AtFlags, Mode, OFlags};

use crate::platform::Access;

pub const SEPARATORS: [char; 1] = ['/'];
const ALWAYS: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

pub fn open(path: &Path) -> io::Result<File> {
    Ok(fs::open(path, OFlags::DIRECTORY | ALWAYS, Mode::empty())?.into())
}

fn open_in(folder: &File, name: &str, flags: OFlags) -> io::Result<File> {
    Ok(fs::openat(folder, name, flags | ALWAYS, Mode::RUSR | Mode::WUSR)?.into())
}

pub fn open_folder(folder: &File, name: &str) -> io::Result<File> {
    open_in(folder, name, OFlags::DIRECTORY)
}

pub fn create_folder(folder: &File, name: &str) -> io::Result<()> {
    Ok(fs::mkdirat(folder, name, Mode::RWXU)?)
}

pub fn open_file(folder: &File, name: &str, access: Access) -> io::Result<File> {
    let flags = match access {
        Access::Read => OFlags::RDONLY,
        Access::Write => OFlags::RDWR | OFlags::CREATE,
        Access::New => OFlags::RDWR | OFlags::CREATE | OFlags::EXCL,
    };
    let open = || open_in(folder, name, flags | OFlags::NONBLOCK);
    match open() {
        // When several processes create a file at once, macOS gives all but one `NotFound`.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && matches!(access, Access::Write) => open(),
        opened => opened,
    }
}

/// Whether it is a regular file, and whether it has other names.
pub fn inspect(file: &File) -> io::Result<(bool, bool)> {
    file.metadata().map(|found| (found.is_file(), found.nlink() > 1))
}

/// The pipe never reaches end of file, since we hold it open to write as well.
pub fn create_pipe(folder: &File, name: &str) -> io::Result<File> {
    let path = std::ffi::CString::new(name)?;
    // SAFETY: the descriptor is open and the name ends in a NUL. rustix lacks this call on macOS.
    if unsafe { libc::mkfifoat(folder.as_raw_fd(), path.as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
    pipe(folder, name, OFlags::RDWR)
}

pub fn open_pipe(folder: &File, name: &str) -> io::Result<File> {
    pipe(folder, name, OFlags::WRONLY | OFlags::NONBLOCK)
}

fn pipe(folder: &File, name: &str, flags: OFlags) -> io::Result<File> {
    let file = open_in(folder, name, flags)?;
    if file.metadata()?.file_type().is_fifo() { Ok(file) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

pub fn names(folder: &File) -> io::Result<Vec<String>> {
    fs::Dir::read_from(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

pub fn rename(folder: &File, from: &str, to: &str) -> io::Result<()> {
    Ok(fs::renameat(folder, from, folder, to)?)
}

pub fn remove(folder: &File, name: &str) -> io::Result<()> {
    Ok(fs::unlinkat(folder, name, AtFlags::empty())?)
}

pub fn sync(folder: &File) -> io::Result<()> {
    folder.sync_all()
}
