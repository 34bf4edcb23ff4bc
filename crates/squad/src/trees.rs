//! Snapshots, worktrees, patches and merges.

use std::collections::{BTreeSet, HashMap};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use waitfold_core::error::Context;
use waitfold_core::{Result, text};
use waitfold_sys::{paths, platform};

use super::git::{self, Git, REPOSITORY_MODE, entries};
use super::survey::{Survey, Unseen};
use crate::model::brief;
use crate::model::planner::Files;
use crate::model::scope::Change;

/// The checkout as it was when the run began, uncommitted work included.
pub struct Base {
    pub tree: String,
    /// Has no parent, so that a merge reads none of the user's history.
    pub commit: String,
    /// The same tree on top of the user's history, for the coders.
    head: String,
    pub unseen: Unseen,
}

/// What two files must be for one to count as the other, renamed.
pub enum Likeness {
    Same,
    Similar,
}

pub enum Merge {
    Clean(String),
    Conflicts(Vec<String>),
}

/// Whether a path is a file or a link in `checkout`, with no link on the way to it.
pub fn presence(checkout: &Path) -> impl FnMut(&Path) -> bool {
    let mut folders = HashMap::new();
    move |relative| {
        let path = checkout.join(relative);
        let is_real =
            |folder: &Path| *folders.entry(folder.to_owned()).or_insert_with(|| paths::real(folder) == folder);
        relative.components().all(|part| matches!(part, Component::Normal(_)))
            && path.parent().is_some_and(is_real)
            && path.symlink_metadata().is_ok_and(|found| found.is_file() || found.is_symlink())
    }
}

/// Keeps its time, since git trusts an entry only if that is older than the index.
pub fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    fs::File::options().write(true).open(to)?.set_modified(from.metadata()?.modified()?)
}

impl Git {
    /// Adds those of `paths` that are in `folder` now to `index`, and gives its tree.
    pub fn record(&self, folder: &Path, paths: impl IntoIterator<Item: AsRef<Path>>, index: &Path) -> Result<String> {
        let mut is_present = presence(folder);
        let present = paths.into_iter().filter(|path| is_present(path.as_ref()));
        let names: BTreeSet<_> = present.map(|path| path.as_ref().as_os_str().as_encoded_bytes().to_vec()).collect();
        let list: Vec<u8> = names.into_iter().flat_map(|name| name.into_iter().chain([0])).collect();
        self.call("update-index --add --remove -z --stdin").on(folder, index).input(&list).bytes()?;
        self.call("write-tree").on(folder, index).line()
    }

    pub fn commit(&self, tree: &str, parents: &[&str]) -> Result<String> {
        let call = self.call("commit-tree -m").arg("The checkout as the squad found it").arg(tree);
        parents.iter().fold(call, |call, parent| call.arg("-p").arg(parent)).line()
    }

    pub fn snapshot(&self) -> Result<Base> {
        let Survey { files, unseen } = Survey::of(&self.origin)?;
        let tree = self.record(&self.origin.checkout, files, &self.index("snapshot.base"))?;
        // What the user ignores everywhere, a coder's patch leaves out too.
        if let Ok(ignored) = self.origin.ask("config --path --get core.excludesFile").line() {
            self.call("config -- core.excludesFile").arg(self.origin.checkout.join(ignored)).bytes()?;
        }
        let last_commit = self.origin.ask("rev-parse --quiet --verify HEAD^{commit}").line().ok();
        let head = self.commit(&tree, last_commit.as_deref().as_slice())?;
        Ok(Base { commit: self.commit(&tree, &[])?, head, tree, unseen })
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

    /// Puts `tree` in the new `folder`, with a repository of its own in which its user can do no harm.
    pub fn check_out(&self, base: &Base, tree: &str, folder: &Path, name: &str, evidence: &str) -> Result<()> {
        let (own, index) = (folder.join(".git"), self.index(name));
        self.origin.init(&own, false, &[&self.folder])?;
        self.call("read-tree --reset -u").arg(tree).on(folder, &index).bytes()?;
        let furnish = || -> io::Result<()> {
            fs::write(own.join("HEAD"), format!("{}\n", base.head))?;
            fs::write(folder.join(brief::EVIDENCE), evidence)?;
            copy_index(&index, &own.join("index"))
        };
        furnish().context(|| format!("cannot write to {}", own.display()))
    }

    /// Each change, with its path as the system has it.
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
    pub fn renames(&self, from: &str, to: &str, likeness: Likeness) -> Result<HashMap<PathBuf, PathBuf>> {
        let call = self.call("diff-tree -r -z --name-status --diff-filter=R").arg(match likeness {
            Likeness::Same => "--find-renames=100%",
            Likeness::Similar => "--find-renames",
        });
        let listed = call.arg(from).arg(to).bytes()?;
        let entries: Vec<_> = entries(&listed).map(platform::path_from).collect();
        Ok(entries.as_chunks().0.iter().map(|[_, old, new]| (new.into(), old.into())).collect())
    }

    pub fn patch(&self, from: &str, to: &str) -> Result<Vec<u8>> {
        self.call("diff-tree -r --patch --binary --full-index --find-renames").arg(from).arg(to).bytes()
    }

    /// Merges two trees that both come from the base.
    pub fn merge(&self, base: &Base, ours: &str, theirs: &str) -> Result<Merge> {
        let (ours, theirs) = (self.commit(ours, &[&base.commit])?, self.commit(theirs, &[&base.commit])?);
        let output =
            self.call("merge-tree --write-tree --name-only --no-messages -z").arg(ours).arg(theirs).attempt()?;
        let mut said = entries(&output.stdout).map(|entry| text::decode(entry).into_owned());
        match (output.status.code(), said.next()) {
            (Some(0), Some(tree)) => Ok(Merge::Clean(tree)),
            (Some(1), Some(_)) => Ok(Merge::Conflicts(said.collect())),
            _ => Err(git::complaint("merge-tree", &output)),
        }
    }
}
