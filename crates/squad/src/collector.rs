//! Turns what a coder has left in its worktree into patches, also after the supervisor has died.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use waitfold_core::Result;
use waitfold_core::error::Context;
use waitfold_sys::trace::Trace;
use waitfold_sys::{Env, platform};

use super::git::{Git, UserRepo, entries};
use super::git_ops::{self, RenameMatch};
use super::squad_folder::{SquadFolder, in_run};
use super::work_folder;

/// How much is kept of a coder's ignored files. Most are what a build has made.
const IGNORED_BYTES: u64 = 8 << 20;
const LEAST_FILE_COST: u64 = 4096;
/// Holds the [`PatchCollector`], in the run's repository.
const STATE_FILE: &str = "harvest.json";

/// The contents of a coder's worktree, as a git tree.
pub struct Work {
    pub tree: String,
    /// The files and folders that the tree leaves out.
    pub ignored: Vec<String>,
}

/// Makes patches from a run's worktrees. It is saved in the work folder for recovery, as paths in the log are
/// untrusted.
#[derive(Serialize, Deserialize)]
pub struct PatchCollector {
    id: String,
    checkout: PathBuf,
    /// The folder of the worktrees.
    trees: PathBuf,
    base: String,
}

fn patch_of(task: &str) -> String {
    format!("task-{task}.diff")
}

/// The ignored paths in `folder`. An ignored folder is listed without its contents.
fn list_ignored(git: &Git, folder: &Path, index: &Path) -> Result<Vec<PathBuf>> {
    let listed = git.call("ls-files -z --others --ignored --exclude-standard --directory").on(folder, index).bytes()?;
    let mut paths: Vec<PathBuf> = entries(&listed).map(|path| platform::path_from(path).into()).collect();
    paths.dedup_by(|path, above| path.starts_with(above));
    Ok(paths)
}

/// Adds the files at or below `path` and their sizes, stopping once the total exceeds [`IGNORED_BYTES`].
fn measure(folder: &Path, path: PathBuf, (cost, files): &mut (u64, Vec<PathBuf>)) {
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
    let mut measured = vec![(0, Vec::new()); paths.len()];
    paths.iter().zip(&mut measured).for_each(|(path, size)| measure(folder, path.into(), size));
    measured.sort();
    let mut total = 0;
    let fits = |(cost, _): &(u64, _)| {
        total += cost;
        total <= IGNORED_BYTES
    };
    measured.into_iter().take_while(fits).flat_map(|(_, files)| files).collect()
}

impl PatchCollector {
    pub fn prepare(git: &Git, id: &str, trees: &Path, base: &str) -> Result<Self> {
        let checkout = git.user_repo.checkout.clone();
        let collector = Self { id: id.into(), checkout, trees: trees.into(), base: base.into() };
        let note = serde_json::to_vec(&collector).context(|| format!("cannot work in {}", trees.display()))?;
        fs::write(git.folder.join(STATE_FILE), note).context(|| format!("cannot write to {}", git.folder.display()))?;
        Ok(collector)
    }

    /// Saves a task's work as `task-NAME.diff`, and what git ignores of it as `ignored-NAME.diff`.
    pub fn collect(&self, git: &Git, task: &str) -> Result<Work> {
        let folder = self.trees.join(task);
        let cannot = || format!("cannot write to {}", git.folder.display());
        // Work on a copy of the index: git would look into a nested repository once an index lists it.
        let scratch = tempfile::tempdir_in(&git.folder).context(cannot)?;
        let [index, wider] = ["index", "wider"].map(|name| scratch.path().join(name));
        git_ops::copy_index(&git.index(task), &index).context(cannot)?;
        git.respell(&folder, &index)?;
        git.call("add --all").on(&folder, &index).bytes().context(|| "left what no patch can hold")?;
        let mut tree = git.call("write-tree").on(&folder, &index).line()?;

        let mut ignored = list_ignored(git, &folder, &index)?;
        let kept = smallest(&folder, &ignored);
        let widen = || {
            git_ops::copy_index(&index, &wider).or_trace("copy the index")?;
            git.record(&folder, &kept, &wider).or_trace("record the ignored files")
        };
        if !kept.is_empty()
            && let Some(whole) = widen()
        {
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

    /// The files that the coder moved to an ignored path. `tree` lacks them, so its patch would just delete them.
    /// `whole` is `tree` plus the ignored files.
    fn moved(&self, git: &Git, tree: &str, whole: &str) -> Result<Vec<PathBuf>> {
        let renamed: HashSet<_> = git.renames(&self.base, tree, RenameMatch::Similar)?.into_values().collect();
        let all = git.renames(&self.base, whole, RenameMatch::Same)?;
        Ok(all.into_iter().filter(|(_, from)| !renamed.contains(from)).map(|(to, _)| to).collect())
    }

    fn save(&self, git: &Git, name: &str, from: &str, to: &str) -> Result<()> {
        if from == to {
            Ok(())
        } else {
            SquadFolder::of(&self.checkout).write(&in_run(&self.id, name), git.patch(from, to)?)
        }
    }
}

/// The git tree from which the patches of the run with this `repository` start, unless that has been pruned.
pub fn base_of(repository: &Path) -> Option<String> {
    let collector: PatchCollector = serde_json::from_slice(&fs::read(repository.join(STATE_FILE)).ok()?).ok()?;
    Some(collector.base)
}

/// Saves the patches that a dead supervisor left unsaved, and returns all patch names. One failure does not stop the
/// rest.
pub fn recover_patches(env: &Env, id: &str) -> Result<Vec<String>> {
    let folder = work_folder::repository(&work_folder::all(env)?, id);
    let cannot = || format!("cannot read {}", folder.display());
    let collector: PatchCollector =
        serde_json::from_slice(&fs::read(folder.join(STATE_FILE)).context(cannot)?).context(cannot)?;
    let worktrees = fs::read_dir(&collector.trees).context(cannot)?.flatten();
    let squad_folder = SquadFolder::of(&collector.checkout);
    let git = Git { user_repo: UserRepo::find(env, &collector.checkout)?, folder };
    let mut tasks: Vec<_> = worktrees.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    // A worktree with no index was never fully checked out.
    tasks.retain(|task| task != work_folder::MERGED && git.index(task).exists());
    tasks.sort();
    let is_saved = |task: &&String| squad_folder.open(&in_run(id, &patch_of(task))).is_ok_and(|file| file.is_some());
    let mut outcome = Ok(());
    for task in tasks.iter().filter(|task| !is_saved(task)) {
        let saved = collector.collect(&git, task).map(drop).context(|| task.clone());
        outcome = outcome.and(saved);
    }
    outcome?;
    Ok(tasks.iter().filter(is_saved).map(|task| patch_of(task)).collect())
}
