//! Puts a run's patch into the checkout: all of it, or none.
//!
//! An agent can write both the patch and the log. So the checkout comes from the call, and the patch is judged by what
//! it does to a copy of the files that it names.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use waitfold_core::error::{Context, ensure};
use waitfold_core::{Error, Result, text};
use waitfold_hosts as hosts;
use waitfold_sys::{paths, platform};
use waitfold_wait::App;

use super::git::{self, Git, UserRepo, entries};
use super::git_ops::RenameMatch;
use super::journal::{self, Attempt, Journal};
use super::listing::FileListing;
use super::squad_folder::{SquadFolder, in_run};
use super::{Found, PATCH, PATCH_BYTES, work_folder};
use crate::model::reply::{self, Action, Reply};
use crate::model::run::{Run, State};
use crate::model::scope::{self, Change};
use crate::model::some_of;
use crate::model::steps::Step;

/// The paths that no patch may change: each host's config, and its link target in this checkout.
pub(super) fn protected(checkout: &Path) -> Vec<String> {
    let target = |name: &str| Some(paths::real(&checkout.join(name)).strip_prefix(checkout).ok()?.to_str()?.to_owned());
    hosts::config_names().filter_map(target).chain(hosts::config_names().map(Into::into)).collect()
}

/// Applies a run's patch to `checkout`, which is from [`super::checkout_of`] and has passed the gate. A patch that does
/// not fit is a reply, not an error.
///
/// `before_writing` is called just before the first change to the checkout.
pub fn apply(
    app: &App,
    id: &str,
    checkout: &Path,
    is_dry: bool,
    before_writing: impl FnOnce() -> Result<()>,
) -> Result<Reply> {
    journal::recover(app, checkout)?;
    let store = &app.store;
    let squad_folder = SquadFolder::of(checkout);
    let Found { run, .. } = super::find(store, id)?;
    let state = run.state.name();
    ensure(
        run.state == State::Done,
        "run_id",
        format_args!("the run is {state}, and only one that is done has a patch"),
    )?;
    ensure(run.checkout == checkout, "options.cwd", format_args!("must be in {}", run.checkout.display()))?;
    let _lock = squad_folder.lock()?;
    let place = work_folder::place(&app.env, checkout)?;
    let journal = Journal::of(app, &place, checkout);
    // Another apply may have been killed while this one waited for the lock.
    journal.settle()?;
    let found = super::find(store, id)?;
    let answer = |found: &Found, fits: bool, line: String| Reply {
        applied: Some(fits && !is_dry),
        would_apply: is_dry.then_some(fits),
        summary: reply::summary(&[line]),
        ..found.reply(0)
    };
    if found.run.is_applied {
        return Ok(answer(&found, false, "The patch has been applied before. Nothing was changed.".into()));
    }
    let name = in_run(id, PATCH);
    let patch = squad_folder.read(&name, PATCH_BYTES)?.filter(|patch| Some(super::digest(patch)) == run.digest);
    let altered = || Error::new(format_args!("{} has been altered or removed", squad_folder.path(&name).display()));
    let patch = patch.ok_or_else(altered)?;

    let user_repo = UserRepo::find(&app.env, checkout)?;
    let attempt = journal.new_attempt()?;
    let change_checkout = || {
        // Keep this repository out of the temporary folder, where an agent could give it a config.
        let git = Git::create(user_repo, attempt.repository.clone(), &[&work_folder::repository(&place, id)])?;
        let dry_run = DryRun::of(&git, &patch)?;
        if !is_dry {
            let steps = dry_run.prepare(&attempt)?;
            before_writing()?;
            journal.perform(id, &attempt, steps)?;
        }
        Ok::<_, Error>(scope::describe(&dry_run.changes))
    };
    let outcome = change_checkout();
    let settled = journal.settle();
    Ok(match (outcome, settled) {
        (Ok(changes), Ok(())) if is_dry => {
            answer(&found, true, format!("With dry_run false, this would change {changes}"))
        }
        (Ok(_), Err(error)) if is_dry => return Err(error),
        (Ok(changes), settled) => {
            let mut lines = vec![format!("Changed {changes}")];
            // The checkout has changed, whether or not the store can be told.
            let found = settled.and_then(|()| super::find(store, id)).unwrap_or_else(|error| {
                lines.push(format!("The next squad command will finish the record of this: {error}"));
                Found { run: Run { is_applied: true, ..run }, ..found }
            });
            Reply { applied: Some(true), summary: reply::summary(&lines), ..found.reply(0) }
        }
        (Err(why), Ok(())) => {
            Reply { next_action: Action::Inspect, ..answer(&found, false, format!("Not applied: {why}")) }
        }
        (Err(why), Err(error)) => return Err(Error::new(format_args!("{why}; {error}"))),
    })
}

