//! The squad folder in a repository. An agent can write there and we run outside its sandbox, so no link is followed.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use waitfold_core::error::Context;
use waitfold_core::{Result, limits};
use waitfold_sys::platform::{Access, Folder, Lock};
use waitfold_sys::trace::Trace;

use crate::model::FOLDER;

const IGNORE_FILE: &str = ".gitignore";

/// The methods take paths relative to the squad folder.
pub struct SquadFolder {
    checkout: PathBuf,
}

pub fn in_run(id: &str, name: &str) -> String {
    format!("runs/{id}/{name}")
}

impl SquadFolder {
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
        let Some(file) = self.open(path)? else { return Ok(None) };
        let mut bytes = Vec::new();
        file.take(count as u64).read_to_end(&mut bytes).context(|| self.cannot("read", path))?;
        Ok(Some(bytes))
    }

    /// A file over the `limit` is refused.
    pub fn read(&self, path: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        let bytes = self.read_start(path, limit + 1)?;
        limits::check_size(&self.path(path).to_string_lossy(), bytes.as_ref().map_or(0, Vec::len), limit)?;
        Ok(bytes)
    }

    /// Writes atomically, so that concurrent runs need no lock.
    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        let write = || {
            let (folder, name) = self.place(path, Access::Write)?;
            let draft = format!(".{}", waitfold_sys::random_id(12));
            let written = folder.file(&draft, Access::New)?.write_all(bytes.as_ref());
            let renamed = written.and_then(|()| folder.rename(&draft, name));
            if renamed.is_err() {
                folder.remove(&draft).or_trace("remove a temporary file");
            }
            renamed
        };
        write().context(|| self.cannot("write", path))
    }

    pub fn remove(&self, path: &str) -> Result<()> {
        let removed = self.place(path, Access::Read).and_then(|(folder, name)| folder.remove(name));
        removed.context(|| self.cannot("remove", path))
    }

    /// Makes the folder, with a `.gitignore` that hides it from git.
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
