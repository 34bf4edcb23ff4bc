//! Proof that a process lives: a file whose lock it holds. Unlike a pid, that can be seen across sandboxes.

use std::fs::File;
use std::io;

use crate::platform::{self, Access, Folder};
use crate::store::Store;

const FOLDER: &str = "leases";

pub struct Lease {
    pub name: String,
    folder: Folder,
    _lock: File,
}

impl Lease {
    pub fn take(store: &Store) -> io::Result<Self> {
        let (folder, name) = (store.side_folder(FOLDER, Access::Write)?, crate::random_id(12));
        let lock = folder.file(&name, Access::New)?;
        lock.lock().map(|()| Self { name, folder, _lock: lock })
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
    lock.is_ok_and(|lock| platform::is_held(&lock) != Some(false))
}

/// Removes what a holder that was killed left behind.
pub fn forget(store: &Store, name: &str) {
    let _ = store.side_folder(FOLDER, Access::Read).and_then(|folder| folder.remove(name));
}