/// Whether anything at or below `path` would still be there once the `touched` files have gone.
fn remains(path: &Path, touched: &HashSet<PathBuf>) -> bool {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => {
            fs::read_dir(path).into_iter().flatten().flatten().any(|entry| remains(&entry.path(), touched))
        }
        found => found.is_ok() && !touched.contains(path),
    }
}

/// Refuses what would otherwise fail only when a part of the patch has been written.
fn check_place(path: &Path, touched: &HashSet<PathBuf>) -> Result<()> {
    let folder = paths::resolve(path.parent().unwrap_or(path)).folder;
    ensure(platform::is_writable(&folder), "", format_args!("{} cannot be written", folder.display()))?;
    let is_file = |above: &&Path| above.symlink_metadata().is_ok_and(|found| !found.is_dir());
    let place = path.ancestors().filter(is_file).last().unwrap_or(path);
    ensure(!remains(place, touched), "", format_args!("{} is in the way", place.display()))
}

/// The patch, merged with what the user has done since the snapshot.
struct DryRun<'a> {
    git: &'a Git,
    index: PathBuf,
    /// The git tree of the files that the patch touches, as they are now.
    before: String,
    /// The same files with the patch.
    after: String,
    changes: Vec<Change>,
    paths: Vec<PathBuf>,
    renames: HashMap<PathBuf, PathBuf>,
}

impl<'a> DryRun<'a> {
    fn of(git: &'a Git, patch: &[u8]) -> Result<Self> {
        let checkout = &git.user_repo.checkout;
        let index = git.index("apply");
        // `--numstat` lists only one name of a rename, so the reversed patch supplies the other.
        let mut listed = git.call("apply --numstat -z").input(patch).bytes()?;
        listed.extend(git.call("apply --numstat -z --reverse").input(patch).bytes()?);
        let named = entries(&listed).filter_map(|entry| entry.splitn(3, |byte| *byte == b'\t').nth(2));
        let before = git.record(checkout, named.map(platform::path_from), &index)?;

        let merged = git.call("apply --cached --3way").on(checkout, &index).input(patch).attempt()?;
        if !merged.status.success() {
            let unmerged = git.call("ls-files --unmerged -z").on(checkout, &index).bytes()?;
            let path = |entry| Some(text::decode(entry).split_once('\t')?.1.to_owned());
            let paths = Vec::from_iter(entries(&unmerged).filter_map(path).collect::<BTreeSet<_>>());
            ensure(paths.is_empty(), "", format_args!("it conflicts with the checkout in: {}", some_of(&paths)))?;
            return Err(git::failure("apply", &merged));
        }
        let after = git.call("write-tree").on(checkout, &index).line()?;
        let (changes, paths) = git.changes(&before, &after)?;
        scope::check_safety(&changes, &protected(checkout)).context(|| "the patch is unsafe")?;
        FileListing::of(&git.user_repo)?.excluded.check(&paths).map_err(|why| Error::new(format_args!("it {why}")))?;
        let touched = paths.iter().map(|path| checkout.join(path)).collect();
        paths.iter().try_for_each(|path| check_place(&checkout.join(path), &touched))?;
        let patch = git.patch(&before, &after)?;
        git.call("apply --check --allow-empty").on(checkout, &index).input(&patch).bytes()?;
        let renames = git.renames(&before, &after, RenameMatch::Similar)?;
        Ok(Self { git, index, before, after, changes, paths, renames })
    }

    /// Writes the old and new files to the attempt's folders, and plans the steps between them.
    fn prepare(&self, attempt: &Attempt) -> Result<Vec<Step>> {
        for (tree, folder) in [(&self.before, &attempt.old), (&self.after, &attempt.new)] {
            self.git.call("read-tree").arg(tree).on(folder, &self.index).bytes()?;
            self.git.call("checkout-index --all").on(folder, &self.index).bytes()?;
        }
        attempt.rewrite(&self.git.user_repo.checkout).plan(&self.paths, &self.renames)
    }
}
