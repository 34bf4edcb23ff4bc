//! A name below folders that are held open, so that none can be moved or made a junction.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::windows::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use windows_sys::Win32::Storage::FileSystem as win;

use crate::platform::Node;

pub struct FolderEntry {
    folders: Rc<[File]>,
    path: PathBuf,
}

fn hold(path: &Path) -> io::Result<Option<File>> {
    let flags = win::FILE_FLAG_BACKUP_SEMANTICS | win::FILE_FLAG_OPEN_REPARSE_POINT;
    let sharing = win::FILE_SHARE_READ | win::FILE_SHARE_WRITE;
    let folder = match File::options().read(true).share_mode(sharing).custom_flags(flags).open(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    Ok(folder.metadata()?.is_dir().then_some(folder))
}

impl FolderEntry {
    /// Nothing unless all between `top` and the last name of `path` are real folders.
    pub fn find(top: &Path, path: &Path) -> io::Result<Option<Self>> {
        let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
        if !is_plain || path.file_name().is_none() || path.to_string_lossy().contains(':') {
            return Err(ErrorKind::InvalidFilename.into());
        }
        let mut folders = Vec::new();
        let mut reached = top.to_owned();
        for name in path {
            let Some(folder) = hold(&reached)? else { return Ok(None) };
            folders.push(folder);
            reached.push(name);
        }
        Ok(Some(Self { folders: folders.into(), path: reached }))
    }

    /// Another name in the same folder.
    pub fn beside(&self, name: &str) -> io::Result<Self> {
        Ok(Self { folders: self.folders.clone(), path: self.path.with_file_name(name) })
    }

    fn metadata(&self) -> io::Result<Option<Metadata>> {
        match self.path.symlink_metadata() {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    pub fn read(&self) -> io::Result<Option<Node>> {
        let Some(found) = self.metadata()? else { return Ok(None) };
        let mode = if found.permissions().readonly() { 0o444 } else { 0o666 };
        Ok(Some(if found.is_symlink() {
            Node::Link(fs::read_link(&self.path)?)
        } else if found.is_dir() {
            Node::Folder { mode }
        } else if found.is_file() {
            Node::File { bytes: fs::read(&self.path)?, mode }
        } else {
            Node::Special
        }))
    }

    /// The name must be free. What is made has its folder's access list.
    pub fn create(&self, node: &Node, exact_mode: Option<u32>) -> io::Result<()> {
        match node {
            Node::File { bytes, .. } => {
                let mut file = File::create_new(&self.path)?;
                file.write_all(bytes)?;
                let mut permissions = file.metadata()?.permissions();
                permissions.set_readonly(exact_mode.is_some_and(|mode| mode & 0o200 == 0));
                file.set_permissions(permissions)
            }
            Node::Folder { .. } => fs::create_dir(&self.path),
            Node::Link(target) => std::os::windows::fs::symlink_file(target, &self.path),
            Node::Special => Err(ErrorKind::Unsupported.into()),
        }
    }

    pub fn rename_to(&self, other: &Self) -> io::Result<()> {
        fs::rename(&self.path, &other.path)
    }

    /// Removes a file, a link or an empty folder, if there is one.
    pub fn remove(&self) -> io::Result<()> {
        match self.metadata()? {
            None => Ok(()),
            Some(found) if found.is_dir() || found.file_type().is_symlink_dir() => fs::remove_dir(&self.path),
            Some(_) => fs::remove_file(&self.path),
        }
    }
}
