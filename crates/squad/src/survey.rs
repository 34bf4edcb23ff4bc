//! Which files a checkout has, and which paths it claims without having them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use waitfold_core::Result;
use waitfold_core::error::{Context, ensure};
use waitfold_sys::{paths, platform};

use super::git::{Origin, REPOSITORY_MODE, entries};
use crate::model;
use crate::model::some_of;

/// Its paths are from the top of the checkout.
#[derive(Default)]
pub struct Survey {
    /// Those that git does not ignore, a submodule's among them. Some may have been deleted.
    pub files: Vec<PathBuf>,
    pub unseen: Unseen,
}

/// What no worktree has, so that a coder who writes there would replace what it has never seen.
#[derive(Default)]
pub struct Unseen(BTreeSet<PathBuf>);

impl Unseen {
    pub fn check(&self, changed: &[PathBuf]) -> Result<()> {
        let is_unseen = |path: &&PathBuf| {
            let next = self.0.range::<PathBuf, _>(*path..).next();
            next.is_some_and(|next| next.starts_with(path)) || path.ancestors().any(|above| self.0.contains(above))
        };
        let paths: Vec<_> = changed.iter().filter(is_unseen).map(|path| path.to_string_lossy()).collect();
        let what = "what a sparse checkout leaves out, a submodule that is not checked out, or another repository";
        ensure(paths.is_empty(), "", format_args!("would write over {what}: {}", some_of(&paths)))
    }
}

impl Survey {
    pub fn of(origin: &Origin) -> Result<Self> {
        let mut survey = Self::default();
        survey.add(origin, Path::new("")).map(|()| survey)
    }

    fn add(&mut self, origin: &Origin, top: &Path) -> Result<()> {
        let folder: PathBuf = origin.checkout.components().chain(top.components()).collect();
        let listed = origin.ask("ls-files -z -t --stage --cached --others --exclude-standard").within(&folder).bytes();
        let mut submodules = BTreeSet::new();
        for entry in entries(&listed.context(|| format!("cannot list {}", folder.display()))?) {
            // `? PATH` if it is untracked, and else `TAG MODE OBJECT STAGE\tPATH`.
            let name = entry.strip_prefix(b"? ").or_else(|| entry.splitn(2, |byte| *byte == b'\t').nth(1));
            let path = top.join(platform::path_from(name.unwrap_or_default()));
            let is_missing = || origin.checkout.join(&path).symlink_metadata().is_err();
            match entry {
                _ if path.starts_with(model::FOLDER) => {}
                [b'?', .., b'/'] => _ = self.unseen.0.insert(path),
                [b'?', ..] => self.files.push(path),
                [_, _, mode @ ..] if mode.starts_with(REPOSITORY_MODE.as_bytes()) => _ = submodules.insert(path),
                [b'S', ..] if is_missing() => _ = self.unseen.0.insert(path),
                _ => self.files.push(path),
            }
        }
        for path in submodules {
            let folder = origin.checkout.join(&path);
            let is_top = paths::repository(&folder).is_some_and(|found| found.checkout == folder);
            if is_top && paths::real(&folder) == folder {
                self.add(origin, &path)?;
            } else {
                self.unseen.0.insert(path);
            }
        }
        Ok(())
    }
}
