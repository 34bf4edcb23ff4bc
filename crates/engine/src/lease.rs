//! Proof that a process lives: a file whose lock it holds. Unlike a pid, that can be seen across sandboxes.

use std::fs::File;
use std::io;

use crate::platform::{self, Access, Folder, Lock};
use crate::store::Store;

const FOLDER: &str = "leases";

pub struct Lease {
    pub name: String,
    folder: Folder,
    _lock: File,
}

impl Lease {
    pub fn take(store: &Store) -> io::Result<Self> {
        let folder = store.side_folder(FOLDER, Access::Write)?;
        loop {
            let name = crate::random_id(12);
            let lock = folder.file(&name, Access::New)?;
            Lock::Exclusive.take(&lock)?;
            // A sweep may have come between making the file and locking it.
            match folder.file(&name, Access::Read) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                _ => return Ok(Self { name, folder, _lock: lock }),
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
        Err(cause) => cause.kind() == io::ErrorKind::PermissionDenied,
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
