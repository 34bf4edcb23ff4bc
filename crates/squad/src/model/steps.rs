//! The order in which a patch is written to a checkout, as steps that each happen whole and can each be reversed.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::names;

/// A file, a link or a folder, without its contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub is_folder: bool,
    /// Nothing for a link, and for what is new and so gets the system's default.
    pub mode: Option<u32>,
}

/// Entries by their paths from the top of the checkout.
pub type Entries = BTreeMap<PathBuf, Entry>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// Unlike a `PathBuf`, this can be stored even if it is not UTF-8.
    path: OsString,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl Step {
    pub fn path(&self) -> &Path {
        Path::new(&self.path)
    }
}

/// The steps from `old` to `new`, both of which list the folders above their files.
///
/// Deletions come last unless they make room, so that a renamed file is in the checkout at every moment. A name that
/// changes only its spelling must make room, since some volumes take both spellings for one.
pub fn plan(old: &Entries, new: &Entries) -> Vec<Step> {
    let changes_kind = |path: &&PathBuf| new.get(*path).is_some_and(|entry| entry.is_folder != old[*path].is_folder);
    let fold = |path: &PathBuf| names::folded(&path.to_string_lossy());
    let added: BTreeSet<_> = new.keys().filter(|path| !old.contains_key(*path)).map(fold).collect();
    let is_respelled = |path: &&PathBuf| !new.contains_key(*path) && added.contains(&fold(path));
    let makes_room = |path: &&PathBuf| changes_kind(path) || is_respelled(path);
    let replaced: BTreeSet<&Path> = old.keys().filter(makes_room).map(PathBuf::as_path).collect();
    let mut steps = Vec::new();
    let mut deletions = Vec::new();
    for (path, entry) in old.iter().rev() {
        let step = Step { path: path.into(), old: Some(*entry), new: None };
        if path.ancestors().any(|above| replaced.contains(above)) {
            steps.push(step);
        } else if !new.contains_key(path) {
            deletions.push(step);
        }
    }
    for (path, entry) in new {
        let earlier = old.get(path).filter(|earlier| earlier.is_folder == entry.is_folder);
        if !(entry.is_folder && earlier.is_some()) {
            steps.push(Step { path: path.into(), old: earlier.copied(), new: Some(*entry) });
        }
    }
    steps.extend(deletions);
    steps
}

/// The mode of a file that replaces one of mode `earlier`. A patch decides only whether it is executable.
pub fn mode_after(earlier: u32, is_executable: bool) -> u32 {
    let mode = earlier & 0o777;
    match (mode & 0o100 != 0, is_executable) {
        (false, true) => mode | (mode & 0o444) >> 2,
        (true, false) => mode & 0o666,
        _ => mode,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(paths: &str) -> Entries {
        let entry = |path: &str| Entry { is_folder: path.ends_with('/'), mode: None };
        paths.split(' ').map(|path| (path.trim_end_matches('/').into(), entry(path))).collect()
    }

    #[test]
    fn room_is_made_first_and_other_deletions_come_last() {
        let steps = plan(&entries("a b/ b/f c/ c/old d/ d/f"), &entries("a/ a/f b c/ c/new"));
        let show = |step: &Step| format!("{}{}", if step.new.is_some() { '+' } else { '-' }, step.path().display());
        let shown: Vec<_> = steps.iter().map(show).collect();
        assert_eq!(shown.join(" "), "-b/f -b -a +a +a/f +b +c/new -d/f -d -c/old");
    }

    #[test]
    fn a_name_goes_before_its_new_spelling_comes() {
        let steps = plan(&entries("Foo Src/ Src/a z"), &entries("foo src/ src/a"));
        let shown: Vec<_> = steps.iter().map(|step| step.path().to_string_lossy()).collect();
        assert_eq!(shown.join(" "), "Src/a Src Foo foo src src/a z");
    }

    #[test]
    fn only_those_who_could_read_a_file_may_run_it() {
        assert_eq!(mode_after(0o640, true), 0o750);
        assert_eq!(mode_after(0o4750, false), 0o640);
        assert_eq!(mode_after(0o600, false), 0o600);
    }
}
