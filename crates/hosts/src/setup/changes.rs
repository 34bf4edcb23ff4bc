//! Changes to several files, made in order, and all or not at all.

use std::collections::BTreeSet;
use std::fs;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use waitfold_core::error::Context;
use waitfold_core::{Error, Result};
use waitfold_sys::files::{self, Staged};
use waitfold_sys::trace::Trace;
use waitfold_sys::{paths, platform};

use super::format::error_at;

/// Marks a folder that existed, empty, before set-up. Removal deletes any other folder that it empties.
const KEEP: &str = ".waitfold-keep";

pub struct Change {
    /// With links followed.
    pub path: PathBuf,
    /// The path as the user knows it.
    named: PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
    pub is_backup: bool,
}

impl Change {
    /// Why the file must be left alone. A rename could replace a read-only file, but its owner does not want that.
    fn read_only(&self) -> Option<String> {
        let is_locked = |file: fs::Metadata| file.permissions().readonly() || !platform::is_writable(&self.path);
        let folder = self.path.ancestors().skip(1).find(|folder| folder.exists())?;
        let link = match self.named.is_symlink() {
            true => format!(" (a link to {})", self.path.display()),
            false => String::new(),
        };
        let named = self.named.display();
        if self.path.metadata().is_ok_and(is_locked) {
            Some(format!("{named}{link} is read-only"))
        } else if !platform::is_writable(folder) {
            Some(format!("{named}{link} is in a read-only folder, {}", folder.display()))
        } else {
            None
        }
    }

    fn stage(&self) -> Result<Option<Staged>> {
        let stage = if self.is_backup { Staged::private } else { Staged::new };
        self.after.as_ref().map(|text| stage(&self.path, text.as_bytes())).transpose()
    }

    fn commit(&self, staged: Option<Staged>) -> Result<()> {
        // A running host rewrites its own config.
        if !self.is_backup && read(&self.path)? != self.before {
            return Err(Error::new(format_args!("{} was changed meanwhile: try again", self.path.display())));
        }
        staged.map_or_else(|| remove(&self.path), Staged::commit)
    }

    fn undo(&self) -> Result<()> {
        self.before.as_ref().map_or_else(|| remove(&self.path), |text| files::replace(&self.path, text.as_bytes()))
    }
}

fn remove(path: &Path) -> Result<()> {
    fs::remove_file(path).context(|| format!("cannot remove {}", path.display()))
}

/// Strictly UTF-8, since every byte has to be written back as it was.
pub fn read(path: &Path) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    match platform::open_regular(path).and_then(|mut file| file.read_to_end(&mut bytes)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.context(|| format!("cannot read {}", path.display()))?,
    };
    let text = String::from_utf8(bytes)
        .map_err(|cause| error_at(cause.as_bytes(), cause.utf8_error().valid_up_to(), "is not saved as UTF-8"));
    text.map(Some).context(|| path.display())
}

#[derive(Default)]
pub struct Changes {
    list: Vec<Change>,
    /// Folders to make for their owner only.
    pub private_folders: Vec<PathBuf>,
    /// Folders to remove, with their parents, as far as they end up empty.
    pub vacated: BTreeSet<PathBuf>,
}

impl Changes {
    /// The file's contents after the changes planned so far. Two hosts may share a file through a link.
    pub fn read(&self, path: &Path) -> Result<Option<String>> {
        let real = paths::real(path);
        self.list
            .iter()
            .find(|change| change.path == real)
            .map_or_else(|| read(path), |change| Ok(change.after.clone()))
    }

    pub fn write(&mut self, path: &Path, after: Option<String>) -> Result<()> {
        let real = paths::real(path);
        match self.list.iter_mut().find(|change| change.path == real) {
            Some(change) => change.after = after,
            None => {
                self.list.push(Change { before: read(path)?, path: real, named: path.into(), after, is_backup: false })
            }
        }
        Ok(())
    }

