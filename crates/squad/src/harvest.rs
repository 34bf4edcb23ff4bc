//! Turns what a coder has left in its worktree into patches, also after the supervisor has died.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use waitfold_core::Result;
use waitfold_core::error::Context;
use waitfold_sys::{Env, platform};

use super::git::{Git, Origin, entries};
use super::shelf::{Shelf, in_run};
use super::trees::{self, Likeness};
use super::workshop;

/// How much is kept of a coder's ignored files. Most are what a build has made.
const IGNORED_BYTES: u64 = 8 << 20;
const LEAST_FILE_COST: u64 = 4096;
/// In a run's repository.
const NOTE: &str = "harvest.json";

/// What is in a worktree.
pub struct Work {
    pub tree: String,
    /// The files and folders that the tree leaves out.
    pub ignored: Vec<String>,
}

/// All that it takes. It is noted in the workshop, since no path is taken from the log.
#[derive(Serialize, Deserialize)]
pub struct Harvest {
    id: String,
    checkout: PathBuf,
    trees: PathBuf,
    base: String,
}

fn patch_of(task: &str) -> String {
    format!("task-{task}.diff")
}

/// A folder stands for all in it.
fn list_ignored(git: &Git, folder: &Path, index: &Path) -> Result<Vec<PathBuf>> {
    let listed = git.call("ls-files -z --others --ignored --exclude-standard --directory").on(folder, index).bytes()?;
    let mut paths: Vec<PathBuf> = entries(&listed).map(|path| platform::path_from(path).into()).collect();
    paths.dedup_by(|path, above| path.starts_with(above));
    Ok(paths)
}

/// Adds the files at or below `path` and their cost, until that is more than can be kept.
fn weigh(folder: &Path, path: PathBuf, (cost, files): &mut (u64, Vec<PathBuf>)) {
    let mut pending = vec![path];
    while let Some(path) = pending.pop().filter(|_| *cost <= IGNORED_BYTES) {
        let Ok(found) = folder.join(&path).symlink_metadata() else { continue };
        *cost += found.len().max(LEAST_FILE_COST);
        if found.is_dir() {
            let names = fs::read_dir(folder.join(&path)).into_iter().flatten().flatten();
            pending.extend(names.map(|entry| path.join(entry.file_name())));
        } else if found.len() > 0 {
            files.push(path);
        }
    }
}

/// The files in as many of `paths` as can be kept, the smallest first.
fn smallest(folder: &Path, paths: &[PathBuf]) -> Vec<PathBuf> {
    let mut weighed = vec![(0, Vec::new()); paths.len()];
    paths.iter().zip(&mut weighed).for_each(|(path, weight)| weigh(folder, path.into(), weight));
    weighed.sort();
    let mut total = 0;
    let fits = |(cost, _): &(u64, _)| {
        total += cost;
        total <= IGNORED_BYTES
    };
    weighed.into_iter().take_while(fits).flat_map(|(_, files)| files).collect()
}

impl Harvest {
    pub fn prepare(git: &Git, id: &str, trees: &Path, base: &str) -> Result<Self> {
        let checkout = git.origin.checkout.clone();
        let harvest = Self { id: id.into(), checkout, trees: trees.into(), base: base.into() };
        let note = serde_json::to_vec(&harvest).context(|| format!("cannot work in {}", trees.display()))?;
        fs::write(git.folder.join(NOTE), note).context(|| format!("cannot write to {}", git.folder.display()))?;
        Ok(harvest)
    }

    /// Saves a task's work as `task-NAME.diff`, and what git ignores of it as `ignored-NAME.diff`.
    pub fn reap(&self, git: &Git, task: &str) -> Result<Work> {
        let (folder, cannot) = (self.trees.join(task), || format!("cannot write to {}", git.folder.display()));
        // The worktree's index stays as it was: git would look into a nested repository that an index knows.
        let scratch = tempfile::tempdir_in(&git.folder).context(cannot)?;
        let [index, wider] = ["index", "wider"].map(|name| scratch.path().join(name));
        trees::copy_index(&git.index(task), &index).context(cannot)?;
        git.call("add --all").on(&folder, &index).bytes().context(|| "left what no patch can hold")?;
        let mut tree = git.call("write-tree").on(&folder, &index).line()?;

        let mut ignored = list_ignored(git, &folder, &index)?;
        let kept = smallest(&folder, &ignored);
        let widen = || {
            trees::copy_index(&index, &wider).ok()?;
            git.record(&folder, &kept, &wider).ok()
        };
        if let Some(whole) = (!kept.is_empty()).then(widen).flatten() {
            let moved = self.moved(git, &tree, &whole)?;
            if !moved.is_empty() {
                tree = git.record(&folder, moved, &index)?;
                ignored = list_ignored(git, &folder, &index)?;
            }
            self.save(git, &format!("ignored-{task}.diff"), &tree, &whole)?;
        }
        self.save(git, &patch_of(task), &self.base, &tree)?;
        Ok(Work { tree, ignored: ignored.iter().map(|path| path.to_string_lossy().into()).collect() })
    }

    /// Where in `whole` the files are that `tree` seems to delete. Without them, a move to an ignored name would lose one.
    fn moved(&self, git: &Git, tree: &str, whole: &str) -> Result<Vec<PathBuf>> {
        let renamed: HashSet<_> = git.renames(&self.base, tree, Likeness::Similar)?.into_values().collect();
        let all = git.renames(&self.base, whole, Likeness::Same)?;
        Ok(all.into_iter().filter(|(_, from)| !renamed.contains(from)).map(|(to, _)| to).collect())
    }

    fn save(&self, git: &Git, name: &str, from: &str, to: &str) -> Result<()> {
        if from == to { Ok(()) } else { Shelf::of(&self.checkout).write(&in_run(&self.id, name), git.patch(from, to)?) }
    }
}

/// Saves the patches that a dead supervisor has not, and gives the names of all. One that fails stops no other.
pub fn salvage(env: &Env, id: &str) -> Result<Vec<String>> {
    let folder = workshop::repository(&workshop::all(env)?, id);
    let cannot = || format!("cannot read {}", folder.display());
    let harvest: Harvest = serde_json::from_slice(&fs::read(folder.join(NOTE)).context(cannot)?).context(cannot)?;
    let worktrees = fs::read_dir(&harvest.trees).context(cannot)?.flatten();
    let (shelf, git) = (Shelf::of(&harvest.checkout), Git { origin: Origin::find(env, &harvest.checkout)?, folder });
    let mut tasks: Vec<_> = worktrees.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    // One with no index was not yet checked out in full.
    tasks.retain(|task| task != workshop::MERGED && git.index(task).exists());
    tasks.sort();
    let is_saved = |task: &&String| shelf.open(&in_run(id, &patch_of(task))).is_ok_and(|file| file.is_some());
    let reap = |task: &String| harvest.reap(&git, task).map(drop).context(|| task.clone());
    tasks.iter().filter(|task| !is_saved(task)).map(reap).collect::<Vec<_>>().into_iter().collect::<Result<()>>()?;
    Ok(tasks.iter().filter(is_saved).map(|task| patch_of(task)).collect())
}
