//! Records that could not be stored in time. Each is kept in a file until a later process has delivered it.
//!
//! Readers on this machine see the files too. Other machines cannot, and there may be no later process here, so for a
//! shared store a helper process retries.

use std::io::{self, ErrorKind as IoKind, Read, Write};
use std::time::{Duration, Instant};

use waitfold_core::error::Context;
use waitfold_core::{Error, ErrorKind, Record, Result, limits, record};
use waitfold_sys::backoff::Backoff;
use waitfold_sys::platform::{Access, Folder};
use waitfold_sys::trace::Trace;
use waitfold_sys::{Env, helper};

use crate::store::Store;

/// The hidden command that runs [`retry`].
pub const COMMAND: &str = "deliver";
const SUFFIX: &str = ".json";
/// The suffix for an entry that can never be delivered. The file is kept for a person to look at.
const SET_ASIDE: &str = ".damaged";
const GIVES_UP_AFTER: Duration = Duration::from_secs(86_400);
/// The longest pause is well below the time after which other machines take a silent process for dead.
const RETRIES: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(2));

pub struct Outbox<R> {
    /// A folder beside the store.
    pub folder: &'static str,
    /// Stores one record, with this patience. It may be given the same record again.
    pub deliver: fn(&Store, &R, Duration) -> Result<()>,
}

impl<R: Record> Outbox<R> {
    /// Delivers `record` after those that are waiting, or else keeps it. Entries are delivered in the order of their names.
    pub fn submit(&self, store: &Store, env: &Env, name: &str, record: &R, patience: Duration) -> Result<()> {
        // A write to a server can succeed with its reply lost. The outbox serialises deliveries, so a retry can detect
        // that.
        if store.shared().is_some() && self.add(store, name, record).or_trace("use the outbox").is_some() {
            return if self.flush(store, patience) { Ok(()) } else { start_helper(store, env) };
        }
        if self.flush(store, patience) {
            match (self.deliver)(store, record, patience) {
                Err(error) if error.kind != ErrorKind::Damaged => {
                    tracing::warn!("keeping it in {}: {error}", self.folder)
                }
                delivered => return delivered,
            }
        }
        self.add(store, name, record)
    }

    /// Keeps `record` until a flush delivers it.
    pub fn add(&self, store: &Store, name: &str, record: &R) -> Result<()> {
        let body = record::encode(record)?;
        let write = || -> io::Result<()> {
            let folder = store.side_folder(self.folder, Access::Write)?;
            let mut file = folder.file(name, Access::New)?;
            let written = file.write_all(body.as_bytes()).and_then(|()| file.sync_data());
            if let Err(cause) = written.and_then(|()| folder.rename(name, &format!("{name}{SUFFIX}"))) {
                folder.remove(name).or_trace("remove half an entry");
                return Err(cause);
            }
            folder.sync()
        };
        write().context(|| "the event could be neither stored nor kept for later")
    }

    /// Delivers what is waiting for as long as `patience` lasts, and says whether that was all.
    pub fn flush(&self, store: &Store, patience: Duration) -> bool {
        let began = Instant::now();
        self.flush_while(store, || patience.checked_sub(began.elapsed()))
    }

    /// Delivers what it can without waiting, and gives the rest, oldest first.
    pub fn undelivered(&self, store: &Store) -> Vec<R> {
        if self.flush_while(store, || Some(Duration::ZERO)) {
            return Vec::new();
        }
        let Some((folder, names)) = self.list(store) else { return Vec::new() };
        names.iter().filter_map(|name| read(&folder, name).or_trace("read the outbox")?).collect()
    }

    /// The entry of this name, if it is still waiting.
    pub fn get(&self, store: &Store, name: &str) -> Result<Option<R>> {
        let Some((folder, _)) = self.list(store) else { return Ok(None) };
        read(&folder, &format!("{name}{SUFFIX}"))
    }

    /// Nothing if no entry is waiting.
    fn list(&self, store: &Store) -> Option<(Folder, Vec<String>)> {
        let folder = match store.side_folder(self.folder, Access::Read) {
            Err(cause) if cause.kind() == IoKind::NotFound => return None,
            opened => opened.or_trace("open the outbox")?,
        };
        let mut names = folder.names().or_trace("list the outbox")?;
        names.retain(|name| name.ends_with(SUFFIX));
        (!names.is_empty()).then_some((folder, names))
    }

    fn flush_while(&self, store: &Store, patience_left: impl Fn() -> Option<Duration>) -> bool {
        let Some((folder, names)) = self.list(store) else { return true };
        // One process at a time, or two could store them out of order.
        let Some(_lock) = store.try_lock(self.folder).or_trace("lock the outbox").flatten() else { return false };
        names.iter().all(|name| {
            let Some(patience) = patience_left() else { return false };
            self.deliver_entry(store, &folder, name, patience).or_trace("deliver from the outbox").is_some()
        })
    }

    fn deliver_entry(&self, store: &Store, folder: &Folder, name: &str, patience: Duration) -> Result<()> {
        let delivered = match read(folder, name) {
            Ok(None) => return Ok(()),
            Ok(Some(record)) => (self.deliver)(store, &record, patience),
            Err(error) => Err(error),
        };
        match delivered {
            Ok(()) => folder.remove(name).context(|| "cannot remove it"),
            // Set a damaged entry aside, so that it does not block later ones.
            Err(error) if error.kind == ErrorKind::Damaged => {
                tracing::warn!("setting {name} aside: {error}");
                folder.rename(name, &format!("{name}{SET_ASIDE}")).context(|| "cannot set it aside")
            }
            Err(error) => Err(error),
        }
    }
}

/// Nothing if another process has delivered the entry.
fn read<R: Record>(folder: &Folder, name: &str) -> Result<Option<R>> {
    let mut bytes = Vec::new();
    let file = folder.file(name, Access::Read);
    match file.and_then(|file| file.take(limits::HOOK_PAYLOAD_BYTES as u64).read_to_end(&mut bytes)) {
        Ok(_) => record::decode(&String::from_utf8_lossy(&bytes)).map(Some),
        Err(cause) if cause.kind() == IoKind::NotFound => Ok(None),
        // A link or a pipe is no entry, and will not become one.
        Err(cause) if cause.kind() == IoKind::InvalidInput => Err(Error::new(cause).of_kind(ErrorKind::Damaged)),
        Err(cause) => Err(cause).context(|| format!("cannot read {name}")),
    }
}

/// Starts the process that retries, unless one is at work.
fn start_helper(store: &Store, env: &Env) -> Result<()> {
    let cannot_start = || "cannot start the delivery of what is waiting";
    if store.try_lock(COMMAND).context(cannot_start)?.is_none() {
        return Ok(());
    }
    helper::spawn(store.helper_command(env)?.arg(COMMAND)).context(cannot_start)
}

/// The main loop of the retry process. `flush_all` says whether every outbox is empty.
pub fn retry(store: &Store, flush_all: impl Fn() -> bool) -> Result<()> {
    let began = Instant::now();
    let mut backoff = RETRIES;
    while let Some(lock) = store.try_lock(COMMAND).context(|| "cannot lock the outboxes")? {
        while !flush_all() {
            if began.elapsed() > GIVES_UP_AFTER {
                return Ok(());
            }
            backoff.sleep();
        }
        // A process that added an entry just now saw our lock, and started no other helper.
        drop(lock);
        if flush_all() {
            break;
        }
    }
    Ok(())
}
