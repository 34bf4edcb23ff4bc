//! Proof that a process lives: a file whose lock it holds. Unlike a pid, that can be seen across sandboxes.
//! Other machines see its heartbeat.

use std::fs::File;
use std::io;

use waitfold_core::Result;
use waitfold_core::error::Context;
use waitfold_core::liveness::Life;

use crate::heartbeat::{self, Heartbeat};
use crate::platform::{self, Access, Folder, Lock};
use crate::store::Store;

const FOLDER: &str = "leases";

pub struct Lease {
    pub name: String,
    folder: Folder,
    _lock: File,
    heartbeat: Option<Heartbeat>,
}

impl Lease {
    pub fn take(store: &Store) -> Result<Self> {
        let mut lease = Self::lock(store).context(|| "cannot write the store")?;
        lease.heartbeat = Heartbeat::establish(store, &lease.name)?;
        Ok(lease)
    }

    fn lock(store: &Store) -> io::Result<Self> {
        let folder = store.side_folder(FOLDER, Access::Write)?;
        loop {
            let name = crate::random_id(12);
            let lock = folder.file(&name, Access::New)?;
            Lock::Exclusive.take(&lock)?;
            // A sweep may have come between making the file and locking it.
            match folder.file(&name, Access::Read) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                _ => return Ok(Self { name, folder, _lock: lock, heartbeat: None }),
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = self.folder.remove(&self.name);
    }
}

/// Whether the lease of this name is still held.
pub fn is_held(store: &Store, name: &str) -> bool {
    let lock = store.side_folder(FOLDER, Access::Read).and_then(|folder| folder.file(name, Access::Read));
    match lock {
        Ok(lock) => platform::is_held(&lock) != Some(false),
        // A lock that cannot be read is not free.
        Err(cause) if !matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidInput) => true,
        Err(_) => matches!(heartbeat::life(store, name), Life::Alive | Life::Unknown),
    }
}

/// Removes what holders that were killed left behind.
pub(crate) fn sweep(store: &Store) -> io::Result<()> {
    let folder = store.side_folder(FOLDER, Access::Read)?;
    for name in folder.names()? {
        // Asking takes the lock, and it is kept until the file has gone.
        if let Ok(lock) = folder.file(&name, Access::Read)
            && platform::is_held(&lock) == Some(false)
        {
            let _ = folder.remove(&name);
        }
    }
    Ok(())
}

/// Only for watching: the name may come from the log.
pub fn path(store: &Store, name: &str) -> Result<std::path::PathBuf> {
    Ok(store.side_path(FOLDER)?.join(name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")))
}
