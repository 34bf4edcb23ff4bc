//! Where a hook leaves what it could not commit in time. The next process stores it.

use std::io::{self, Read, Write};
use std::time::Duration;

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

/// Stores what is spooled, oldest first, and gives back what it could not.
pub fn drain(store: &Store, patience: Duration) -> Vec<Dispatch> {
    let Ok(folder) = store.side_folder(FOLDER, Access::Read) else { return Vec::new() };
    let mut names = folder.names().unwrap_or_default();
    names.retain(|name| name.ends_with(SUFFIX));
    if names.is_empty() {
        return Vec::new();
    }
    // One process at a time, or two could store them out of order.
    let turn = store.side_folder("locks", Access::Write).and_then(|locks| locks.file(FOLDER, Access::Write));
    let mut is_storing = turn.as_ref().is_ok_and(|turn| Lock::Exclusive.try_take(turn).is_ok());
    let mut left = Vec::new();
    for name in names {
        let Ok(bytes) = read(&folder, &name) else { continue };
        let dispatch: Option<Dispatch> = serde_json::from_slice(&bytes).ok();
        is_storing = is_storing
            && dispatch.iter().all(|dispatch| recorder::record(store, dispatch, patience).is_ok())
            && folder.remove(&name).is_ok();
        left.extend(dispatch.filter(|_| !is_storing));
    }
    left
}

fn read(folder: &Folder, name: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    folder.file(name, Access::Read)?.take(limits::HOOK_PAYLOAD_BYTES as u64).read_to_end(&mut bytes).map(|_| bytes)
}
