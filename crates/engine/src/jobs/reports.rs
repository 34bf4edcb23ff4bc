//! What each caller has been told of a run.

use serde::{Deserialize, Serialize};
use waitfold_core::jobs::Job;
use waitfold_core::scope::CallerId;
use waitfold_core::{Cursor, Record, Result};
use waitfold_store::Store;
use waitfold_store::log::{Draft, Filter, Subject};
use waitfold_sys::platform::process;

use super::JOB;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Report {
    pub has_ended: bool,
    /// Where the last line that was reported ends, in bytes that the job printed.
    pub position: u64,
}

impl Record for Report {}

fn subject(caller: &CallerId, id: &str) -> Subject {
    Subject::new([JOB, "reported", caller.key(), id])
}

pub fn draft(caller: &CallerId, id: &str, report: Report) -> Result<Draft> {
    Draft::new(subject(caller, id), &report)
}

/// What `caller` had been told of the run `id` before `cursor`. A wait that is resumed must not count its own report.
pub fn before(store: &Store, caller: &CallerId, id: &str, cursor: Cursor) -> Result<Report> {
    let last = store.log()?.read_back(Filter::Only(&subject(caller, id)), cursor, 1)?.pop();
    last.map_or(Ok(Report::default()), |event| event.decode())
}

/// Whether `caller` had been told of the job's end before `cursor`.
pub fn has_told_end(store: &Store, caller: &CallerId, job: &Job, cursor: Cursor) -> Result<bool> {
    let was_told = |caller| before(store, caller, &job.id, cursor).map(|report| report.has_ended);
    let starter = &job.starter.caller;
    // A script that is run again is a new process, and must not be given what it was given the time before.
    let may_be_earlier_self =
        caller.process.is_some() && starter.process.as_deref().and_then(process::is_alive) == Some(false);
    Ok(was_told(caller)? || (may_be_earlier_self && was_told(starter)?))
}
