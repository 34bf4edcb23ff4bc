//! Where a hook leaves what it could not commit in time. The next process stores it.

use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use waitfold_core::agents::Dispatch;
use waitfold_core::error::Context;
use waitfold_core::{Result, limits};

use super::recorder;
use crate::platform::{Access, Folder, Lock};
use crate::store::Store;

pub const FOLDER: &str = "spool";
const SUFFIX: &str = ".json";

pub fn add(store: &Store, dispatch: &Dispatch) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = store.side_folder(FOLDER, Access::Write)?;
        let name = format!("{:020}-{}", dispatch.at.as_microsecond(), crate::random_id(6));
        let mut file = folder.file(&name, Access::New)?;
        let written = file.write_all(&serde_json::to_vec(dispatch)?).and_then(|()| file.sync_data());
        written
            .and_then(|()| folder.rename(&name, &format!("{name}{SUFFIX}")))
            .inspect_err(|_| drop(folder.remove(&name)))?;
        folder.sync()
    };
    write().context(|| "the event could be neither stored nor spooled")
}

/// Stores what is spooled for as long as `patience` lasts, and says whether that was all.
pub fn drain(store: &Store, patience: Duration) -> bool {
    let began = Instant::now();
    store_in_order(store, || patience.checked_sub(began.elapsed()))
}

/// Stores what can be stored without waiting, and gives back the rest, oldest first.
pub fn leftovers(store: &Store) -> Vec<Dispatch> {
    let left = (!store_in_order(store, || Some(Duration::ZERO))).then(|| list(store)).flatten();
    left.iter().flat_map(|(folder, names)| names.iter().filter_map(|name| read(folder, name).ok()?)).collect()
}

/// Nothing if the spool is empty.
fn list(store: &Store) -> Option<(Folder, Vec<String>)> {
    let folder = store.side_folder(FOLDER, Access::Read).ok()?;
    let mut names = folder.names().ok()?;
    names.retain(|name| name.ends_with(SUFFIX));
    (!names.is_empty()).then_some((folder, names))
}

fn store_in_order(store: &Store, patience_left: impl Fn() -> Option<Duration>) -> bool {
    let Some((folder, names)) = list(store) else { return true };
    // One process at a time, or two could store them out of order.
    let turn = store.side_folder("locks", Access::Write).and_then(|locks| locks.file(FOLDER, Access::Write));
    let store_one = |name: &String| {
        let Ok(dispatch) = read(&folder, name) else { return true };
        let record = |dispatch| patience_left().is_some_and(|left| recorder::record(store, dispatch, left).is_ok());
        dispatch.iter().all(record) && folder.remove(name).is_ok()
    };
    turn.as_ref().is_ok_and(|turn| Lock::Exclusive.try_take(turn).is_ok()) && names.iter().all(store_one)
}

/// Nothing if the file holds no dispatch.
fn read(folder: &Folder, name: &str) -> io::Result<Option<Dispatch>> {
    let mut bytes = Vec::new();
    folder.file(name, Access::Read)?.take(limits::HOOK_PAYLOAD_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(serde_json::from_slice(&bytes).ok())
}
