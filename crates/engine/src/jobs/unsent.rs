//! Jobs whose end could not reach a shared store. Each is kept whole in a file until it has.

use std::io::{self, BufReader, Read};

use waitfold_core::Result;
use waitfold_core::error::Context;
use waitfold_core::jobs::Job;

use super::{drafts, file_name, name_subject, run_subject};
use crate::platform::Access;
use crate::store::{PATIENCE, Store};
use crate::{Engine, courier, files};

const FOLDER: &str = "unsent";
const KIND: &str = "json";

pub(super) fn add(engine: &Engine, job: &Job) -> Result<()> {
    engine.store.side_folder(FOLDER, Access::Write).context(|| "cannot keep the job's end")?;
    let path = engine.store.side_path(FOLDER)?.join(file_name(&job.id, KIND));
    files::Staged::private(&path, &serde_json::to_vec(job).unwrap_or_default())?.commit()?;
    courier::send(engine)
}

/// Stores what the log lacks of `job`.
fn complete(store: &Store, job: &Job) -> Result<()> {
    let log = store.log()?;
    let has_end = log.last(&run_subject(&job.id))?.is_some_and(|last| last.decode().as_ref() == Some(job));
    let has_name = log.last(&name_subject(&job.name).and(&job.id))?.is_some();
    let lacking = drafts(job).into_iter().zip([has_end, has_name]).filter(|(_, is_stored)| !is_stored);
    lacking.map(|(draft, _)| draft).try_for_each(|draft| store.append(&[draft], PATIENCE).map(drop))
}

/// Whether none is left.
pub(crate) fn deliver(store: &Store) -> bool {
    let Ok(folder) = store.side_folder(FOLDER, Access::Read) else { return true };
    let read = |name: &str| -> io::Result<Job> {
        Ok(serde_json::from_reader(BufReader::new(folder.file(name, Access::Read)?.take(1 << 20)))?)
    };
    folder
        .names()
        .unwrap_or_default()
        .iter()
        .filter(|name| name.ends_with(KIND))
        .all(|name| read(name).ok().is_none_or(|job| complete(store, &job).is_ok() && folder.remove(name).is_ok()))
}
