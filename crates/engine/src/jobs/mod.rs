//! Jobs on the log.
//!
//! - `job.run.ID`: the job, at its start and at its end.
//! - `job.name.NAME.ID`: a run of that name. Each has its own subject, so that pruning one leaves the others.
//! - `job.reported.ID`: a wait has delivered its end.
//!
//! Beside the store, `jobs/ID.log` is its output, `jobs/ID.lock` is held by its wrapper, and `jobs/ID.kill` reaches it.

pub mod control;
pub mod output;
pub mod run;
pub(crate) mod search;
pub(crate) mod unsent;

use std::io::Read;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::jobs::{Job, Project, State};
use waitfold_core::{Cursor, Error, Result};

use crate::log::{Draft, Event, Filter, Subject, recent, recent_within};
use crate::platform::Access;
use crate::store::Store;
use crate::{heartbeat, live, paths};

pub(crate) const JOB: &str = "job";
pub(crate) const FOLDER: &str = "jobs";
const LOCK: &str = "lock";
const LOG: &str = "log";
/// A log while it is being cut.
const DRAFT: &str = "log.new";
const KILL: &str = "kill";
/// How many runs of one name are searched for a live one.
const RUNS_SEARCHED: usize = 64;
pub const LISTED: usize = 50;
/// How many starts and ends are searched for a project's ended jobs.
const LISTED_WITHIN: usize = 1000;

/// The body of a `job.name` event.
#[derive(Serialize, Deserialize)]
struct Naming {
    id: String,
    project: Project,
}

/// A job as it stands now.
#[derive(Clone, Debug)]
pub struct Found {
    pub job: Job,
    pub state: State,
    /// The event that it was found by: its last, or for a name the one that gave it the name.
    pub cursor: Cursor,
}

pub(crate) fn run_subject(id: &str) -> Subject {
    Subject::new([JOB, "run", id])
}

pub(crate) fn name_subject(name: &str) -> Subject {
    Subject::new([JOB, "name", name])
}

pub(crate) fn reported_subject(id: &str) -> Subject {
    Subject::new([JOB, "reported", id])
}

