//! Puts a run's patch into the checkout: all of it, or none.
//!
//! An agent can write both the patch and the log. So the checkout comes from the call, and the patch is judged by what
//! it does to a copy of the files that it names.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use waitfold_core::error::{Context, ensure};
use waitfold_core::squad::reply::{self, Action, Reply};
use waitfold_core::squad::run::{Run, State};
use waitfold_core::squad::scope::{self, Change};
use waitfold_core::squad::some_of;
use waitfold_core::{Error, Result, text};

use super::git::{self, Git, Origin, entries};
use super::shelf::{Shelf, in_run};
use super::survey::Survey;
use super::trees::{self, Likeness};
use super::{Found, PATCH, PATCH_BYTES, workshop};
use crate::{Engine, hosts, paths, platform};

/// The hosts' config, by its names and by where those lead in this checkout.
pub(super) fn protected(checkout: &Path) -> Vec<String> {
    let target =
        |name: &&str| Some(paths::real(&checkout.join(name)).strip_prefix(checkout).ok()?.to_str()?.to_owned());
    hosts::CONFIG_NAMES.iter().filter_map(target).chain(hosts::CONFIG_NAMES.iter().map(|name| (*name).into())).collect()
}

/// `checkout` is from [`super::checkout_of`], and has passed the gate. A patch that does not fit is an answer, and no error.
pub fn apply(engine: &Engine, id: &str, checkout: &Path, is_dry: bool) -> Result<Reply> {
    let (store, shelf) = (&engine.store, Shelf::of(checkout));
    let Found { run, .. } = super::find(store, id)?;
    let state = run.state.name();
    ensure(
        run.state == State::Done,
        "run_id",
        format_args!("the run is {state}, and only one that is done has a patch"),
    )?;
    ensure(run.checkout == checkout, "options.cwd", format_args!("must be in {}", run.checkout.display()))?;
    let _lock = shelf.lock()?;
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
    let (name, place) = (in_run(id, PATCH), workshop::place(&engine.env, checkout)?);
    let patch = shelf.read(&name, PATCH_BYTES)?.filter(|patch| Some(super::digest(patch)) == run.digest);
    let altered = || Error::new(format_args!("{} has been altered or removed", shelf.path(&name).display()));
    let patch = patch.ok_or_else(altered)?;

    // Not in the temporary folder, where an agent could give the repository a config.
    let scratch = platform::create_private_folders(&place).and_then(|()| tempfile::tempdir_in(&place));
    let mut scratch = scratch.context(|| format!("cannot write to {}", place.display()))?;
    let origin = Origin::find(&engine.env, checkout)?;
    let git = Git::create(origin, scratch.path().into(), &[&workshop::repository(&place, id)])?;
    let attempt = Rehearsal::of(&git, &patch).and_then(|rehearsal| {
        if !is_dry {
            rehearsal.perform(&mut scratch)?;
        }
        Ok(scope::describe(&rehearsal.changes))
    });
    Ok(match attempt {
        Ok(changes) if is_dry => answer(&found, true, format!("With dry_run false, this would change {changes}")),
        Ok(changes) => {
            let noted = super::update(store, id, |run| Some(Run { is_applied: true, ..run.clone() }));
            // The checkout has changed, whether or not the store can be told.
            let found = noted.unwrap_or(Found { run: Run { is_applied: true, ..run }, ..found });
            answer(&found, true, format!("Changed {changes}"))
        }
        Err(why) => Reply { next_action: Action::Inspect, ..answer(&found, false, format!("Not applied: {why}")) },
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

/// Refuses what git would find out only when it has written a part of the patch.
fn check_place(path: &Path, touched: &HashSet<PathBuf>) -> Result<()> {
    let folder = paths::resolve(path.parent().unwrap_or(path)).folder;
    ensure(platform::is_writable(&folder), "", format_args!("{} cannot be written", folder.display()))?;
    let is_file = |above: &&Path| above.symlink_metadata().is_ok_and(|found| !found.is_dir());
    let place = path.ancestors().filter(is_file).last().unwrap_or(path);
    ensure(!remains(place, touched), "", format_args!("{} is in the way", place.display()))
}

/// git makes each file anew, and each folder that it has emptied, which would open a private one to everybody.
fn restore_access(path: &Path, earlier: &Metadata) -> io::Result<()> {
    let now = path.symlink_metadata()?;
    if now.file_type() != earlier.file_type() || now.permissions() == earlier.permissions() {
        return Ok(());
    }
    let file = if now.is_dir() { File::open(path) } else { platform::open_regular(path) }?;
    if platform::path_of(&file)? == path { platform::restore_access(&file, earlier) } else { Ok(()) }
}

/// The patch, merged with what the user has done since the snapshot.
struct Rehearsal<'a> {
    git: &'a Git,
    index: PathBuf,
    /// The tree of the files that it touches, as they are now.
    before: String,
    changes: Vec<Change>,
    paths: Vec<PathBuf>,
    renames: HashMap<PathBuf, PathBuf>,
    patch: Vec<u8>,
}

impl<'a> Rehearsal<'a> {
    fn of(git: &'a Git, patch: &[u8]) -> Result<Self> {
        let (checkout, index) = (&git.origin.checkout, git.index("apply"));
        // Of a rename, each direction lists one name.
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
            return Err(git::complaint("apply", &merged));
        }
        let after = git.call("write-tree").on(checkout, &index).line()?;
        let (changes, paths) = git.changes(&before, &after)?;
        scope::check_safety(&changes, &protected(checkout)).context(|| "the patch is unsafe")?;
        Survey::of(&git.origin)?.unseen.check(&paths).map_err(|why| Error::new(format_args!("it {why}")))?;
        let touched = paths.iter().map(|path| checkout.join(path)).collect();
        paths.iter().try_for_each(|path| check_place(&checkout.join(path), &touched))?;
        let patch = git.patch(&before, &after)?;
        git.call("apply --check --allow-empty").on(checkout, &index).input(&patch).bytes()?;
        let renames = git.renames(&before, &after, Likeness::Similar)?;
        Ok(Self { git, index, before, changes, paths, renames, patch })
    }

    /// If even the undoing fails, the user's files are in `scratch` alone, so that stays.
    fn perform(&self, scratch: &mut tempfile::TempDir) -> Result<()> {
        let checkout = &self.git.origin.checkout;
        let with_folders: BTreeSet<_> = self.paths.iter().flat_map(|path| path.ancestors()).collect();
        let as_it_is = |path: &Path| {
            let source = self.renames.get(path).map_or(path, PathBuf::as_path);
            Some((checkout.join(path), checkout.join(source).symlink_metadata().ok()?))
        };
        let earlier: Vec<_> = with_folders.into_iter().filter_map(as_it_is).collect();
        let apply = self.git.call("apply --allow-empty").on(checkout, &self.index).input(&self.patch);
        let applied = apply.shielded().bytes();
        let undone = if applied.is_err() { self.undo() } else { Ok(()) };
        earlier.iter().for_each(|(path, earlier)| _ = restore_access(path, earlier));
        scratch.disable_cleanup(undone.is_err());
        let (tree, repository) = (&self.before, self.git.folder.display());
        undone
            .context(|| format!("the checkout is partly changed, and its files are in tree {tree} of {repository}"))?;
        applied.map(drop)
    }

    /// git checks all before it writes, but a write can still fail.
    fn undo(&self) -> Result<()> {
        let (checkout, mut is_present) = (&self.git.origin.checkout, trees::presence(&self.git.origin.checkout));
        for (_, path) in self.changes.iter().zip(&self.paths).filter(|(change, _)| change.status == 'A') {
            if is_present(path) {
                fs::remove_file(checkout.join(path)).context(|| format!("cannot remove {}", path.display()))?;
                let _ = path.ancestors().skip(1).try_for_each(|folder| fs::remove_dir(checkout.join(folder)));
            }
        }
        self.git.call("read-tree").arg(&self.before).on(checkout, &self.index).bytes()?;
        self.git.call("update-index -q --refresh").on(checkout, &self.index).attempt()?;
        self.git.call("checkout-index --force --all").on(checkout, &self.index).bytes().map(drop)
    }
}
