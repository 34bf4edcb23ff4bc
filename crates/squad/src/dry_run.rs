//! What a patch would do to the checkout, worked out on a copy of the files that it names.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use waitfold_core::error::{Context, ensure};
use waitfold_core::{Error, Result, text};
use waitfold_sys::{paths, platform};

use super::git::{self, Git, entries};
use super::git_ops::RenameMatch;
use super::journal::Attempt;
use super::listing::FileListing;
use super::spelling::Speller;
use crate::model::scope::{self, Change};
use crate::model::some_of;
use crate::model::steps::Step;

/// Whether anything at or below `path` would still be there once the `replaced` files have gone.
fn remains(path: &Path, replaced: &HashSet<PathBuf>) -> bool {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => {
            fs::read_dir(path).into_iter().flatten().flatten().any(|entry| remains(&entry.path(), replaced))
        }
        found => found.is_ok() && !replaced.contains(path),
    }
}

/// Refuses what would otherwise fail only when a part of the patch has been written.
fn check_place(path: &Path, replaced: &HashSet<PathBuf>) -> Result<()> {
    let folder = paths::resolve(path.parent().unwrap_or(path)).folder;
    ensure(platform::is_writable(&folder), "", format_args!("{} cannot be written", folder.display()))?;
    let is_file = |above: &&Path| above.symlink_metadata().is_ok_and(|found| !found.is_dir());
    let place = path.ancestors().filter(is_file).last().unwrap_or(path);
    ensure(!remains(place, replaced), "", format_args!("{} is in the way", place.display()))
}

/// The paths on both sides of a patch.
fn named_paths(git: &Git, patch: &[u8]) -> Result<HashSet<PathBuf>> {
    // `--numstat` lists only one name of a rename, so the reversed patch supplies the other.
    let mut listed = git.call("apply --numstat -z").input(patch).bytes()?;
    listed.extend(git.call("apply --numstat -z --reverse").input(patch).bytes()?);
    let named = entries(&listed).filter_map(|entry| entry.splitn(3, |byte| *byte == b'\t').nth(2));
    Ok(named.map(|name| platform::path_from(name).into()).collect())
}

/// The git trees of the `named` files in the snapshot, without the patch and with it.
fn sides(git: &Git, snapshot: &str, named: &HashSet<PathBuf>, patch: &[u8]) -> Result<(String, String)> {
    let index = git.index("sides");
    let run = |words, input| git.call(words).on(&git.folder, &index).input(input).line();
    let is_named = |entry: &&[u8]| {
        entry.splitn(2, |byte| *byte == b'\t').nth(1).is_some_and(|name| named.contains(platform::path_from(name)))
    };
    let listed = git.call("ls-tree -r -z --end-of-options").arg(snapshot).bytes()?;
    let kept: Vec<u8> = entries(&listed).filter(is_named).flat_map(|entry| entry.iter().copied().chain([0])).collect();
    run("update-index -z --index-info", &kept)?;
    let base = run("write-tree", &[])?;
    run("apply --cached", patch)?;
    Ok((base, run("write-tree", &[])?))
}

/// The merged tree, with markers in it, and the paths that conflict.
fn merge(git: &Git, base: &str, checkout: &str, squad: &str) -> Result<(String, Vec<String>)> {
    let base = git.commit(base, &[])?;
    // The branches' names label the markers.
    for (branch, tree) in [("refs/heads/checkout", checkout), ("refs/heads/squad", squad)] {
        git.call("update-ref").arg(branch).arg(git.commit(tree, &[&base])?).bytes()?;
    }
    let output = git.call("merge-tree --write-tree --name-only --no-messages -z checkout squad").attempt()?;
    let mut said = entries(&output.stdout).map(|entry| text::decode(entry).into_owned());
    match (output.status.code(), said.next()) {
        (Some(0), Some(tree)) => Ok((tree, Vec::new())),
        (Some(1), Some(tree)) => Ok((tree, said.collect())),
        _ => Err(git::failure("merge-tree", &output)),
    }
}

