//! A private folder in which no link is followed. A sandboxed agent can write to it, and we run outside the sandbox.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::files::require_regular;
use super::system::folder as system;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Creates what is missing.
    Write,
    /// As `Write`, but the file must not exist yet.
    New,
}

#[derive(Debug)]
pub struct Folder(File);

impl Folder {
    /// Links above `path` are the user's own, and are followed.
    pub fn open(path: &Path, access: Access) -> io::Result<Self> {
        match system::open(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound && access != Access::Read => {
                super::create_private_folders(path)?;
                Self::open(path, Access::Read)
            }
            opened => opened.map(Self),
        }
    }

    pub fn folder(&self, name: &str, access: Access) -> io::Result<Self> {
        match system::open_folder(&self.0, plain(name)?) {
            Err(cause) if cause.kind() == ErrorKind::NotFound && access != Access::Read => {
                match system::create_folder(&self.0, name) {
                    Err(cause) if cause.kind() != ErrorKind::AlreadyExists => Err(cause),
                    _ => self.folder(name, Access::Read),
                }
            }
            opened => opened.map(Self),
        }
    }

    pub fn file(&self, name: &str, access: Access) -> io::Result<File> {
        let file = system::open_file(&self.0, plain(name)?, access)?;
        let (is_regular, has_other_names) = system::inspect(&file)?;
        require_regular(is_regular)?;
        if has_other_names {
            return Err(io::Error::new(ErrorKind::InvalidInput, "a hard link to another file"));
        }
        Ok(file)
    }

    /// Makes a named pipe and opens it to read. It stays open when a writer closes it.
    pub fn create_pipe(&self, name: &str) -> io::Result<File> {
        system::create_pipe(&self.0, plain(name)?)
    }

    /// Opens a named pipe to write. Fails if nobody reads it.
    pub fn open_pipe(&self, name: &str) -> io::Result<File> {
        system::open_pipe(&self.0, plain(name)?)
    }

    /// The names in the folder, sorted.
    pub fn names(&self) -> io::Result<Vec<String>> {
        let mut names = system::names(&self.0)?;
        names.retain(|name| name != "." && name != "..");
        names.sort();
        Ok(names)
    }

    pub fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        system::rename(&self.0, plain(from)?, plain(to)?)
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        system::remove(&self.0, plain(name)?)
    }

    /// Makes the names in the folder survive a power loss.
    pub fn sync(&self) -> io::Result<()> {
        system::sync(&self.0)
    }
}

/// Refuses anything but a single file name, since names come from the untrusted log.
fn plain(name: &str) -> io::Result<&str> {
    match name {
        "" | "." | ".." => Err(ErrorKind::InvalidFilename.into()),
        _ if name.contains(system::SEPARATORS) => Err(ErrorKind::InvalidFilename.into()),
        _ => Ok(name),
    }
}
