//! Whether a host still runs. A sandbox hides its pid, so its MCP server also holds a lock for it,
//! and beats for it where other machines may ask.

use std::fs::{File, TryLockError};

use crate::Engine;
use crate::heartbeat::{self, Heartbeat};
use crate::hosts::{self, Host};
use crate::platform::process::{self, Process};
use crate::platform::{Access, Folder, Lock};
use crate::store::Store;

const FOLDER: &str = "hosts";

/// Held by an MCP server for the host that started it. Codex starts several, and they share the lock.
pub struct Presence {
    host: Process,
    folder: Folder,
    lock: File,
    heartbeat: Option<Heartbeat>,
}

impl Presence {
    pub fn hold(engine: &Engine, host: &dyn Host) -> Option<Self> {
        let host = hosts::process_of(host, &engine.env)?;
        let folder = engine.store.side_folder(FOLDER, Access::Write).ok()?;
        forget_old_hosts(&folder);
        let lock = folder.file(&host.identity(), Access::Write).ok()?;
        Lock::Shared.take(&lock).ok()?;
        Some(Self { heartbeat: Heartbeat::start(&engine.store, &host.identity()), host, folder, lock })
    }
}

impl Drop for Presence {
    /// If the last server leaves a living host, the lock goes too: a lock that nobody holds would say that the host died.
    fn drop(&mut self) {
        // A dying process gives up its memory, and so its arguments, before it closes our stdin; it looks dead only later.
        let is_host_well = self.host.is_alive() && !self.host.argv().is_empty();
        if is_host_well && Lock::Exclusive.try_take(&self.lock).is_ok() {
            let _ = self.folder.remove(&self.host.identity());
        }
        self.heartbeat.take_if(|_| !is_host_well).into_iter().for_each(Heartbeat::report_death);
    }
}

fn forget_old_hosts(folder: &Folder) {
    let is_old = |file: File| {
        file.metadata()
            .and_then(|found| found.modified())
            .is_ok_and(|at| at.elapsed().is_ok_and(|age| age.as_secs() > crate::retention::KEPT_DAYS * 86_400))
    };
    for name in folder.names().unwrap_or_default() {
        if process::is_alive(&name) == Some(false) && folder.file(&name, Access::Read).is_ok_and(is_old) {
            let _ = folder.remove(&name);
        }
    }
}

/// Whether the host with this identity lives. Nothing if we cannot tell: a lock that was never held means unknown.
pub fn is_alive(store: &Store, host: &str) -> Option<bool> {
    // Among several machines, one with our name and another boot may be a clone, and not our own past.
    let seen = process::is_alive(host).filter(|_| store.shared().is_none() || process::is_in_sight(host));
    let by_lock = || {
        let lock = store.side_folder(FOLDER, Access::Read).ok()?.file(host, Access::Read).ok()?;
        match Lock::Exclusive.try_take(&lock) {
            Ok(()) => Some(false),
            Err(TryLockError::WouldBlock) => Some(true),
            Err(TryLockError::Error(_)) => None,
        }
    };
    seen.or_else(by_lock).or_else(|| heartbeat::life(store, host).is_alive())
}

pub fn is_gone(store: &Store, host: &str) -> bool {
    is_alive(store, host) == Some(false)
}
