//! Squads on the log. `squad.run.ID` is the whole run, and each change to it is one conditional append.
//!
//! - [`start`] checks a call and hands it to a [`supervisor`], a process that outlives the caller.
//! - `shelf` is the squad folder in the repository, which an agent can write.
//! - `workshop` is a run's folder of worktrees, and `git` the only way in which we touch them.
//! - [`apply`] judges a patch, `rewrite` writes it to the checkout, and `journal` undoes that if it is cut short.

pub mod apply;
mod crew;
mod git;
mod harvest;
mod journal;
mod kb;
mod rewrite;
mod shelf;
pub mod start;
pub mod supervisor;
mod survey;
mod trees;
mod workshop;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::json;
use waitfold_core::error::ensure;
use waitfold_core::request::Request;
use waitfold_core::squad::reply::Reply;
use waitfold_core::squad::run::Run;
use waitfold_core::{Cursor, Error, Result, Span, limits, squad};

pub use self::journal::recover;
use crate::log::{self, Draft, Event, Subject};
use crate::store::{PATIENCE, Store};
use crate::{Engine, lease, paths};

pub(crate) const SQUAD: &str = "squad";
pub const LISTED: usize = 50;
const PATCH: &str = "patch.diff";
const PATCH_BYTES: usize = 256 << 20;
/// Longer than the coders can take to be killed.
const CANCELLED_WITHIN: Span = Span::seconds(20);

/// A run as it stands now.
#[derive(Clone, Debug)]
pub struct Found {
    pub run: Run,
    /// Its last event.
    pub cursor: Cursor,
}

impl Found {
    pub fn reply(&self, after: Cursor) -> Reply {
        Reply::new(&self.run, self.cursor, after, Timestamp::now())
    }
}

pub(crate) fn subject(id: &str) -> Subject {
    Subject::new([SQUAD, "run", id])
}

fn stored(event: &Event) -> Option<Found> {
    let run = event.decode::<Run>().filter(|run| subject(&run.id) == event.subject)?;
    Some(Found { run, cursor: event.seq })
}

/// Reading writes nothing: that a run is lost follows from its lease each time.
fn standing(store: &Store, event: &Event) -> Result<Option<Found>> {
    match stored(event) {
        Some(Found { run, .. }) if !run.state.is_final() && !lease::is_held(store, &run.lease) => {
            // The supervisor may have recorded the end since we read.
            let last = store.log()?.last(&event.subject)?.as_ref().and_then(stored);
            Ok(last.map(|Found { run, cursor }| Found { run: run.abandoned(), cursor }))
        }
        found => Ok(found),
    }
}

pub fn find(store: &Store, id: &str) -> Result<Found> {
    squad::check_id(id)?;
    let found = store.log()?.last(&subject(id))?.map_or(Ok(None), |event| standing(store, &event))?;
    found.ok_or_else(|| Error::at("run_id", format_args!("there is no run {id}: waitfold squad list shows them")))
}

/// A run as its caller is told of it. Nobody else is left to save a lost one's work.
pub fn status(engine: &Engine, id: &str, after: Cursor) -> Result<Reply> {
    recover(engine, &find(&engine.store, id)?.run.checkout)?;
    let mut found = find(&engine.store, id)?;
    found.run.salvage(|| harvest::salvage(&engine.env, id));
    Ok(found.reply(after))
}

/// The runs that changed last, newest first: of one checkout, or of all.
pub fn list(store: &Store, checkout: Option<&Path>) -> Result<Vec<Found>> {
    let is_wanted = |found: Found| checkout.is_none_or(|checkout| found.run.checkout == checkout);
    let runs = Subject::new([SQUAD, "run"]);
    let events = log::recent(store.log()?, &runs, LISTED, |event| stored(event).is_some_and(is_wanted))?;
    events.iter().filter_map(|event| standing(store, event).transpose()).collect()
}

/// Stores what `change` makes of the run, if it makes anything of it.
fn update(store: &Store, id: &str, change: impl Fn(&Run) -> Option<Run>) -> Result<Found> {
    loop {
        let found = find(store, id)?;
        let Some(run) = change(&found.run) else { return Ok(found) };
        if let Some(cursor) = store.append(&[Draft::new(subject(id), &run).if_last_is(found.cursor)], PATIENCE)? {
            return Ok(Found { run, cursor });
        }
    }
}

/// Asks the supervisor to stop. The run is `cancelled` once none of its processes is left.
pub fn cancel(store: &Store, id: &str, reason: Option<&str>) -> Result<()> {
    update(store, id, |run| run.asked_to_cancel(reason)).map(drop)
}

/// The wait for a run's end. After a cancel, that is near.
pub fn end_of(id: &str, is_cancelled: bool) -> Request {
    let timeout = if is_cancelled { CANCELLED_WITHIN } else { Span::seconds(limits::WAIT_DAYS * 86_400 - 1) };
    Request { targets: vec![json!({"kind": "squad", "run_id": id})], timeout: Some(timeout), ..Request::default() }
}

/// A run that goes on stays, however long it has been quiet.
pub(crate) fn is_live(store: &Store, event: &Event) -> Result<bool> {
    let Some(Found { run, .. }) = store.log()?.last(&event.subject)?.as_ref().and_then(stored) else {
        return Ok(false);
    };
    Ok(!run.state.is_final() && lease::is_held(store, &run.lease))
}

/// The folder that a call names, and the top of its checkout, with their links resolved.
fn locate(engine: &Engine, cwd: &Path) -> Result<(PathBuf, PathBuf)> {
    let folder = paths::real(&engine.scope(Default::default()).absolute("cwd", cwd)?);
    ensure(folder.is_dir(), "cwd", format_args!("{} is not a folder", folder.display()))?;
    ensure(folder.to_str().is_some(), "cwd", "lies in a folder whose name is not UTF-8")?;
    let outside = || Error::at("cwd", format_args!("{} is not in a git repository", folder.display()));
    let checkout = paths::repository(&folder).ok_or_else(outside)?.checkout;
    Ok((folder, checkout))
}

/// The top of the checkout that a call names, which is what the gate judges.
pub fn checkout_of(engine: &Engine, cwd: &Path) -> Result<PathBuf> {
    locate(engine, cwd).map(|(_, checkout)| checkout)
}

fn digest(patch: &[u8]) -> String {
    ring::digest::digest(&ring::digest::SHA256, patch).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
