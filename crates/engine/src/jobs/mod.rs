//! Jobs on the log.
//!
//! - `job.run.ID`: the job, at its start and at its end.
//! - `job.name.NAME.ID`: a run of that name. Each has its own subject, so that pruning one leaves the others.
//! - `job.reported.CALLER.ID`: how much of it a wait has reported to that caller.
//! - `job.start.NAME.SESSION.CALL`: a hook has seen a command that is to start a run. The run deletes it.
//! - `job.native.SESSION.KEY`: where a host tells of one background command of its own, or of all of one agent's.
//!
//! Beside the store, `jobs/ID.log` is its output, `jobs/ID.lock` is its wrapper's lease, and `jobs/ID.kill` reaches the
//! wrapper.

pub mod control;
mod finder;
mod later_commands;
pub mod logs;
mod names;
pub(crate) mod native;
mod near_name;
pub(crate) mod of_agents;
pub mod output;
mod processes;
mod reports;
mod retention;
pub mod run;
mod search;
pub(crate) mod source;
pub(crate) mod starts;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::error::{Context, ensure};
use waitfold_core::jobs::{End, Job, Project, State};
use waitfold_core::liveness::Liveness;
use waitfold_core::{Error, Record, Result, Span, record};
use waitfold_store::lease::LeaseId;
use waitfold_store::live;
use waitfold_store::log::{self, Draft, Event, Subject};
use waitfold_store::outbox::Outbox;
use waitfold_store::store::Store;
use waitfold_sys::paths;
use waitfold_sys::platform::{Access, Lock, Stamp};
use waitfold_sys::trace::Trace;
use waitfold_wait::gate::JOB_LOGS as FOLDER;
use waitfold_wait::reactor::Look;

pub use waitfold_core::jobs::Found;

pub use self::names::find;
pub use self::native::{has_live_host, host_notice};
pub use self::processes::is_suspended;
pub use self::retention::Jobs;

/// Holds the job's id in all of its processes, so that `kill` finds them even when the wrapper has gone.
pub const JOB_VARIABLE: &str = "WAITFOLD_JOB";
const JOB: &str = "job";
const LOCK: &str = "lock";
const LOG: &str = "log";
/// The extension of the temporary file that is written while a log is shortened.
const TEMP_LOG: &str = "log.new";
const KILL: &str = "kill";
/// The extension of the empty file that marks a job which has been told to end.
const STOPPING: &str = "stopping";
pub const LISTED: usize = 50;
/// How many starts and ends are searched for a project's ended jobs.
const LISTED_WITHIN: usize = 1000;
/// The death of a wrapper on another machine raises no event.
const HEARTBEAT_CHECK: Span = Span::seconds(1);

/// Holds each start and end that could not be stored. An end is under the id of its job.
const UNSENT: Outbox<Job> = Outbox { folder: "unsent", deliver: store_what_is_missing };

/// The body of a `job.name` event.
#[derive(Serialize, Deserialize)]
struct NameRecord {
    id: String,
    project: Project,
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<String>,
}

impl Record for NameRecord {}

fn all_runs() -> Subject {
    Subject::new([JOB, "run"])
}

fn run_subject(id: &str) -> Subject {
    all_runs().and(id)
}

fn name_subject(name: &str) -> Subject {
    Subject::new([JOB, "name", name])
}

