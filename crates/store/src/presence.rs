//! Whether a host still runs. A sandbox hides its pid, so its MCP server also holds a lease for it, and
//! reports its death there.

use std::io;

use waitfold_core::Result;
use waitfold_core::error::Context;
use waitfold_core::rooms::LivenessCheck;
use waitfold_sys::platform::process::{self, Process};
use waitfold_sys::platform::{self, Access, Lock};
use waitfold_sys::trace::Trace;

use crate::lease::{self, Lease, LeaseId};
use crate::retention::KEPT;
use crate::store::Store;

const FOLDER: &str = "hosts";

/// Codex starts several servers, and they share the lease.
fn lease_of(host: &str) -> LeaseId {
    LeaseId { folder: FOLDER, name: host.into(), suffix: "", lock: Lock::Shared }
}

/// Held by an MCP server for the host that started it.
pub struct Presence {
    host: Process,
    lease: Lease,
}

impl Presence {
    pub fn hold(store: &Store, host: Process) -> Option<Self> {
        let lease = Lease::hold(store, lease_of(&host.identity())).or_trace("hold the host's lease")?;
        Some(Self { host, lease })
    }
}

impl Drop for Presence {
    /// The last server of a living host removes the lease, so that no file is left behind.
    fn drop(&mut self) {
        // A dying process gives up its memory, and so its arguments, before it closes our stdin. It looks dead only later.
        if self.host.is_alive() && !self.host.argv().is_empty() {
            self.lease.withdraw();
        } else {
            self.lease.report_death();
        }
    }
}

/// Removes the leases of hosts that died long ago.
pub fn sweep(store: &Store) -> Result<()> {
    let sweep = || -> io::Result<()> {
        let folder = match store.side_folder(FOLDER, Access::Read) {
            Err(cause) if platform::is_absent(&cause) => return Ok(()),
            opened => opened?,
        };
        for name in folder.names()?.into_iter().filter(|name| process::is_alive(name) == Some(false)) {
            if folder.file(&name, Access::Read)?.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEPT) {
                folder.remove(&name)?;
            }
        }
        Ok(())
    };
    sweep().context(|| "cannot remove the leases of old hosts")
}

/// Whether the host with this identity lives. Nothing if we cannot tell.
pub fn is_alive(store: &Store, host: &str) -> Option<bool> {
    // On a shared store, a host with our machine name and another boot id may be on a clone, so it need not be dead.
    let seen = process::is_alive(host).filter(|_| store.machine().is_none() || process::is_visible(host));
    let lease = lease_of(host);
    // A server that is killed lets go of the lease too, and that says nothing about its host.
    seen.or_else(|| lease.life(store).is_alive().filter(|is_alive| *is_alive || !lease.lacks_report_of_death(store)))
}

pub fn is_gone(store: &Store, host: &str) -> bool {
    is_alive(store, host) == Some(false)
}

impl LivenessCheck for Store {
    fn is_host_alive(&self, host: &str) -> Option<bool> {
        is_alive(self, host)
    }

    fn is_lease_held(&self, name: &str) -> bool {
        lease::is_held(self, name)
    }
}
