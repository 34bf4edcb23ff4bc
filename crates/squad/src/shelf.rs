//! The squad folder in a repository. An agent can write there and we run outside its sandbox, so no link is followed.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use waitfold_core::error::Context;
use waitfold_core::{Result, limits};
use waitfold_sys::platform::{Access, Folder, Lock};

use crate::model::FOLDER;

const IGNORE_FILE: &str = ".gitignore";

/// Its paths are relative to the squad folder.
pub struct Shelf {
    checkout: PathBuf,
}

pub fn in_run(id: &str, name: &str) -> String {
    format!("runs/{id}/{name}")
}

impl Shelf {
    pub fn of(checkout: &Path) -> Self {
        Self { checkout: checkout.into() }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.checkout.join(FOLDER).join(path)
    }

    pub fn folder(&self, path: &str, access: Access) -> io::Result<Folder> {
        let mut names = FOLDER.split('/').chain(path.split_terminator('/'));
        names.try_fold(Folder::open(&self.checkout, Access::Read)?, |folder, name| folder.folder(name, access))
    }

    fn place<'a>(&self, path: &'a str, access: Access) -> io::Result<(Folder, &'a str)> {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        Ok((self.folder(folder, access)?, name))
    }

    fn cannot(&self, verb: &str, path: &str) -> String {
        let has_link = !waitfold_sys::paths::resolve(&self.path(path)).links.is_empty();
        format!(
            "cannot {verb} {}{}",
            self.path(path).display(),
            if has_link { ", where no link is followed" } else { "" }
        )
    }

    pub fn open(&self, path: &str) -> Result<Option<File>> {
        match self.place(path, Access::Read).and_then(|(folder, name)| folder.file(name, Access::Read)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some).context(|| self.cannot("read", path)),
        }
    }

    /// The first `count` bytes.
    pub fn read_start(&self, path: &str, count: usize) -> Result<Option<Vec<u8>>> {
        let (mut bytes, Some(file)) = (Vec::new(), self.open(path)?) else { return Ok(None) };
        file.take(count as u64).read_to_end(&mut bytes).context(|| self.cannot("read", path))?;
        Ok(Some(bytes))
    }

    /// A file over the `limit` is refused.
    pub fn read(&self, path: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        let bytes = self.read_start(path, limit + 1)?;
        limits::check_size(&self.path(path).to_string_lossy(), bytes.as_ref().map_or(0, Vec::len), limit)?;
        Ok(bytes)
    }

    /// Whole or not at all, so that runs at the same time need no lock.
    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        let write = || {
            let ((folder, name), draft) =
                (self.place(path, Access::Write)?, format!(".{}", waitfold_sys::random_id(12)));
            let written = folder.file(&draft, Access::New)?.write_all(bytes.as_ref());
            written.and_then(|()| folder.rename(&draft, name)).inspect_err(|_| _ = folder.remove(&draft))
        };
        write().context(|| self.cannot("write", path))
    }

    pub fn remove(&self, path: &str) -> Result<()> {
        let removed = self.place(path, Access::Read).and_then(|(folder, name)| folder.remove(name));
        removed.context(|| self.cannot("remove", path))
    }

    /// Makes the folder, which git is not to see.
    pub fn create(&self) -> Result<()> {
        let create = || match self.folder("", Access::Write)?.file(IGNORE_FILE, Access::New) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(()),
            file => file?.write_all(b"*\n"),
        };
        create().context(|| self.cannot("write", IGNORE_FILE))
    }

    /// Held while the knowledge base, or the checkout, is read and then changed.
    pub fn lock(&self) -> Result<File> {
        let lock = self.folder("", Access::Write).and_then(|folder| folder.file("lock", Access::Write));
        lock.and_then(|lock| Lock::Exclusive.take(&lock).map(|()| lock)).context(|| self.cannot("lock", "lock"))
    }
}
