//! Carries out the steps of a patch in a checkout, or reverses them.
//!
//! Each file is made beside its place, with its final mode, and then renamed. A step is taken only if the path holds
//! just what the step expects, so an edit of the user's is left alone. No link is followed.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use waitfold_core::error::{Context, ensure};
use waitfold_core::{Error, Result};
use waitfold_sys::platform::{FolderEntry, Node};

use super::spelling::Speller;
use crate::model::steps::{self, Entries, Entry, Step};

pub struct Rewrite<'a> {
    pub checkout: &'a Path,
    /// A folder with copies of the files as they were.
    pub old: &'a Path,
    /// A folder with the files as the patch leaves them.
    pub new: &'a Path,
    /// The name that each file has until it is complete.
    pub draft: &'a str,
}

/// What a path holds on one side of a step.
struct Version {
    node: Node,
    mode: Option<u32>,
}

/// A volume's cache can still list a file that has just been removed under another spelling.
fn read_entry(folder_entry: &FolderEntry) -> io::Result<Option<Node>> {
    match folder_entry.read() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        found => found,
    }
}

fn read(top: &Path, path: &Path) -> io::Result<Option<Node>> {
    match FolderEntry::find(top, path)? {
        Some(folder_entry) => read_entry(&folder_entry),
        None => Ok(None),
    }
}

fn version(copies: &Path, path: &Path, entry: Option<Entry>) -> io::Result<Option<Version>> {
    let Some(Entry { is_folder, mode }) = entry else { return Ok(None) };
    let node = if is_folder {
        Node::Folder { mode: mode.unwrap_or_default() }
    } else {
        read(copies, path)?.ok_or_else(|| io::Error::other(format!("its copy in {} is gone", copies.display())))?
    };
    Ok(Some(Version { node, mode }))
}

fn is_same(found: Option<&Node>, expected: Option<&Version>) -> bool {
    let (Some(found), Some(expected)) = (found, expected) else { return found.is_none() && expected.is_none() };
    match (found, &expected.node) {
        (Node::Folder { .. }, Node::Folder { .. }) => true,
        (Node::File { bytes, mode }, Node::File { bytes: wanted, .. }) => {
            bytes == wanted && expected.mode.is_none_or(|wanted| wanted == *mode)
        }
        (found, wanted) => found == wanted,
    }
}

/// The `files`, and the folders above them.
fn places<'a>(files: &[&'a Path]) -> HashSet<&'a Path> {
    files.iter().flat_map(|path| path.ancestors()).filter(|place| place.file_name().is_some()).collect()
}

