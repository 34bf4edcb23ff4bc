//! Proof that a process lives: a file whose lock it holds. Unlike a pid, that can be seen across sandboxes. Other
//! machines see the lease's heartbeat instead.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use waitfold_core::Result;
use waitfold_core::error::Context;
use waitfold_core::liveness::Liveness;
use waitfold_sys::platform::{self, Access, Folder, Lock};
use waitfold_sys::trace::Trace;

use crate::heartbeat::{self, Heartbeat};
use crate::store::Store;

/// Holds the leases that have random names, and that leave no file behind.
const TEMPORARY: &str = "leases";

/// Where one lease is.
#[derive(Clone, Debug)]
pub struct LeaseId {
    /// A folder beside the store.
    pub folder: &'static str,
    /// Unique in the whole store, on every machine.
    pub name: String,
    /// The suffix of the lease's file name.
    pub suffix: &'static str,
    /// Shared if several processes may hold it at once.
    pub lock: Lock,
}

impl LeaseId {
    /// The id of a lease that [`Lease::temporary`] took.
    pub fn temporary(name: &str) -> Self {
        Self { folder: TEMPORARY, name: name.into(), suffix: "", lock: Lock::Exclusive }
    }

    fn file_name(&self) -> String {
        // The name may come from the log, which is not trusted.
        self.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_") + self.suffix
    }

    /// The lease's file, for watching: it is closed when the lease ends.
    pub fn path(&self, store: &Store) -> Result<PathBuf> {
        Ok(store.data_path(self.folder)?.join(self.file_name()))
    }

    /// Whether its file is here, and no holder has called [`Lease::report_death`].
    pub fn lacks_report_of_death(&self, store: &Store) -> bool {
        self.path(store).is_ok_and(|path| path.metadata().is_ok_and(|file| file.len() == 0))
    }

    /// Whether its holder lives. It is absent if it was never held, or has been removed.
    pub fn life(&self, store: &Store) -> Liveness {
        let opened = store
            .data_folder(self.folder, Access::Read)
            .and_then(|folder| folder.file(&self.file_name(), Access::Read));
        // An exclusive lock is tested with a shared one, so that two who ask at once do not take each other for its holder.
        let test = if self.lock == Lock::Shared { Lock::Exclusive } else { Lock::Shared };
        match opened.map(|file| test.try_take(&file)) {
            Ok(Ok(())) => Liveness::Dead,
            Ok(Err(TryLockError::WouldBlock)) => Liveness::Alive,
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput) => {
                heartbeat::life(store, &self.name)
            }
            Err(cause) | Ok(Err(TryLockError::Error(cause))) => {
                tracing::warn!("cannot test the lease {}: {cause}", self.name);
                Liveness::Unknown
            }
        }
    }
}

/// A held lease. Dropping it releases the lock.
pub struct Lease {
    id: LeaseId,
    folder: Folder,
    file: File,
    heartbeat: Option<Heartbeat>,
}

impl Lease {
    /// Takes the lease. Its file stays after a drop, and then shows that the holder is dead.
    pub fn hold(store: &Store, id: LeaseId) -> io::Result<Self> {
        let mut lease = Self::lock(store, id)?;
        lease.heartbeat = Heartbeat::start(store, &lease.id.name);
        Ok(lease)
    }

    /// A lease with a new name. It returns once other machines can see it.
    pub fn temporary(store: &Store) -> Result<Self> {
        let mut lease =
            Self::lock(store, LeaseId::temporary(&waitfold_sys::random_id(12))).context(|| "cannot write the store")?;
        lease.heartbeat = Heartbeat::establish(store, &lease.id.name)?;
        Ok(lease)
    }

    fn lock(store: &Store, id: LeaseId) -> io::Result<Self> {
        let folder = store.data_folder(id.folder, Access::Write)?;
        loop {
            let file = folder.file(&id.file_name(), Access::Write)?;
            id.lock.take(&file)?;
            // Another process may have removed the file before we locked it.
            match folder.file(&id.file_name(), Access::Read) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                _ => return Ok(Self { id, folder, file, heartbeat: None }),
            }
        }
    }

    pub fn name(&self) -> &str {
        &self.id.name
    }

    /// Removes the lease's file unless another process holds it too, so that its release is not read as a death.
    pub fn withdraw(&self) {
        if self.id.lock == Lock::Exclusive || Lock::Exclusive.try_take(&self.file).is_ok() {
            self.folder.remove(&self.id.file_name()).or_trace("remove a lease");
        }
    }

    /// For a lease that is held on behalf of another process, which has been seen to die.
    pub fn report_death(&mut self) {
        self.file.set_len(1).or_trace("report a death");
        if let Some(heartbeat) = self.heartbeat.take() {
            heartbeat.report_death();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.id.folder == TEMPORARY {
            // The heartbeat ends first. Without its file, a process that is killed in between would seem to live.
            self.heartbeat = None;
            self.withdraw();
        }
    }
}

/// Whether the temporary lease of this name may still be held.
pub fn is_held(store: &Store, name: &str) -> bool {
    matches!(LeaseId::temporary(name).life(store), Liveness::Alive | Liveness::Unknown)
}

/// Removes the temporary leases whose holders were killed.
pub fn sweep(store: &Store) -> io::Result<()> {
    let folder = match store.data_folder(TEMPORARY, Access::Read) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    for name in folder.names()? {
        // Testing the lock takes it, and it is then held until the file has been removed.
        if let Ok(file) = folder.file(&name, Access::Read)
            && platform::is_held(&file) == Some(false)
        {
            folder.remove(&name).or_trace("remove a dead lease");
        }
    }
    Ok(())
}
