//! Lists a checkout's files, and the paths that a snapshot cannot include.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use waitfold_core::Result;
use waitfold_core::error::{Context, ensure};
use waitfold_sys::{paths, platform};

use super::git::{REPOSITORY_MODE, UserRepo, entries};
use super::spelling::Speller;
use crate::model;
use crate::model::some_of;

/// All paths are relative to the top of the checkout.
#[derive(Default)]
pub struct FileListing {
    /// The files that git does not ignore, including those in submodules. Some may have been deleted.
    pub files: Vec<PathBuf>,
    pub excluded: ExcludedPaths,
    /// The checkout itself, as an empty path, and its submodules.
    pub repositories: Vec<PathBuf>,
}

/// Paths that worktrees lack: sparse paths, absent submodules and nested repositories. A coder who wrote there would
/// overwrite files that it never saw.
#[derive(Default)]
pub struct ExcludedPaths(BTreeSet<PathBuf>);

impl ExcludedPaths {
    pub fn check(&self, changed: &[PathBuf]) -> Result<()> {
        let is_excluded = |path: &&PathBuf| {
            let next = self.0.range::<PathBuf, _>(*path..).next();
            next.is_some_and(|next| next.starts_with(path)) || path.ancestors().any(|above| self.0.contains(above))
        };
        let paths: Vec<_> = changed.iter().filter(is_excluded).map(|path| path.to_string_lossy()).collect();
        let what = "what a sparse checkout leaves out, a submodule that is not checked out, or another repository";
        ensure(paths.is_empty(), "", format_args!("would write over {what}: {}", some_of(&paths)))
    }
}

impl FileListing {
    pub fn of(user_repo: &UserRepo) -> Result<Self> {
        let mut listing = Self::default();
        listing.add(user_repo, Path::new("")).map(|()| listing)
    }

    fn add(&mut self, user_repo: &UserRepo, top: &Path) -> Result<()> {
        let folder = paths::joined(&user_repo.checkout, top);
        let listed =
            user_repo.ask("ls-files -z -t --stage --cached --others --exclude-standard").within(&folder).bytes();
        self.repositories.push(top.into());
        let mut submodules = BTreeSet::new();
        for entry in entries(&listed.context(|| format!("cannot list {}", folder.display()))?) {
            // `? PATH` if it is untracked, and else `TAG MODE OBJECT STAGE\tPATH`.
            let name = entry.strip_prefix(b"? ").or_else(|| entry.splitn(2, |byte| *byte == b'\t').nth(1));
            let path = top.join(platform::path_from(name.unwrap_or_default()));
            let is_missing = || user_repo.checkout.join(&path).symlink_metadata().is_err();
            match entry {
                _ if path.starts_with(model::FOLDER) => {}
                [b'?', .., b'/'] => _ = self.excluded.0.insert(path),
                [b'?', ..] => self.files.push(path),
                [_, _, mode @ ..] if mode.starts_with(REPOSITORY_MODE.as_bytes()) => _ = submodules.insert(path),
                [b'S', ..] if is_missing() => _ = self.excluded.0.insert(path),
                _ => self.files.push(path),
            }
        }
        for path in submodules {
            let path = Speller::new(&user_repo.checkout).spell(&path);
            let folder = user_repo.checkout.join(&path);
            let is_top = paths::repository(&folder).is_some_and(|found| found.checkout == folder);
            if is_top && paths::real(&folder) == folder {
                self.add(user_repo, &path)?;
            } else {
                self.excluded.0.insert(path);
            }
        }
        Ok(())
    }
}
