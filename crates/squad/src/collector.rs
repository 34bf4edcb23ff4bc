//! Turns what a coder has left in its worktree into patches, also after the supervisor has died.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use waitfold_core::Result;
use waitfold_core::error::Context;
use waitfold_sys::trace::Trace;
use waitfold_sys::{Env, paths, platform};

use super::git::{Git, UserRepo, entries};
use super::git_ops::{self, RenameMatch};
use super::squad_folder::{SquadFolder, in_run};
use super::work_folder;
use crate::dependencies::is_dependency;
use crate::model;
use crate::model::dependencies::normalized;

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
    pub checkout: PathBuf,
    /// The folder of the worktrees.
    trees: PathBuf,
    pub base: String,
    /// The ignored files and folders that each worktree was given.
    #[serde(default)]
    pub provided: Vec<String>,
}

fn patch_of(task: &str) -> String {
    format!("task-{task}.diff")
}

pub fn is_patch_of_a_task(name: &str) -> bool {
    name.starts_with("task-") && name.ends_with(".diff")
}

fn index_after_setup(git: &Git, task: &str) -> PathBuf {
    git.index(&format!("{task}.setup"))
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
    pub fn prepare(git: &Git, id: &str, trees: &Path, base: &str, provided: Vec<String>) -> Result<Self> {
        let checkout = git.user_repo.checkout.clone();
        let collector = Self { id: id.into(), checkout, trees: trees.into(), base: base.into(), provided };
        let write = || -> io::Result<()> {
            // The checkout may ignore them by a rule that a worktree lacks.
            let mut ignored = fs::File::options().create(true).append(true).open(git.folder.join("info/exclude"))?;
            collector
                .provided
                .iter()
                .try_for_each(|path| write!(ignored, "\n{}", model::exact_pattern(path.as_ref())))?;
            fs::write(git.folder.join(STATE_FILE), serde_json::to_vec(&collector)?)
        };
        write().context(|| format!("cannot write to {}", git.folder.display()))?;
        Ok(collector)
    }

    /// That of the run whose repository is `folder`.
    pub fn load(folder: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(folder.join(STATE_FILE))?)?)
    }

    /// Notes what `setup` has made of a task's worktree, which is no part of the coder's work.
    pub fn note_setup(&self, git: &Git, task: &str) -> Result<()> {
        let index = index_after_setup(git, task);
        git_ops::copy_index(&git.index(task), &index)
            .context(|| format!("cannot write to {}", git.folder.display()))?;
        git.call("add --all").on(&self.trees.join(task), &index).bytes().map(drop)
    }

    fn is_provided(&self, path: &Path) -> bool {
        self.provided.iter().any(|provided| path.starts_with(provided))
    }

    /// Whether `path` is a link that only stands in for dependencies, or that means something only on this machine.
    fn is_stand_in(&self, folder: &Path, path: &Path) -> bool {
        let Ok(written) = folder.join(path).read_link() else { return false };
        let target = normalized(&folder.join(path).with_file_name("").join(&written));
        match target.strip_prefix(folder) {
            Ok(inside) => written.is_absolute() || self.provided.iter().any(|provided| inside == provided),
            Err(_) => paths::real(&target).starts_with(&self.checkout) || is_dependency(folder, path),
        }
    }

    /// Takes out of `index` what is not the coder's work. Returns its tree, and the links among what was taken out.
    fn own_work(&self, git: &Git, task: &str, folder: &Path, index: &Path) -> Result<(String, Vec<PathBuf>)> {
        let tree_of = |index| git.call("write-tree").on(folder, index).line();
        let tree = tree_of(index)?;
        let after_setup = index_after_setup(git, task);
        let (start_index, mut by_setup) = (git.index(task), HashSet::new());
        if after_setup.exists() {
            let set_up = tree_of(&after_setup)?;
            let by_coder: HashSet<_> = git.changes(&set_up, &tree)?.1.into_iter().collect();
            by_setup.extend(
                git.changes(&tree_of(&start_index)?, &set_up)?.1.into_iter().filter(|path| !by_coder.contains(path)),
            );
        }
        let (changes, paths) = git.changes(&self.base, &tree)?;
        let added = changes.iter().zip(paths).filter(|(change, _)| change.status == 'A').map(|(_, path)| path);
        let (provided, others): (Vec<_>, Vec<_>) = added.partition(|path| self.is_provided(path));
        let links: Vec<_> = others.into_iter().filter(|path| self.is_stand_in(folder, path)).collect();
        let unwanted = provided.iter().chain(&links).chain(&by_setup);
        let list: Vec<u8> =
            unwanted.flat_map(|path| [b":(literal)", path.as_os_str().as_encoded_bytes(), b"\0"].concat()).collect();
        if list.is_empty() {
            return Ok((tree, links));
        }
        let reset = git.call("reset --quiet --pathspec-from-file=- --pathspec-file-nul").arg(tree_of(&start_index)?);
        reset.on(folder, index).input(&list).bytes()?;
        Ok((tree_of(index)?, links))
    }

    /// The ignored paths in `folder` that the coder made.
    fn made_and_ignored(&self, git: &Git, folder: &Path, index: &Path) -> Result<Vec<PathBuf>> {
        let mut paths = list_ignored(git, folder, index)?;
        paths.retain(|path| {
            !self.provided.iter().any(|provided| path.starts_with(provided) || Path::new(provided).starts_with(path))
        });
        Ok(paths)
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
        let (mut tree, links) = self.own_work(git, task, &folder, &index)?;

        let mut ignored = self.made_and_ignored(git, &folder, &index)?;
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
                ignored = self.made_and_ignored(git, &folder, &index)?;
            }
            self.save(git, &format!("ignored-{task}.diff"), &tree, &whole)?;
        }
        self.save(git, &patch_of(task), &self.base, &tree)?;
        Ok(Work { tree, ignored: ignored.iter().chain(&links).map(|path| path.to_string_lossy().into()).collect() })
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

/// Saves the patches that a dead supervisor left unsaved, and returns all patch names. One failure does not stop the
/// rest.
pub fn recover_patches(env: &Env, id: &str) -> Result<Vec<String>> {
    let folder = work_folder::repository(&work_folder::all(env)?, id);
    let cannot = || format!("cannot read {}", folder.display());
    let collector = PatchCollector::load(&folder).context(cannot)?;
    let squad_folder = SquadFolder::of(&collector.checkout);
    // A worktree with no index was never fully checked out. Only a task's name has no dot.
    let names =
        fs::read_dir(&folder).context(cannot)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let mut tasks: Vec<_> = names.filter_map(|name| Some(name.strip_prefix("index-")?.to_owned())).collect();
    tasks.retain(|task| !task.contains('.'));
    tasks.sort();
    let git = Git { user_repo: UserRepo::find(env, &collector.checkout)?, folder };
    let is_saved = |task: &&String| squad_folder.open(&in_run(id, &patch_of(task))).is_ok_and(|file| file.is_some());
    let mut outcome = Ok(());
    for task in tasks.iter().filter(|task| !is_saved(task) && collector.trees.join(task).exists()) {
        let saved = collector.collect(&git, task).map(drop).context(|| task.clone());
        outcome = outcome.and(saved);
    }
    outcome?;
    Ok(tasks.iter().filter(is_saved).map(|task| patch_of(task)).collect())
}
