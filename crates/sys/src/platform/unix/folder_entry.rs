//! A name in an open folder, which stays the same folder whatever is put at its path later.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::platform::files::require_regular;
use crate::platform::{Node, path_from};

pub struct FolderEntry {
    folder: File,
    name: OsString,
}

fn open_in(folder: &File, name: &OsStr, flags: OFlags, mode: Mode) -> rustix::io::Result<File> {
    fs::openat(folder, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NONBLOCK, mode).map(File::from)
}

fn mode_of(file: &File) -> io::Result<u32> {
    Ok(file.metadata()?.permissions().mode() & 0o7777)
}

impl FolderEntry {
    /// Nothing unless all between `top` and the last name of `path` are real folders.
    pub fn find(top: &Path, path: &Path) -> io::Result<Option<Self>> {
        let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
        let name = path.file_name().filter(|_| is_plain).ok_or(ErrorKind::InvalidFilename)?;
        let mut folder = super::folder::open(top)?;
        for above in path.parent().into_iter().flatten() {
            folder = match open_in(&folder, above, OFlags::DIRECTORY, Mode::empty()) {
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(None),
                opened => opened?,
            };
        }
        Ok(Some(Self { folder, name: name.into() }))
    }

    /// Another name in the same folder.
    pub fn beside(&self, name: &str) -> io::Result<Self> {
        Ok(Self { folder: self.folder.try_clone()?, name: name.into() })
    }

    fn open(&self, flags: OFlags, mode: Mode) -> io::Result<File> {
        Ok(open_in(&self.folder, &self.name, flags, mode)?)
    }

    fn kind(&self) -> io::Result<Option<FileType>> {
        match fs::statat(&self.folder, &self.name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            found => Ok(Some(FileType::from_raw_mode(found?.st_mode))),
        }
    }

    pub fn read(&self) -> io::Result<Option<Node>> {
        let Some(kind) = self.kind()? else { return Ok(None) };
        Ok(Some(match kind {
            FileType::Directory => Node::Folder { mode: mode_of(&self.open(OFlags::DIRECTORY, Mode::empty())?)? },
            FileType::Symlink => {
                let target = fs::readlinkat(&self.folder, &self.name, Vec::new())?;
                Node::Link(path_from(target.as_bytes()).into())
            }
            FileType::RegularFile => {
                let mut file = self.open(OFlags::RDONLY, Mode::empty())?;
                require_regular(file.metadata()?.is_file())?;
                let mut bytes = Vec::new();
                file.read_to_end(&mut bytes)?;
                Node::File { bytes, mode: mode_of(&file)? }
            }
            _ => Node::Special,
        }))
    }

    /// The name must be free. With no `exact_mode`, the node's own mode only says whether it is executable.
    pub fn create(&self, node: &Node, exact_mode: Option<u32>) -> io::Result<()> {
        let allowed = if exact_mode.is_some() { Mode::RWXU } else { Mode::RWXU | Mode::RWXG | Mode::RWXO };
        let made = match node {
            Node::File { bytes, mode } => {
                let withheld = if mode & 0o100 == 0 { Mode::XUSR | Mode::XGRP | Mode::XOTH } else { Mode::empty() };
                let mut file = self.open(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, allowed - withheld)?;
                file.write_all(bytes)?;
                file
            }
            Node::Folder { .. } => {
                fs::mkdirat(&self.folder, &self.name, allowed)?;
                self.open(OFlags::DIRECTORY, Mode::empty())?
            }
            Node::Link(target) => return Ok(fs::symlinkat(target, &self.folder, &self.name)?),
            Node::Special => return Err(ErrorKind::Unsupported.into()),
        };
        // A volume that has no modes refuses to set one.
        if let Some(mode) = exact_mode
            && mode != mode_of(&made)?
        {
            made.set_permissions(Permissions::from_mode(mode))?;
        }
        Ok(())
    }

    pub fn rename_to(&self, other: &Self) -> io::Result<()> {
        Ok(fs::renameat(&self.folder, &self.name, &other.folder, &other.name)?)
    }

    /// Removes a file, a link or an empty folder, if there is one.
    pub fn remove(&self) -> io::Result<()> {
        let Some(kind) = self.kind()? else { return Ok(()) };
        let flags = if kind == FileType::Directory { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        Ok(fs::unlinkat(&self.folder, &self.name, flags)?)
    }
}
