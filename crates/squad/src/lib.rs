//! Squads: background coders whose work becomes one patch. Each `squad.run.ID` event holds the whole run.
//!
//! - [`start`] checks a call and hands it to a [`supervisor`], a process that outlives the caller.
//! - `squad_folder` holds the config and results in the repository, where an agent can write.
//! - `work_folder` holds a run's worktrees, which only `git` and `git_ops` touch.
//! - `dependencies` finds the ignored files that a `worktree` gets, and `revision` the work that it starts from.
//! - `job_pool` runs the coders, and `collector` turns their work into patches.
//! - [`apply`] tries one of the [`patches`] in a `dry_run`, `rewrite` writes it to the checkout, and `journal` undoes
//!   that if it is cut short.

#![forbid(unsafe_code)]

pub mod apply;
mod collector;
mod dependencies;
mod dry_run;
mod git;
mod git_ops;
mod job_pool;
mod journal;
mod kb;
mod listing;
pub mod model;
pub mod patches;
mod revision;
mod rewrite;
mod source;
mod spelling;
mod squad_folder;
pub mod start;
pub mod supervisor;
mod work_folder;
mod worktree;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use waitfold_core::condition::squad::Squad;
use waitfold_core::error::ensure;
use waitfold_core::request::Request;
use waitfold_core::scope::Caller;
use waitfold_core::{Cursor, Error, ErrorKind, Result, Span, limits};
use waitfold_engine::{callers, registry};
use waitfold_store::lease;
use waitfold_store::log::{self, Draft, Event, Subject};
use waitfold_store::retention::{Keep, RetentionPolicy};
use waitfold_store::store::{BUSY_TIMEOUT, Store};
use waitfold_sys::paths;
use waitfold_wait::App;
use waitfold_wait::reactor::{self, Inbox};
use waitfold_wait::source::Features;

pub use self::journal::recover;
use crate::model::reply::Reply;
use crate::model::run::Run;

const SQUAD: &str = "squad";
pub const LISTED: usize = 50;
/// How many runs are searched for the start of an id.
const SEARCHED: usize = 1000;
const PATCH: &str = "patch.diff";
/// The merged work, for as long as `verify` has not passed.
const UNVERIFIED: &str = "unverified.diff";
const PATCH_BYTES: usize = 256 << 20;
/// Longer than the coders can take to be killed.
const CANCELLED_WITHIN: Span = Span::seconds(20);