fn file_name(id: &str, kind: &str) -> String {
    // The id comes from the log, which is not trusted.
    format!("{}.{kind}", id.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

pub fn log_path(store: &Store, id: &str) -> Result<PathBuf> {
    Ok(store.side_path(FOLDER)?.join(file_name(id, LOG)))
}

pub(crate) fn lock_path(store: &Store, id: &str) -> Result<PathBuf> {
    Ok(store.side_path(FOLDER)?.join(file_name(id, LOCK)))
}

pub fn project(store: &Store, folder: &Path) -> Project {
    let (repository, machine) = (paths::repository(folder), store.machine());
    Project {
        is_checkout: repository.is_some(),
        repository: machine.and(repository.as_ref()).map(|repository| store.name_of(repository)),
        machine: machine.map(Into::into),
        folder: repository.map_or_else(|| folder.into(), |repository| repository.checkout),
    }
}

/// The job's record, its name, and its entry among the live.
fn drafts(job: &Job) -> [Draft; 3] {
    let Job { id, name, project, .. } = job;
    let naming = Draft::new(name_subject(name).and(id), &Naming { id: id.clone(), project: project.clone() });
    [Draft::new(run_subject(id), job), naming, live::entry(&run_subject(id))]
}

/// Whether it ran on another machine, which has its files.
pub(crate) fn is_foreign(store: &Store, job: &Job) -> bool {
    store.is_foreign(job.project.machine.as_deref())
}

fn standing(store: &Store, event: &Event) -> Result<Option<Found>> {
    let Some(mut job) = event.decode::<Job>() else { return Ok(None) };
    let (mut cursor, mut is_held) = (event.seq, None);
    let open = |id| store.side_folder(FOLDER, Access::Read)?.file(&file_name(id, LOCK), Access::Read);
    if job.end.is_none() {
        let lock = open(&job.id).ok();
        is_held = lock.as_ref().map_or_else(|| heartbeat::life(store, &job.id).is_alive(), crate::platform::is_held);
        if is_held == Some(false) {
            // The wrapper may have recorded the end since we read, or left it in the lock because the store was busy.
            let last = store.log()?.last(&event.subject)?;
            cursor = last.as_ref().map_or(cursor, |last| last.seq);
            job.end = last
                .and_then(|last| last.decode::<Job>()?.end)
                .or_else(|| serde_json::from_reader(std::io::BufReader::new(lock?.take(1 << 20))).ok());
        }
    }
    Ok(Some(Found { state: job.state(is_held), job, cursor }))
}

pub fn by_id(store: &Store, id: &str) -> Result<Option<Found>> {
    store.log()?.last(&run_subject(id))?.map_or(Ok(None), |event| standing(store, &event))
}

/// What a name means.
pub enum Named {
    /// The live run, else the latest.
    Run(Found),
    /// As `Run`, for a name that this project has only on other machines.
    Afar(Found),
    /// Only other projects have it, such as this one.
    Elsewhere(PathBuf),
    Unknown,
}

fn is_run_in(project: &Project, event: &Event) -> bool {
    event.decode::<Naming>().is_some_and(|naming| naming.project.shares_names_with(project))
}

fn named_in(store: &Store, event: &Event) -> Result<Option<Found>> {
    let found = event.decode::<Naming>().map_or(Ok(None), |naming| by_id(store, &naming.id))?;
    Ok(found.map(|found| Found { cursor: event.seq, ..found }))
}

pub fn by_name(store: &Store, name: &str, project: &Project) -> Result<Named> {
    let (log, runs, mut latest) = (store.log()?, name_subject(name), None);
    for event in recent(log, &runs, RUNS_SEARCHED, |event| is_run_in(project, event))? {
        match named_in(store, &event)? {
            Some(found) if found.state == State::Running => return Ok(Named::Run(found)),
            other => latest = latest.or(other),
        }
    }
    if let Some(found) = latest {
        return Ok(Named::Run(found));
    }
    if project.machine.is_some() {
        return Ok(match by_name(store, name, &project.on_any_machine())? {
            // Worktrees on one machine keep their names to themselves.
            Named::Run(found) if !is_foreign(store, &found.job) => Named::Elsewhere(found.job.project.folder),
            Named::Run(found) => Named::Afar(found),
            other => other,
        });
    }
    let elsewhere =
        recent(log, &runs, 1, |event| !is_run_in(project, event))?.first().and_then(Event::decode::<Naming>);
    Ok(elsewhere.map_or(Named::Unknown, |naming| Named::Elsewhere(naming.project.folder)))
}

/// The first run of this name that started after `cursor`.
pub(crate) fn first_after(store: &Store, name: &str, project: &Project, mut cursor: Cursor) -> Result<Option<Found>> {
    loop {
        let page = store.log()?.read(Filter::Under(&name_subject(name)), cursor, RUNS_SEARCHED)?;
        let Some(last) = page.last() else { return Ok(None) };
        cursor = last.seq;
        for event in page.iter().filter(|event| is_run_in(project, event)) {
            if let Some(found) = named_in(store, event)? {
                return Ok(Some(found));
            }
        }
    }
}

/// The job with this id, or the run that this name means in the project of `folder`.
pub fn find(store: &Store, handle: &str, folder: &Path) -> Result<Found> {
    match by_id(store, handle)?
        .map_or_else(|| by_name(store, handle, &project(store, folder)), |found| Ok(Named::Run(found)))?
    {
        Named::Run(found) | Named::Afar(found) => Ok(found),
        Named::Elsewhere(folder) => {
            Err(Error::new(format_args!("{handle:?} is a job of another project, {}: use its id", folder.display())))
        }
        Named::Unknown => Err(Error::new(format_args!("there is no job {handle:?}: waitfold jobs lists them"))),
    }
}

/// The most recently started or ended, and all that run, newest first: of one project, or of all.
pub fn list(store: &Store, project: Option<&Project>) -> Result<Vec<Found>> {
    let is_wanted = |job: Job| {
        project.is_none_or(|project| match is_foreign(store, &job) {
            true => project.on_any_machine().shares_names_with(&job.project),
            false => project.shares_names_with(&job.project),
        })
    };
    let is_wanted = |event: &Event| event.decode().is_some_and(is_wanted);
    let (log, runs) = (store.log()?, [Subject::new([JOB, "run"])]);
    let newest = recent_within(log, &runs, (LISTED, LISTED_WITHIN), is_wanted)?;
    let older = live::besides(log, &runs, &newest)?;
    let mut listed = Vec::new();
    for (index, event) in newest.iter().chain(older.iter().filter(|event| is_wanted(event))).enumerate() {
        listed.extend(standing(store, event)?.filter(|found| index < newest.len() || found.state == State::Running));
    }
    Ok(listed)
}

/// A running job stays, with its name. So does all of a job that ended lately.
pub(crate) fn is_live(store: &Store, event: &Event, cutoff: Timestamp) -> Result<bool> {
    let id = event.decode::<Naming>().map(|naming| naming.id).or_else(|| event.subject.tokens().pop());
    let found = by_id(store, &id.unwrap_or_default())?;
    Ok(found.is_some_and(|found| found.state == State::Running || found.job.end.is_some_and(|end| end.at >= cutoff)))
}

/// Removes the files of a job that is being pruned.
pub(crate) fn forget(store: &Store, subject: &Subject) {
    if let [JOB, "run", id] = subject.as_str().split('.').collect::<Vec<_>>()[..]
        && let Ok(folder) = store.side_folder(FOLDER, Access::Read)
    {
        [LOG, DRAFT, LOCK, KILL].iter().for_each(|kind| _ = folder.remove(&file_name(id, kind)));
    }
}