/// For a run whose snapshot is gone: the files in `index` with the patch, which they may hold already.
fn patch_in_place(git: &Git, index: &Path, before: &str, patch: &[u8]) -> Result<String> {
    let call = |words| git.call(words).on(&git.user_repo.checkout, index);
    let merged = call("apply --cached --3way").input(patch).attempt()?;
    if merged.status.success() {
        return call("write-tree").line();
    }
    let unmerged = call("ls-files --unmerged -z").bytes()?;
    call("read-tree").arg(before).bytes()?;
    if call("apply --cached --reverse --check").input(patch).attempt()?.status.success() {
        return Ok(before.into());
    }
    let path = |entry| Some(text::decode(entry).split_once('\t')?.1.to_owned());
    let paths = Vec::from_iter(entries(&unmerged).filter_map(path).collect::<BTreeSet<_>>());
    let fault = "the run's snapshot is gone, and the patch conflicts with the checkout in";
    ensure(paths.is_empty(), "", format_args!("{fault}: {}", some_of(&paths)))?;
    Err(git::failure("apply", &merged))
}

/// The patch, merged with what the user has done since the snapshot.
pub struct DryRun<'a> {
    git: &'a Git,
    index: PathBuf,
    /// The git tree of the files that the patch touches, as they are now.
    before: String,
    /// The same files with the patch.
    after: String,
    pub changes: Vec<Change>,
    pub conflicts: Vec<String>,
    /// The exact path of each change.
    paths: Vec<PathBuf>,
    renames: HashMap<PathBuf, PathBuf>,
}

impl<'a> DryRun<'a> {
    /// `snapshot` is the git tree from which the patch was made.
    pub fn of(git: &'a Git, snapshot: Option<&str>, patch: &[u8]) -> Result<Self> {
        let index = git.index("apply");
        let named = named_paths(git, patch)?;
        let before = git.record(&git.user_repo.checkout, &named, &index)?;
        let (after, conflicts) = match snapshot.and_then(|snapshot| sides(git, snapshot, &named, patch).ok()) {
            Some((base, patched)) if base == before => (patched, Vec::new()),
            Some((base, patched)) => merge(git, &base, &before, &patched)?,
            None => (patch_in_place(git, &index, &before, patch)?, Vec::new()),
        };
        let (changes, paths) = git.changes(&before, &after)?;
        let renames = git.renames(&before, &after, RenameMatch::Similar)?;
        Ok(Self { git, index, before, after, changes, conflicts, paths, renames })
    }

    /// The changed paths that are files before the patch, and those that are files after it.
    fn files(&self) -> [Vec<&Path>; 2] {
        ['A', 'D'].map(|absent| {
            let changed = self.changes.iter().zip(&self.paths);
            changed.filter(|(change, _)| change.status != absent).map(|(_, path)| path.as_path()).collect()
        })
    }

    /// Refuses changes that are unsafe, or have no room in the checkout.
    pub fn check(&self, protected: &[String]) -> Result<()> {
        let checkout = &self.git.user_repo.checkout;
        scope::check_safety(&self.changes, protected).context(|| "the patch is unsafe")?;
        let excluded = FileListing::of(&self.git.user_repo)?.excluded;
        excluded.check(&self.paths).map_err(|why| Error::new(format_args!("it {why}")))?;
        let [old, _] = self.files();
        let replaced = old.iter().map(|path| checkout.join(path)).collect();
        let mut speller = Speller::new(checkout);
        self.paths.iter().try_for_each(|path| check_place(&checkout.join(speller.spell(path)), &replaced))
    }

    /// Writes the old and new files to the attempt's folders, and plans the steps between them.
    pub fn prepare(&self, attempt: &Attempt) -> Result<Vec<Step>> {
        for (tree, folder) in [(&self.before, &attempt.old), (&self.after, &attempt.new)] {
            self.git.call("read-tree").arg(tree).on(folder, &self.index).bytes()?;
            self.git.call("checkout-index --all").on(folder, &self.index).bytes()?;
        }
        let [old, new] = self.files();
        attempt.rewrite(&self.git.user_repo.checkout).plan(&old, &new, &self.renames)
    }
}
