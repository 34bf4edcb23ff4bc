//! Puts a run's patch into the checkout: all of it, or none.
//!
//! An agent can write both the patch and the log. So the checkout comes from the call, and the patch is judged by what
//! it does to a copy of the files that it names. Those files, and not the run's record, tell whether it is applied.

use std::path::Path;

use waitfold_core::error::ensure;
use waitfold_core::{Error, Result};
use waitfold_hosts as hosts;
use waitfold_sys::paths;
use waitfold_wait::App;

use super::collector::PatchCollector;
use super::dry_run::DryRun;
use super::git::{Git, UserRepo};
use super::journal::{self, Journal};
use super::squad_folder::SquadFolder;
use super::{Found, patches, work_folder};
use crate::model::options::ApplyOptions;
use crate::model::reply::{Fit, Reply};
use crate::model::run::{Run, State};
use crate::model::scope;

/// The paths that no patch may change: each host's config, and its link target in this checkout.
pub(super) fn protected(checkout: &Path) -> Vec<String> {
    let target = |name: &str| Some(paths::real(&checkout.join(name)).strip_prefix(checkout).ok()?.to_str()?.to_owned());
    hosts::config_names().filter_map(target).chain(hosts::config_names().map(Into::into)).collect()
}

fn check_state(run: &Run, options: &ApplyOptions) -> Result<()> {
    let fault = match run.state {
        State::Done => return Ok(()),
        _ if !run.has_unverified_patch() => "has no merged patch to apply",
        _ => "its patch has not passed verify: to apply it anyway, give --unverified or options.unverified",
    };
    let is_allowed = options.unverified && run.has_unverified_patch();
    ensure(is_allowed, &run.id, format_args!("the run is {}, and {fault}", run.state.name()))
}

/// Applies a run's patch to `checkout`, which is from [`super::checkout_of`] and has passed the gate. A patch that does
/// not fit is a reply, not an error.
///
/// `before_writing` is called just before the first change to the checkout.
pub fn apply(
    app: &App,
    id: &str,
    checkout: &Path,
    options: &ApplyOptions,
    before_writing: impl FnOnce() -> Result<()>,
) -> Result<Reply> {
    journal::recover(app, checkout)?;
    let store = &app.store;
    let squad_folder = SquadFolder::of(checkout);
    let Found { run, .. } = super::find(store, id)?;
    check_state(&run, options)?;
    patches::check_checkout(&run, checkout)?;
    let _lock = squad_folder.lock()?;
    let place = work_folder::place(&app.env, checkout)?;
    let journal = Journal::of(app, &place, checkout);
    // Another apply may have been killed while this one waited for the lock.
    journal.settle()?;
    let found = super::find(store, id)?;
    let patch = patches::merged(&run, &squad_folder)?;

    let user_repo = UserRepo::find(&app.env, checkout)?;
    let attempt = journal.new_attempt()?;
    let change_checkout = || {
        let repository = work_folder::repository(&place, id);
        // Keep this repository out of the temporary folder, where an agent could give it a config.
        let git = Git::create(user_repo, attempt.repository.clone(), &[&repository])?;
        let snapshot = PatchCollector::load(&repository).ok().map(|collector| collector.base);
        let dry_run = DryRun::of(&git, snapshot.as_deref(), &patch.bytes)?;
        let conflicts = dry_run.conflicts.clone();
        if dry_run.changes.is_empty() && conflicts.is_empty() {
            return Ok(Fit::Present);
        }
        if !conflicts.is_empty() && !options.markers {
            return Ok(Fit::Conflicts(conflicts));
        }
        dry_run.check(&protected(checkout))?;
        if dry_run.changes.is_empty() {
            return Ok(Fit::Unmarkable(conflicts));
        }
        if !options.dry_run {
            let steps = dry_run.prepare(&attempt)?;
            before_writing()?;
            journal.perform(id, &attempt, steps)?;
        }
        Ok(Fit::Changes { described: scope::describe(&dry_run.changes), conflicts })
    };
    let fit = change_checkout().unwrap_or_else(|why: Error| Fit::Refused(why.to_string()));
    let settled = journal.settle();
    let has_patch = !options.dry_run && matches!(fit, Fit::Changes { .. } | Fit::Present);
    if !has_patch {
        return match (settled, fit) {
            (Ok(()), fit) => Ok(found.reply(0).of_apply(fit, options)),
            (Err(error), Fit::Refused(why)) => Err(Error::new(format_args!("{why}; {error}"))),
            (Err(error), _) => Err(error),
        };
    }
    // The checkout has the patch, whether or not the store can be told.
    Ok(match settled.and_then(|()| super::note_applied(store, id)) {
        Ok(found) => found.reply(0).of_apply(fit, options),
        Err(error) => {
            let reply = found.reply(0).of_apply(fit, options);
            reply.noting(format!("The run's record does not show this yet: {error}"))
        }
    })
}
