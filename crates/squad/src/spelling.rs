//! Paths as the disk spells them. On a volume that ignores letter case or Unicode form, a path can lead to a file that
//! has another name, so finding a file there does not show that it has kept its name.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, FileType};
use std::path::{Component, Path, PathBuf};

use waitfold_core::Result;
use waitfold_core::error::ensure;
use waitfold_sys::platform;

use super::git::{Git, entries};
use crate::model::{names, some_of};

/// The entries of one folder.
struct Listing {
    kinds: HashMap<OsString, FileType>,
    /// The names by their folded form. Made when a name first turns out to be spelled otherwise.
    folded: Option<HashMap<Vec<String>, Vec<OsString>>>,
}

fn fold(name: &OsStr) -> Vec<String> {
    names::folded(&name.to_string_lossy())
}

impl Listing {
    fn of(folder: &Path) -> Self {
        let listed = fs::read_dir(folder).into_iter().flatten().flatten();
        let kinds = listed.filter_map(|entry| Some((entry.file_name(), entry.file_type().ok()?))).collect();
        Self { kinds, folded: None }
    }

    fn find(&mut self, folder: &Path, name: &OsStr) -> Option<(OsString, FileType)> {
        if let Some(kind) = self.kinds.get(name) {
            return Some((name.into(), *kind));
        }
        // The volume decides whether the name leads anywhere. Folding only tells to which entry.
        let kind = folder.join(name).symlink_metadata().ok()?.file_type();
        let folded = self.folded.get_or_insert_with(|| {
            let mut folded = HashMap::<_, Vec<_>>::new();
            for listed in self.kinds.keys() {
                folded.entry(fold(listed)).or_default().push(listed.clone());
            }
            folded
        });
        let lower = |name: &OsStr| name.to_string_lossy().to_lowercase();
        let alike = folded.get(&fold(name)).into_iter().flatten();
        let nearest = alike.min_by_key(|listed| (lower(listed) != lower(name), *listed));
        Some((nearest.map_or(name, OsString::as_os_str).into(), kind))
    }
}

/// Spells paths below one folder, following no link. It lists each folder once, so it does not see later changes.
pub struct Speller<'a> {
    top: &'a Path,
    listings: HashMap<PathBuf, Listing>,
}

impl<'a> Speller<'a> {
    pub fn new(top: &'a Path) -> Self {
        Self { top, listings: HashMap::new() }
    }

    /// `path`, respelled as far as it exists, and its kind if all of it does.
    fn look(&mut self, path: &Path) -> (PathBuf, Option<FileType>) {
        let mut spelled = PathBuf::new();
        let mut kind = None;
        let mut is_in_folder = true;
        for part in path.components() {
            let found = match part {
                Component::Normal(name) if is_in_folder => {
                    let folder = self.top.join(&spelled);
                    self.listings.entry(spelled.clone()).or_insert_with(|| Listing::of(&folder)).find(&folder, name)
                }
                _ => None,
            };
            spelled.push(found.as_ref().map_or(part.as_os_str(), |(name, _)| name));
            kind = found.map(|(_, kind)| kind);
            is_in_folder = kind.is_some_and(|kind| kind.is_dir());
        }
        (spelled, kind)
    }

    pub fn spell(&mut self, path: &Path) -> PathBuf {
        self.look(path).0
    }

    /// The spelling of `path`, if it is a file or a link with no link on the way to it.
    pub fn file(&mut self, path: &Path) -> Option<PathBuf> {
        let (spelled, kind) = self.look(path);
        kind.is_some_and(|kind| kind.is_file() || kind.is_symlink()).then_some(spelled)
    }
}

impl Git {
    /// The paths in `index` that have another spelling in the worktree `folder`.
    fn misspelled(&self, folder: &Path, index: &Path) -> Result<Vec<PathBuf>> {
        let ignores_case = folder.join(".GIT").symlink_metadata().is_ok();
        if !ignores_case && folder.join(".git").exists() {
            return Ok(Vec::new());
        }
        let listed = self.call("ls-files -z").on(folder, index).bytes()?;
        let mut speller = Speller::new(folder);
        let paths = entries(&listed).map(platform::path_from);
        Ok(paths.filter(|path| speller.spell(path) != *path).map(Into::into).collect())
    }

    /// Refuses a new worktree whose volume has taken two of its names for one, since a patch would delete a file.
    pub fn check_spelling(&self, folder: &Path, index: &Path) -> Result<()> {
        let misspelled = self.misspelled(folder, index)?;
        let paths: Vec<_> = misspelled.iter().map(|path| path.to_string_lossy()).collect();
        let fault = "the worktrees' volume ignores letter case, and takes these for other paths";
        let fix = "Set XDG_DATA_HOME to a folder on the checkout's volume";
        ensure(paths.is_empty(), "", format_args!("{fault}: {}. {fix}", some_of(&paths)))
    }

    /// Records in `index` the renames that change only the spelling, which `git add` misses.
    pub fn respell(&self, folder: &Path, index: &Path) -> Result<()> {
        let misspelled = self.misspelled(folder, index)?;
        if misspelled.is_empty() {
            return Ok(());
        }
        let names = misspelled.iter().map(|path| path.as_os_str().as_encoded_bytes());
        let list: Vec<u8> = names.flat_map(|name| name.iter().copied().chain([0])).collect();
        self.call("update-index --force-remove -z --stdin").on(folder, index).input(&list).bytes()?;
        self.record(folder, misspelled, index).map(drop)
    }
}
