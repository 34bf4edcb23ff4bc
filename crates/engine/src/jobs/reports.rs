//! What each caller has been told of a run.

use serde::{Deserialize, Serialize};
use waitfold_core::jobs::Job;
use waitfold_core::scope::CallerId;
use waitfold_core::{Cursor, Record, Result};
use waitfold_store::Store;
use waitfold_store::log::{Draft, Filter, Subject};
use waitfold_sys::platform::process;

use super::JOB;

/// Stands for the caller in the subject of the lines that were reported to callers with no session.
const SHELLS: &str = "shells";
/// How many of those reports are searched for the caller's.
const SHELL_REPORTS_SEARCHED: usize = 64;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub has_ended: bool,
    /// Where the last line that was reported ends, in bytes that the job printed.
    pub position: u64,
    /// Which process was told, if the caller has no session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<String>,
}

impl Record for Report {}

fn subject(key: &str, id: &str) -> Subject {
    Subject::new([JOB, "reported", key, id])
}

pub fn draft(caller: &CallerId, id: &str, report: &Report) -> Result<Draft> {
    let key = if caller.process.is_some() && !report.has_ended { SHELLS } else { caller.key() };
    Draft::new(subject(key, id), report)
}

/// What `caller` had been told of the run `id` before `cursor`. A wait that is resumed must not count its own report.
fn before(store: &Store, caller: &CallerId, id: &str, cursor: Cursor) -> Result<Report> {
    let last = store.log()?.read_back(Filter::Only(&subject(caller.key(), id)), cursor, 1)?.pop();
    last.map_or(Ok(Report::default()), |event| event.decode())
}

/// How much of the run's output `caller` had been told of before `cursor`. A script that is run again is a new process,
/// so with no session, what a process that has gone was told counts too.
pub fn position(store: &Store, caller: &CallerId, id: &str, cursor: Cursor) -> Result<u64> {
    let mut position = before(store, caller, id, cursor)?.position;
    if caller.process.is_some() {
        for event in store.log()?.read_back(Filter::Only(&subject(SHELLS, id)), cursor, SHELL_REPORTS_SEARCHED)? {
            let report: Report = event.decode()?;
            if report.process == caller.process || report.process.as_deref().and_then(process::is_alive) != Some(true) {
                position = position.max(report.position);
            }
        }
    }
    Ok(position)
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
