//! Change notification through files. A *bell* is a small file that a writer overwrites ("rings") after its commit, and
//! that waiters watch. Watching the `-wal` file instead loses wake-ups: its events come before the commit is visible.
//!
//! The common bell rings for every commit. So that a write does not wake every waiter, a waiter creates and watches a
//! bell for each topic that it reads. Each bell has its own folder, because watches are on folders.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use waitfold_core::{Cursor, text};
use waitfold_sys::file_events::PathWatch;
use waitfold_sys::platform::{Access, Folder};
use waitfold_sys::trace::Trace;

use crate::log::{Draft, Listener, Notice, Subject};

const BELL: &str = "bell";
const TOPIC_FOLDER: &str = "bells";
/// Topics share this many bells.
const TOPIC_BELLS: u64 = 128;
/// A wait that needs more listens to the common bell.
const MAX_LISTENED_TO: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Bell {
    Topic(u64),
    Common,
}

impl Bell {
    fn of(subject: &Subject) -> Self {
        subject.topic().map_or(Self::Common, |topic| Self::Topic(text::fingerprint(topic.as_bytes()) % TOPIC_BELLS))
    }

    fn path(self, data_folder: &Path) -> PathBuf {
        match self {
            Self::Topic(number) => data_folder.join(TOPIC_FOLDER).join(number.to_string()).join(BELL),
            Self::Common => data_folder.join(BELL),
        }
    }

    fn in_folder<T>(self, side: &Folder, access: Access, act: impl FnOnce(&Folder) -> io::Result<T>) -> io::Result<T> {
        match self {
            Self::Topic(number) => act(&side.folder(TOPIC_FOLDER, access)?.folder(&number.to_string(), access)?),
            Self::Common => act(side),
        }
    }
}

/// Waiters also look again by themselves, so a bell that cannot ring costs only time.
pub fn ring(data_folder: &Path, drafts: &[Draft], last: Cursor) {
    let Some(side) = Folder::open(data_folder, Access::Write).or_trace("open the folder of the bells") else { return };
    // Replace the bells on a store's first write. That tells waiters on a deleted store that their cursors are invalid.
    if last == drafts.len() as Cursor {
        for bell in (0..TOPIC_BELLS).map(Bell::Topic).chain([Bell::Common]) {
            trace_unless_missing(bell.in_folder(&side, Access::Read, |folder| folder.remove(BELL)), "remove a bell");
        }
    }
    let bells: BTreeSet<_> = drafts.iter().map(|draft| Bell::of(&draft.subject)).chain([Bell::Common]).collect();
    for bell in bells {
        // Write the cursor, so that a waiter with no file events can detect the change by reading.
        let write_cursor = |folder: &Folder| folder.file(BELL, Access::Write)?.write_all(&last.to_le_bytes());
        trace_unless_missing(bell.in_folder(&side, Access::Read, write_cursor), "ring a bell");
    }
}

/// A topic has no bell until someone waits on it, so a missing bell is no error.
fn trace_unless_missing(result: io::Result<()>, doing: &str) {
    if !result.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound) {
        result.or_trace(doing);
    }
}

pub struct BellWatch {
    data_folder: PathBuf,
    listener: Listener,
    watches: BTreeMap<Bell, PathWatch>,
    /// The bells that we have created. Each is created only once, so as not to fight someone who deletes the store.
    created: BTreeSet<Bell>,
    last_rings: Option<Vec<Cursor>>,
}

impl BellWatch {
    pub fn new(data_folder: &Path, listener: Listener) -> Self {
        let (watches, created, last_rings) = Default::default();
        Self { data_folder: data_folder.into(), listener, watches, created, last_rings }
    }

    fn in_folder<T>(&self, bell: Bell, access: Access, act: impl FnOnce(&Folder) -> io::Result<T>) -> io::Result<T> {
        bell.in_folder(&Folder::open(&self.data_folder, Access::Read)?, access, act)
    }

    fn listen_to(&mut self, bells: &BTreeSet<Bell>) -> bool {
        let mut earlier = std::mem::take(&mut self.watches);
        let mut is_reliable = true;
        for bell in bells {
            let new = || PathWatch::new(bell.path(&self.data_folder), self.listener.clone());
            let mut watch = earlier.remove(bell).unwrap_or_else(new);
            is_reliable &= watch.arm();
            self.watches.insert(*bell, watch);
        }
        is_reliable
    }
}

impl Notice for BellWatch {
    fn arm(&mut self, subjects: &mut dyn Iterator<Item = &Subject>) -> bool {
        let bells: BTreeSet<_> = subjects.map(Bell::of).collect();
        if bells.len() <= MAX_LISTENED_TO && !bells.contains(&Bell::Common) {
            for bell in &bells - &self.created {
                if self.in_folder(bell, Access::Write, |folder| Ok(folder.file(BELL, Access::New))).is_ok() {
                    self.created.insert(bell);
                }
            }
            // Check again once the watches are placed, since a folder removed before that raised no event.
            let all_exist =
                |own: &Self| bells.iter().all(|bell| own.in_folder(*bell, Access::Read, |_| Ok(())).is_ok());
            if all_exist(self) {
                let is_reliable = self.listen_to(&bells);
                if all_exist(self) {
                    return is_reliable;
                }
            }
        }
        self.listen_to(&[Bell::Common].into())
    }

    fn may_have_news(&mut self) -> bool {
        let read = |folder: &Folder| {
            let mut bytes = [0; size_of::<Cursor>()];
            folder.file(BELL, Access::Read)?.read(&mut bytes).map(|_| Cursor::from_le_bytes(bytes))
        };
        let rings = self.watches.keys().map(|bell| self.in_folder(*bell, Access::Read, read).ok()).collect();
        std::mem::replace(&mut self.last_rings, rings).is_none_or(|earlier| Some(earlier) != self.last_rings)
    }
}