    pub fn touches(&self, path: &Path) -> bool {
        let real = paths::real(path);
        self.list.iter().any(|change| change.path == real && change.before != change.after)
    }

    /// Writes or deletes a backup, unless this run has already planned a change to it.
    pub fn back_up(&mut self, path: PathBuf, after: Option<String>) {
        if self.list.iter().all(|change| change.path != path) {
            let before = read(&path).or_trace("read a backup").flatten();
            self.list.push(Change { before, named: path.clone(), path, after, is_backup: true });
        }
    }

    pub fn pending(&self) -> impl Iterator<Item = &Change> {
        let has_effect = |change: &&Change| change.before != change.after;
        let is_needed = self.list.iter().filter(has_effect).any(|change| !change.is_backup || change.after.is_none());
        self.list.iter().filter(move |change| is_needed && has_effect(change))
    }

    /// A sentence for each file that is to change, and is read-only.
    pub fn read_only(&self) -> impl Iterator<Item = String> {
        self.pending().filter(|change| !change.is_backup).filter_map(Change::read_only)
    }

    /// `roots` are never marked or removed.
    pub fn apply(&self, roots: &[PathBuf]) -> Result<()> {
        let written = self.pending().filter(|change| change.after.is_some()).map(|change| &change.path);
        let missing =
            written.chain(&self.private_folders).flat_map(|path| path.ancestors().take_while(|path| !path.exists()));
        let new: BTreeSet<_> = missing.collect();
        let is_empty = |folder: &&Path| folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        let found_empty: BTreeSet<_> = new.iter().filter_map(|path| path.parent()).filter(is_empty).collect();

        if let Err(error) = self.commit() {
            for folder in new.iter().rev() {
                fs::remove_dir(folder).or_trace("remove a new folder");
            }
            return Err(error);
        }
        for folder in found_empty.into_iter().filter(|folder| roots.iter().all(|root| root != folder)) {
            fs::File::create_new(folder.join(KEEP)).or_trace("mark a folder to keep");
        }
        // Going backwards in sort order visits each folder before its parent.
        let mut vacated = self.vacated.clone();
        while let Some(folder) = vacated.pop_last() {
            if !roots.contains(&folder)
                && fs::remove_file(folder.join(KEEP)).is_err()
                && fs::remove_dir(&folder).is_ok()
            {
                vacated.extend(folder.parent().map(Into::into));
            }
        }
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        for folder in &self.private_folders {
            platform::create_private_folders(folder).context(|| format!("cannot make {}", folder.display()))?;
        }
        let staged = self.pending().map(Change::stage).collect::<Result<Vec<_>>>()?;
        let mut done = Vec::new();
        for (change, staged) in self.pending().zip(staged) {
            if let Err(error) = change.commit(staged) {
                let stuck = done.into_iter().rev().filter_map(|change: &Change| change.undo().err());
                return Err(stuck.fold(error, |error, also| Error::new(format_args!("{error}; while undoing, {also}"))));
            }
            done.push(change);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_failure_undoes_what_came_before() {
        let folder = tempfile::tempdir().unwrap();
        let [edited, removed, made, raced] =
            ["edited", "removed", "new/made", "raced"].map(|name| folder.path().join(name));
        let mut changes = Changes::default();
        for path in [&edited, &removed, &raced] {
            fs::write(path, "old").unwrap();
        }
        for (path, after) in [(&edited, Some("new")), (&removed, None), (&made, Some("new")), (&raced, Some("new"))] {
            changes.write(path, after.map(Into::into)).unwrap();
        }
        fs::write(&raced, "the host's").unwrap();

        assert!(changes.apply(&[]).unwrap_err().message.contains("was changed meanwhile"));
        assert_eq!(
            [edited, removed, raced].map(|path| fs::read_to_string(path).unwrap()),
            ["old", "old", "the host's"]
        );
        assert_eq!(folder.path().read_dir().unwrap().count(), 3);
    }
}