impl Rewrite<'_> {
    /// The steps from `old_files` to `new_files`. `renames` has the old path of each renamed file, whose mode it keeps.
    pub fn plan(
        &self,
        old_files: &[&Path],
        new_files: &[&Path],
        renames: &HashMap<PathBuf, PathBuf>,
    ) -> Result<Vec<Step>> {
        let look = |top: &Path, path: &Path| read(top, path).context(|| format!("cannot read {}", path.display()));
        let mut old = Entries::new();
        let mut new = Entries::new();
        for &path in old_files {
            let mode = match look(self.checkout, path)? {
                Some(Node::File { mode, .. }) => Some(mode),
                _ => None,
            };
            old.insert(path.into(), Entry { is_folder: false, mode });
        }
        let old_places = places(old_files);
        let new_places = places(new_files);
        let mut speller = Speller::new(self.checkout);
        for &path in old_places.union(&new_places) {
            // If the patch gives a folder a new spelling, the old folder must not pass for the new one.
            let spelled = speller.spell(path);
            let is_new_spelling = spelled != path && old_places.contains(&*spelled) && !new_places.contains(&*spelled);
            if !is_new_spelling && let Some(Node::Folder { mode }) = look(self.checkout, path)? {
                old.insert(path.into(), Entry { is_folder: true, mode: Some(mode) });
            }
        }
        for &path in new_files {
            let earlier = old
                .get(renames.get(path).map_or(path, PathBuf::as_path))
                .filter(|entry| !entry.is_folder)
                .and_then(|entry| entry.mode);
            let mode = match look(self.new, path)? {
                Some(Node::File { mode, .. }) => earlier.map(|earlier| steps::mode_after(earlier, mode & 0o100 != 0)),
                Some(Node::Link(_)) => None,
                _ => return Err(Error::new(format_args!("no patch can make {}", path.display()))),
            };
            new.insert(path.into(), Entry { is_folder: false, mode });
            for above in path.ancestors().skip(1).filter(|above| above.file_name().is_some()) {
                new.insert(above.into(), Entry { is_folder: true, mode: None });
            }
        }
        Ok(steps::plan(&old, &new))
    }

    /// Stops at the first step that fails.
    pub fn perform(&self, steps: &[Step]) -> Result<()> {
        for step in steps {
            let path = step.path();
            let take = || self.replace(path, version(self.old, path, step.old)?, version(self.new, path, step.new)?);
            let is_taken = take().context(|| format!("cannot write {}", path.display()))?;
            ensure(is_taken, "", format_args!("{} was changed meanwhile, or is in the way", path.display()))?;
        }
        Ok(())
    }

    /// Reverses the steps that were taken, and can itself be repeated. Gives the files that someone else has changed.
    pub fn undo(&self, steps: &[Step]) -> Result<Vec<String>> {
        let cannot = |path: &Path, cause| Error::new(format_args!("cannot restore {}: {cause}", path.display()));
        let originals: HashSet<_> = steps.iter().filter(|step| step.old.is_some()).map(Step::path).collect();
        let mut speller = Speller::new(self.checkout);
        for step in steps.iter().rev() {
            let path = step.path();
            // Until a name has got its new spelling, that leads to the original, which must stay.
            let spelled = speller.spell(path);
            let is_original = step.old.is_none() && spelled != path && originals.contains(&*spelled);
            let reverse = || {
                if let Some(folder_entry) = FolderEntry::find(self.checkout, path)? {
                    folder_entry.beside(self.draft)?.remove()?;
                }
                if is_original {
                    return Ok(false);
                }
                self.replace(path, version(self.new, path, step.new)?, version(self.old, path, step.old)?)
            };
            reverse().map_err(|cause| cannot(path, cause))?;
        }
        let mut seen = HashSet::new();
        let mut edited = Vec::new();
        let mut speller = Speller::new(self.checkout);
        // A path can have two steps, and only the first records its original contents.
        for step in steps.iter().filter(|step| seen.insert(step.path())) {
            let is_other_spelling = step.old.is_none() && speller.spell(step.path()) != step.path();
            if !is_other_spelling && self.is_edited(step).map_err(|cause| cannot(step.path(), cause))? {
                edited.push(step.path().to_string_lossy().into());
            }
        }
        Ok(edited)
    }

    fn is_edited(&self, step: &Step) -> io::Result<bool> {
        let found = read(self.checkout, step.path())?;
        let old = version(self.old, step.path(), step.old)?;
        let is_new_folder = old.is_none() && matches!(found, Some(Node::Folder { .. }));
        Ok(!is_new_folder && !is_same(found.as_ref(), old.as_ref()))
    }

    /// Renames a folder that is at `path` under another spelling. It is still there if it holds ignored files.
    fn respell_folder(&self, path: &Path, wanted: &FolderEntry) -> io::Result<bool> {
        let spelled = Speller::new(self.checkout).spell(path);
        match FolderEntry::find(self.checkout, &spelled)? {
            Some(found) if spelled.file_name() != path.file_name() => found.rename_to(wanted).map(|()| true),
            _ => Ok(false),
        }
    }

    /// Replaces `from` with `to` at `path`. Returns `false`, with no change, if `path` holds something else.
    fn replace(&self, path: &Path, from: Option<Version>, to: Option<Version>) -> io::Result<bool> {
        let Some(folder_entry) = FolderEntry::find(self.checkout, path)? else { return Ok(false) };
        let found = read_entry(&folder_entry)?;
        if let (None, Some(Node::Folder { .. }), Some(Version { node: Node::Folder { .. }, .. })) = (&from, &found, &to)
        {
            return self.respell_folder(path, &folder_entry);
        }
        if !is_same(found.as_ref(), from.as_ref()) {
            return Ok(false);
        }
        if let Some(Version { node, mode }) = to {
            let draft = folder_entry.beside(self.draft)?;
            draft.create(&node, mode)?;
            draft.rename_to(&folder_entry)?;
        } else if let Err(cause) = folder_entry.remove() {
            // A folder goes only if it is empty and free to go.
            let is_folder = matches!(from, Some(Version { node: Node::Folder { .. }, .. }));
            let may_stay = [ErrorKind::DirectoryNotEmpty, ErrorKind::PermissionDenied, ErrorKind::ResourceBusy];
            if !(is_folder && may_stay.contains(&cause.kind())) {
                return Err(cause);
            }
        }
        Ok(true)
    }
}