fn file_name(id: &str, kind: &str) -> String {
    // The id comes from the log, which is not trusted.
    format!("{}.{kind}", id.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

pub fn log_path(store: &Store, id: &str) -> Result<PathBuf> {
    Ok(store.data_path(FOLDER)?.join(file_name(id, LOG)))
}

/// The file that has the job's output. Nothing if its host keeps none.
fn output_path(store: &Store, job: &Job) -> Result<Option<PathBuf>> {
    match &job.native {
        Some(native) => Ok(native.output.clone()),
        None => log_path(store, &job.id).map(Some),
    }
}

fn lease_of(id: &str) -> LeaseId {
    LeaseId { folder: FOLDER, name: id.into(), suffix: ".lock", lock: Lock::Exclusive }
}

pub fn project(store: &Store, folder: &Path) -> Project {
    let repository = paths::repository(folder);
    let machine = store.machine();
    Project {
        is_checkout: repository.is_some(),
        repository: machine.and(repository.as_ref()).map(|repository| store.name_of(repository)),
        machine: machine.map(Into::into),
        folder: repository.map_or_else(|| folder.into(), |repository| repository.checkout),
    }
}

fn naming(job: &Job) -> Result<Draft> {
    Draft::new(
        name_subject(&job.name).and(&job.id),
        &NameRecord { id: job.id.clone(), project: job.project.clone(), session: job.starter.caller.session.clone() },
    )
}

/// Stores what the log lacks of a job. Its start never replaces its end.
fn store_what_is_missing(store: &Store, job: &Job, patience: Duration) -> Result<()> {
    let log = store.log()?;
    let subject = run_subject(&job.id);
    let (stored, cursor) = log.get_with_cursor::<Job>(&subject)?;
    let mut drafts = Vec::new();
    if job.end.is_some() && stored.as_ref() != Some(job) {
        drafts.push(Draft::new(subject, job)?);
    } else if stored.is_none() {
        drafts.extend([Draft::new(subject.clone(), job)?.if_last_is(cursor), live::entry(&subject)]);
    }
    let naming = naming(job)?;
    if log.last(&naming.subject)?.is_none() {
        drafts.push(naming);
    }
    if drafts.is_empty() { Ok(()) } else { store.append(&drafts, patience).map(drop) }
}

/// Whether the job ran on another machine, where its files are.
fn is_foreign(store: &Store, job: &Job) -> bool {
    store.is_foreign(job.project.machine.as_deref())
}

/// In a store of format 1, an end that could not be stored is in the file of the job's lease.
fn end_in_lease(store: &Store, id: &str) -> Option<End> {
    let file =
        store.data_folder(FOLDER, Access::Read).and_then(|folder| folder.file(&file_name(id, LOCK), Access::Read));
    let body =
        file.and_then(|file| std::io::read_to_string(file.take(1 << 20))).ok().filter(|body| !body.is_empty())?;
    record::decode(&body).or_trace("read the end of a job")
}

/// The job that `event` is the record of.
fn judge(store: &Store, event: &Event) -> Result<Found> {
    let mut job: Job = event.decode()?;
    let mut cursor = event.seq;
    let life = if job.end.is_none() { lease_of(&job.id).life(store) } else { Liveness::Absent };
    if life == Liveness::Dead {
        // Its wrapper may have recorded the end since we read. The outbox is read first, since its entries move to the log.
        let unsent = UNSENT.get(store, &job.id).or_trace("read the outbox").flatten();
        let (stored, last) = store.log()?.get_with_cursor::<Job>(&event.subject)?;
        cursor = cursor.max(last);
        job.end = stored.into_iter().chain(unsent).find_map(|job| job.end).or_else(|| end_in_lease(store, &job.id));
    }
    Ok(Found { state: job.state(life.is_alive()), job, cursor })
}

pub fn by_id(store: &Store, id: &str) -> Result<Option<Found>> {
    store.log()?.last(&run_subject(id))?.map(|event| judge(store, &event)).transpose()
}

/// Asks for another look when a job ends or its wrapper dies.
#[derive(Default)]
pub struct EndWatch {
    second_look_at: Timestamp,
}

impl EndWatch {
    pub fn arm(&mut self, job: &Job, look: &mut Look<'_>) -> Result<()> {
        let store = &look.app.store;
        look.log(&run_subject(&job.id))?;
        look.on_release(lease_of(&job.id).path(store)?, &mut self.second_look_at);
        if is_foreign(store, job) {
            look.again_at(HEARTBEAT_CHECK.after(look.now));
        }
        Ok(())
    }

    /// Returns the job's current state, and asks for another look when that changes.
    pub fn look(&mut self, id: &str, look: &mut Look<'_>) -> Result<Found> {
        look.log(&run_subject(id))?;
        let found = by_id(&look.app.store, id)?.ok_or_else(|| Error::new(format_args!("there is no job {id}")))?;
        self.arm(&found.job, look).map(|()| found)
    }
}

/// When the job last printed, or `None` if it has no log.
pub fn last_output_at(store: &Store, job: &Job) -> Result<Option<Timestamp>> {
    ensure(!is_foreign(store, job), "stall", "cannot be told from here, since the job's output is on another machine")?;
    let Some(path) = output_path(store, job)? else { return Ok(None) };
    let stamp = Stamp::if_present(&path).context(|| "cannot read the job's log");
    Ok(stamp.map_err(Error::transient)?.map(|stamp| stamp.written_at))
}

/// The most recently started or ended, and all that run, newest first: of one project, or of all. The hosts' own
/// commands follow the others.
pub fn list(store: &Store, project: Option<&Project>) -> Result<Vec<Found>> {
    list_with(store, project, |_| false)
}

/// As [`list`], with the jobs of other projects that `is_included` accepts.
pub fn list_with(store: &Store, project: Option<&Project>, is_included: impl Fn(&Job) -> bool) -> Result<Vec<Found>> {
    let is_in_project = |job: Job| {
        is_included(&job)
            || project.is_none_or(|project| match is_foreign(store, &job) {
                true => project.on_any_machine().shares_names_with(&job.project),
                false => project.shares_names_with(&job.project),
            })
    };
    // A record that cannot be read may be this project's, so it is kept for its error.
    let is_wanted = |event: &Event| event.decode().map_or(true, is_in_project);
    let log = store.log()?;
    let newest = log::recent(log, &[all_runs()], LISTED, LISTED_WITHIN, is_wanted)?;
    let older = live::besides(log, &[all_runs()], &newest)?;
    let mut listed = Vec::new();
    for (index, event) in newest.iter().chain(older.iter().filter(|event| is_wanted(event))).enumerate() {
        let found = store.skip_unreadable(judge(store, event))?;
        listed.extend(found.filter(|found| index < newest.len() || found.state == State::Running));
    }
    listed.extend(native::list(store, project)?);
    Ok(listed)
}
