//! Where paths really lead, and which repository they lie in.

use std::fs;
use std::path::{Component, Path, PathBuf};

use waitfold_core::repo::{self, Remote};
use waitfold_core::text;

use crate::platform;

const MAX_LINKS: usize = 40;

/// A path with its links followed, as far as it exists.
#[derive(Debug, Default)]
pub struct Resolution {
    pub real: PathBuf,
    /// The longest part of `real` that is a folder now.
    pub folder: PathBuf,
    /// Each link on the way.
    pub links: Vec<PathBuf>,
}

pub fn resolve(path: &Path) -> Resolution {
    let mut resolution = Resolution::default();
    resolution.follow(path);
    resolution.respell();
    resolution
}

pub fn real(path: &Path) -> PathBuf {
    resolve(path).real
}

/// As `Path::join` for a relative `rest`, but with no separator at the end if that is empty or ends in one.
pub fn joined(folder: &Path, rest: &Path) -> PathBuf {
    folder.components().chain(rest.components()).collect()
}

impl Resolution {
    /// Where names ignore letter case, paths can be compared only as the file system spells them.
    fn respell(&mut self) {
        let (Some(folder), Ok(rest)) =
            (platform::canonical_spelling(&self.folder), self.real.strip_prefix(&self.folder))
        else {
            return;
        };
        let real = joined(&folder, rest);
        (self.real, self.folder) = (platform::canonical_spelling(&real).unwrap_or(real), folder);
    }

    fn follow(&mut self, path: &Path) {
        for part in path.components() {
            let exists_so_far = self.real == self.folder;
            match part {
                Component::CurDir => continue,
                Component::ParentDir => drop(self.real.pop()),
                // A drive with no root yet names a device, or its working folder.
                Component::Prefix(drive) => {
                    (self.real, self.folder) = (drive.as_os_str().into(), drive.as_os_str().into());
                    continue;
                }
                _ => self.real.push(part),
            }
            if !exists_so_far && !self.folder.starts_with(&self.real) {
                continue;
            }
            match fs::symlink_metadata(&self.real) {
                Ok(found) if found.is_dir() => self.folder.clone_from(&self.real),
                Ok(found) if found.is_symlink() && self.links.len() < MAX_LINKS => {
                    let Ok(target) = fs::read_link(&self.real) else { continue };
                    self.links.push(self.real.clone());
                    self.real.pop();
                    self.follow(&target);
                }
                _ => {}
            }
        }
    }
}

pub struct Repository {
    /// The top of the worktree.
    pub checkout: PathBuf,
    /// A path that identifies the repository, the same for all its worktrees.
    pub shared: PathBuf,
    /// The git folder that holds the config.
    pub git_folder: PathBuf,
}

impl Repository {
    fn config(&self) -> String {
        short_text(&self.git_folder.join("config")).unwrap_or_default()
    }

    /// The ignore patterns that no other clone gets.
    pub fn exclude_file(&self) -> PathBuf {
        self.git_folder.join("info/exclude")
    }

    /// The top of each worktree, all of which share the exclude file.
    pub fn worktrees(&self) -> Vec<PathBuf> {
        let mut tops = vec![self.checkout.clone(), self.shared.clone()];
        for entry in self.git_folder.join("worktrees").read_dir().into_iter().flatten().flatten() {
            if let Some(marker) = short_text(&entry.path().join("gitdir")) {
                tops.push(real(&entry.path().join(marker.trim()).with_file_name("")));
            }
        }
        tops.sort();
        tops.dedup();
        tops
    }

    /// A name from the repository's remote, which is the same in every clone.
    pub fn remote_name(&self) -> Option<String> {
        repo::remote_name(&self.config())
    }
}

/// The git repository that holds `folder`. Found without running git, which would take longer than a whole wait.
pub fn repository(folder: &Path) -> Option<Repository> {
    folder.ancestors().find_map(|checkout| {
        let marker = checkout.join(".git");
        let (git_folder, shared) = if fs::metadata(&marker).ok()?.is_dir() {
            // Sandboxes mount an empty `.git` to keep one from being made.
            marker.join("HEAD").exists().then(|| (marker, checkout.to_owned()))?
        } else {
            let own = checkout.join(short_text(&marker)?.strip_prefix("gitdir:")?.trim());
            let common = short_text(&own.join("commondir")).map(|common| real(&own.join(common.trim())));
            let git_folder = common.clone().unwrap_or(own);
            let shared = match common {
                Some(common) if common.ends_with(".git") => common.parent()?.into(),
                other => other.unwrap_or_else(|| checkout.into()),
            };
            (git_folder, shared)
        };
        Some(Repository { checkout: checkout.into(), shared, git_folder })
    })
}

/// The remotes of the repository that holds `folder`, likewise found without running git.
pub fn remotes(folder: &Path) -> Vec<Remote> {
    repository(folder).map_or(Vec::new(), |repository| repo::remotes(&repository.config()))
}

fn short_text(path: &Path) -> Option<String> {
    use std::io::Read;
    let mut bytes = Vec::new();
    platform::open_regular(path).ok()?.take(1 << 20).read_to_end(&mut bytes).ok()?;
    Some(text::decode(&bytes).into())
}
