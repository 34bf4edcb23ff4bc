//! Snapshots, worktrees, patches and merges.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::{fs, io};

use waitfold_core::error::Context;
use waitfold_core::{Result, text};
use waitfold_sys::platform;

use super::git::{self, Git, REPOSITORY_MODE, entries};
use super::listing::{ExcludedPaths, FileListing};
use super::spelling::Speller;
use crate::model::brief;
use crate::model::planner::Files;
use crate::model::scope::Change;

/// The checkout as it was when the run began, uncommitted work included.
pub struct Snapshot {
    pub tree: String,

    /// The same tree on top of the user's history, for the coders.
    head: String,
    pub excluded: ExcludedPaths,
    /// The checkout itself, as an empty path, and its submodules.
    pub repositories: Vec<PathBuf>,
}

/// How alike two files must be to count as a rename.
pub enum RenameMatch {
    Same,
    Similar,
}

pub struct Merge {
    pub tree: String,
    /// The paths that could not be merged. Where they are text, `tree` has them with conflict markers.
    pub conflicts: Vec<String>,
}

/// Copies an index with its modification time, since git trusts only entries that are older than the index.
pub fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    fs::File::options().write(true).open(to)?.set_modified(from.metadata()?.modified()?)
}

impl Git {
    /// Adds those of `paths` that are in `folder` now to `index`, as the disk spells them, and gives its tree.
    pub fn record(&self, folder: &Path, paths: impl IntoIterator<Item: AsRef<Path>>, index: &Path) -> Result<String> {
        let mut speller = Speller::new(folder);
        let present = paths.into_iter().filter_map(|path| speller.file(path.as_ref()));
        let names: BTreeSet<_> = present.map(|path| git::name_of(&path)).collect();
        let list: Vec<u8> = names.into_iter().flat_map(|name| name.into_iter().chain([0])).collect();
        self.call("update-index --add --remove -z --stdin").on(folder, index).input(&list).bytes()?;
        self.call("write-tree").on(folder, index).line()
    }

    pub fn commit(&self, tree: &str, parents: &[&str]) -> Result<String> {
        let call = self.call("commit-tree -m").arg("The checkout as the squad found it").arg(tree);
        parents.iter().fold(call, |call, parent| call.arg("-p").arg(parent)).line()
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        let FileListing { files, excluded, repositories } = FileListing::of(&self.user_repo)?;
        let tree = self.record(&self.user_repo.checkout, files, &self.index("snapshot.base"))?;
        // Apply the user's global ignore file to the coders' patches too.
        if let Ok(ignored) = self.user_repo.ask("config --path --get core.excludesFile").line() {
            self.call("config -- core.excludesFile").arg(self.user_repo.checkout.join(ignored)).bytes()?;
        }
        let last_commit = self.user_repo.ask("rev-parse --quiet --verify HEAD^{commit}").line().ok();
        let head = self.commit(&tree, last_commit.as_deref().as_slice())?;
        Ok(Snapshot { head, tree, excluded, repositories })
    }

    pub fn files(&self, tree: &str) -> Result<Files> {
        let listed = self.call("ls-tree -r -l -z").arg(tree).bytes()?;
        let file = |entry| {
            let (about, path) =
                str::from_utf8(entry).ok().filter(|entry| entry.starts_with("100"))?.split_once('\t')?;
            Some((path.into(), about.rsplit(' ').next()?.parse().ok()?))
        };
        Ok(entries(&listed).filter_map(file).collect())
    }

    pub fn read_start(&self, tree: &str, path: &str, count: usize) -> Result<Vec<u8>> {
        self.call("cat-file blob").arg(format!("{tree}:{path}")).start(count)
    }