/// A run as it stands now.
#[derive(Clone, Debug)]
pub struct Found {
    pub run: Run,
    /// The cursor of the run's last event.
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

fn stored(event: &Event) -> Result<Found> {
    let run: Run = event.decode()?;
    if subject(&run.id) != event.subject {
        return Err(Error::new(format_args!("event {} is about another run", event.seq)).of_kind(ErrorKind::Damaged));
    }
    Ok(Found { run, cursor: event.seq })
}

/// The run as its last event has it.
fn last_stored(store: &Store, id: &str) -> Result<Option<Found>> {
    store.log()?.last(&subject(id))?.as_ref().map(stored).transpose()
}

/// Marks the run as lost if its supervisor's lease is free. This is derived on each read, and never stored.
fn judge(store: &Store, found: Found) -> Result<Found> {
    if found.run.state.is_final() || lease::is_held(store, &found.run.lease) {
        return Ok(found);
    }
    // The supervisor may have recorded the end since we read.
    let Found { run, cursor } = last_stored(store, &found.run.id)?.unwrap_or(found);
    Ok(Found { run: run.abandoned(), cursor })
}

pub fn find(store: &Store, id: &str) -> Result<Found> {
    model::check_id(id)?;
    let found = last_stored(store, id)?.map(|found| judge(store, found)).transpose()?;
    found.ok_or_else(|| Error::at("run_id", format_args!("there is no run {id}: waitfold squad list shows them")))
}

/// The id of the run that `handle` names: a whole id, the start of one, or by default the run that began last. Unless
/// the id is whole, only the runs of `checkout` count, if there is one.
///
/// A call that acts on the run, or waits for it, uses [`resolve_own`].
pub fn resolve(app: &App, handle: Option<&str>, checkout: Option<&Path>) -> Result<String> {
    let prefix = handle.map(model::handle::prefix).transpose()?;
    if let Some(id) = prefix.as_deref().filter(|prefix| model::check_id(prefix).is_ok()) {
        return Ok(id.into());
    }
    ensure(prefix.is_some() || checkout.is_some(), "run_id", "is needed outside a checkout")?;
    let runs: Vec<_> = newest(&app.store, checkout, SEARCHED)?.into_iter().map(|found| found.run).collect();
    model::handle::choose(runs, prefix.as_deref(), checkout)
}

/// As [`resolve`], but there is no default if someone else began the latest run. The caller may not know of that run.
pub fn resolve_own(app: &App, handle: Option<&str>, checkout: Option<&Path>, caller: &Caller) -> Result<String> {
    let id = resolve(app, handle, checkout)?;
    if handle.is_none() {
        model::handle::check_starter(&find(&app.store, &id)?.run, &starter(caller))?;
    }
    Ok(id)
}

/// The caller's session, or else its shell.
fn starter(caller: &Caller) -> String {
    let id = callers::identify(caller);
    id.session.or(id.process).unwrap_or_default()
}

/// A run's status. If the run is lost, this also saves its coders' work, since no supervisor is left to do so.
pub fn status(app: &App, id: &str, after: Cursor) -> Result<Reply> {
    recover(app, &find(&app.store, id)?.run.checkout)?;
    let mut found = find(&app.store, id)?;
    found.run.recover_patches(|| collector::recover_patches(&app.env, id));
    Ok(found.reply(after))
}

/// Gives `show` the run's reply whenever it may have changed, until the run ends or `inbox` is stopped.
pub fn follow(app: &Arc<App>, id: &str, inbox: Arc<Inbox>, mut show: impl FnMut(Reply)) -> Result<()> {
    let followed = reactor::run(app, inbox, |look| {
        look.log(&subject(id))?;
        let found = find(&app.store, id)?;
        if found.run.state.is_final() {
            return Ok(Some(()));
        }
        show(found.reply(0));
        Ok(None)
    });
    followed.map(drop)
}

/// The runs that changed last, newest first: of one checkout, or of all.
pub fn list(store: &Store, checkout: Option<&Path>) -> Result<Vec<Found>> {
    newest(store, checkout, LISTED)
}

fn newest(store: &Store, checkout: Option<&Path>, count: usize) -> Result<Vec<Found>> {
    let is_wanted = |found: Found| checkout.is_none_or(|checkout| found.run.checkout == checkout);
    let runs = Subject::new([SQUAD, "run"]);
    let events = log::recent(store.log()?, &[runs], count, usize::MAX, |event| stored(event).map_or(true, is_wanted))?;
    let mut listed = Vec::new();
    for event in events {
        listed.extend(store.skip_unreadable(stored(&event).and_then(|found| judge(store, found)))?);
    }
    Ok(listed)
}

/// Stores the run that `change` returns. `None` leaves it unchanged.
fn update(store: &Store, id: &str, change: impl Fn(&Run) -> Option<Run>) -> Result<Found> {
    let (found, cursor) = store.update(BUSY_TIMEOUT, || -> Result<_> {
        let found = find(store, id)?;
        let Some(run) = change(&found.run) else { return Ok((found, Vec::new())) };
        let draft = Draft::new(subject(id), &run)?.if_last_is(found.cursor);
        Ok((Found { run, ..found }, vec![draft]))
    })?;
    Ok(Found { cursor: cursor.unwrap_or(found.cursor), ..found })
}

fn note_applied(store: &Store, id: &str) -> Result<Found> {
    update(store, id, |run| (!run.is_applied).then(|| Run { is_applied: true, ..run.clone() }))
}

/// Asks the supervisor to stop. The run is `cancelled` once none of its processes is left.
pub fn cancel(store: &Store, id: &str, reason: Option<&str>) -> Result<()> {
    update(store, id, |run| run.asked_to_cancel(reason)).map(drop)
}

/// A request that waits for the run's end, with a short timeout after a cancel.
pub fn end_of(id: &str, is_cancelled: bool) -> Request {
    let timeout = if is_cancelled { CANCELLED_WITHIN } else { Span::seconds(limits::WAIT_DAYS * 86_400 - 1) };
    Request::waiting_for(Squad { run_id: id.into(), event: None }, timeout)
}

/// Every feature of waitfold: those of the engine, and squads.
pub const FEATURES: Features = Features { start: source::start, ..registry::FEATURES };

pub fn retention_policies() -> Vec<&'static dyn RetentionPolicy> {
    registry::RETENTION_POLICIES.into_iter().chain([&Squads as &dyn RetentionPolicy]).collect()
}

struct Squads;

impl RetentionPolicy for Squads {
    fn prefixes(&self) -> &'static [&'static str] {
        &[SQUAD]
    }

    fn check(&self, event: &Event) -> Result<()> {
        stored(event).map(drop)
    }

    /// An active run is kept, however old its last event is.
    fn keep(&self, store: &Store, event: &Event, _: Timestamp) -> Result<Keep> {
        let Some(Found { run, .. }) = last_stored(store, &event.subject.last_token())? else { return Ok(Keep::No) };
        Ok(Keep::while_live(!run.state.is_final() && lease::is_held(store, &run.lease)))
    }
}

/// The folder that a call names, and the top of its checkout, with their links resolved.
fn locate(app: &App, cwd: &Path) -> Result<(PathBuf, PathBuf)> {
    let folder = paths::real(&app.scope(Default::default()).absolute("cwd", cwd)?);
    ensure(folder.is_dir(), "cwd", format_args!("{} is not a folder", folder.display()))?;
    ensure(folder.to_str().is_some(), "cwd", "lies in a folder whose name is not UTF-8")?;
    let outside = || Error::at("cwd", format_args!("{} is not in a git repository", folder.display()));
    let checkout = paths::repository(&folder).ok_or_else(outside)?.checkout;
    Ok((folder, checkout))
}

/// The top of the checkout that a call names, which is what the gate judges.
pub fn checkout_of(app: &App, cwd: &Path) -> Result<PathBuf> {
    locate(app, cwd).map(|(_, checkout)| checkout)
}

fn digest(patch: &[u8]) -> String {
    ring::digest::digest(&ring::digest::SHA256, patch).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
