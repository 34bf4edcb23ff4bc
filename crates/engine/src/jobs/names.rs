//! Resolves a job's name to a run.

use std::path::{Path, PathBuf};
use std::time::Duration;

use waitfold_core::jobs::{Project, State};
use waitfold_core::{Cursor, Error, Result};
use waitfold_store::log::{Event, Filter, NewestFirst};
use waitfold_store::store::Store;

use super::{Found, Naming, UNSENT, by_id, is_foreign, name_subject, project};

/// Behind the project's latest run, this many runs of the name are searched for one that is still live.
const RUNS_SEARCHED: usize = 64;

pub enum Named {
    /// The live run, else the latest.
    Run(Found),
    /// As `Run`, for a name that this project has only on other machines.
    Remote(Found),
    /// Only other projects have the name, such as this one.
    Elsewhere(PathBuf),
    Unknown,
}

/// The run that `event` gave its name to, unless it has been pruned.
fn named_run(store: &Store, event: &Event, naming: &Naming) -> Result<Option<Found>> {
    Ok(by_id(store, &naming.id)?.map(|found| Found { cursor: event.seq, ..found }))
}

pub fn by_name(store: &Store, name: &str, project: &Project) -> Result<Named> {
    UNSENT.flush(store, Duration::from_millis(20));
    let runs = name_subject(name);
    let mut events = NewestFirst::new(store.log()?, [Filter::Under(&runs)], 8);
    let mut latest = None;
    let mut elsewhere = None;
    let mut left_to_search = RUNS_SEARCHED;
    while left_to_search > 0
        && let Some(event) = events.next_event()?
    {
        left_to_search -= usize::from(latest.is_some());
        let naming: Naming = event.decode()?;
        if !naming.project.shares_names_with(project) {
            elsewhere.get_or_insert(naming.project.folder);
            continue;
        }
        match named_run(store, &event, &naming)? {
            Some(found) if found.state == State::Running => return Ok(Named::Run(found)),
            found => latest = latest.or(found),
        }
    }
    match (latest, elsewhere) {
        (Some(found), _) => Ok(Named::Run(found)),
        (None, None) => Ok(Named::Unknown),
        (None, Some(folder)) if project.machine.is_none() => Ok(Named::Elsewhere(folder)),
        (None, Some(_)) => Ok(match by_name(store, name, &project.on_any_machine())? {
            // A name is not shared between worktrees on the same machine.
            Named::Run(found) if !is_foreign(store, &found.job) => Named::Elsewhere(found.job.project.folder),
            Named::Run(found) => Named::Remote(found),
            other => other,
        }),
    }
}

/// The first run of this name that started after `cursor`.
pub fn first_after(store: &Store, name: &str, project: &Project, mut cursor: Cursor) -> Result<Option<Found>> {
    loop {
        let page = store.log()?.read(Filter::Under(&name_subject(name)), cursor, RUNS_SEARCHED)?;
        let Some(last) = page.last() else { return Ok(None) };
        cursor = last.seq;
        for event in &page {
            let naming: Naming = event.decode()?;
            if naming.project.shares_names_with(project)
                && let Some(found) = named_run(store, event, &naming)?
            {
                return Ok(Some(found));
            }
        }
    }
}

/// The job with this id, or the run that this name means in the project of `folder`.
pub fn find(store: &Store, handle: &str, folder: &Path) -> Result<Found> {
    if let Some(found) = by_id(store, handle)? {
        return Ok(found);
    }
    match by_name(store, handle, &project(store, folder))? {
        Named::Run(found) | Named::Remote(found) => Ok(found),
        Named::Elsewhere(folder) => {
            Err(Error::new(format_args!("{handle:?} is a job of another project, {}: use its id", folder.display())))
        }
        Named::Unknown => Err(Error::new(format_args!("there is no job {handle:?}: waitfold jobs lists them"))),
    }
}