    /// Checks `tree` out in the new `folder`, with a separate repository so that a coder's git cannot harm the user's.
    pub fn check_out(&self, base: &Snapshot, tree: &str, folder: &Path, name: &str, evidence: &str) -> Result<()> {
        let (own, index) = (folder.join(".git"), self.index(name));
        self.user_repo.init(&own, false, &[&self.folder])?;
        self.call("read-tree --reset -u").arg(tree).on(folder, &index).bytes()?;
        self.check_spelling(folder, &index)?;
        let write_files = || -> io::Result<()> {
            fs::write(own.join("HEAD"), format!("{}\n", base.head))?;
            fs::write(folder.join(brief::EVIDENCE), evidence)?;
            copy_index(&index, &own.join("index"))
        };
        write_files().context(|| format!("cannot write to {}", own.display()))
    }

    /// The changes between two trees, and their exact paths, which need not be UTF-8.
    pub fn changes(&self, from: &str, to: &str) -> Result<(Vec<Change>, Vec<PathBuf>)> {
        let listed = self.call("diff-tree -r -z --raw --no-renames").arg(from).arg(to).bytes()?;
        let entries: Vec<_> = entries(&listed).collect();
        let change = |[about, path]: &[&[u8]; 2]| {
            let (about, path) = (text::decode(about), platform::path_from(path));
            let is_repository = about.split(' ').nth(1) == Some(REPOSITORY_MODE);
            let status = about.chars().last().unwrap_or('M');
            (Change { path: path.to_string_lossy().into(), status, is_repository }, path.to_owned())
        };
        Ok(entries.as_chunks().0.iter().map(change).unzip())
    }

    /// The old path of each renamed file, by its new one.
    pub fn renames(&self, from: &str, to: &str, matching: RenameMatch) -> Result<HashMap<PathBuf, PathBuf>> {
        let call = self.call("diff-tree -r -z --name-status --diff-filter=R").arg(match matching {
            RenameMatch::Same => "--find-renames=100%",
            RenameMatch::Similar => "--find-renames",
        });
        let listed = call.arg(from).arg(to).bytes()?;
        let entries: Vec<_> = entries(&listed).map(platform::path_from).collect();
        Ok(entries.as_chunks().0.iter().map(|[_, old, new]| (new.into(), old.into())).collect())
    }

    pub fn patch(&self, from: &str, to: &str) -> Result<Vec<u8>> {
        self.call("diff-tree -r --patch --binary --full-index --find-renames").arg(from).arg(to).bytes()
    }

    /// `tree` with `patch`, which was made for it.
    pub fn patched(&self, tree: &str, patch: &[u8]) -> Result<String> {
        let index = self.index("patched.tree");
        self.call("read-tree").arg(tree).on(&self.folder, &index).bytes()?;
        self.call("apply --cached --allow-empty").on(&self.folder, &index).input(patch).bytes()?;
        self.call("write-tree").on(&self.folder, &index).line()
    }

    /// The tracked files in `folder` that differ from `index`.
    pub fn modified(&self, folder: &Path, index: &Path) -> Result<BTreeSet<String>> {
        let listed = self.call("ls-files -z --modified").on(folder, index).bytes()?;
        Ok(entries(&listed).map(|path| text::decode(path).into_owned()).collect())
    }

    /// Merges two trees that both come from the tree `base`.
    pub fn merge(&self, base: &str, ours: &str, theirs: &str) -> Result<Merge> {
        if ours == base || theirs == base {
            return Ok(Merge { tree: if ours == base { theirs } else { ours }.into(), conflicts: Vec::new() });
        }
        // It has no parent, so that the merge reads none of the user's history.
        let base = self.commit(base, &[])?;
        let (ours, theirs) = (self.commit(ours, &[&base])?, self.commit(theirs, &[&base])?);
        let output =
            self.call("merge-tree --write-tree --name-only --no-messages -z").arg(ours).arg(theirs).attempt()?;
        let mut said = entries(&output.stdout).map(|entry| text::decode(entry).into_owned());
        match (output.status.code(), said.next()) {
            (Some(0 | 1), Some(tree)) => Ok(Merge { tree, conflicts: said.collect() }),
            _ => Err(git::failure("merge-tree", &output)),
        }
    }
}
