//! A writer rings after its commit, and waiters listen. Watching the `-wal` file instead loses wake-ups: its events come
//! before the commit can be seen.
//!
//! One bell rings for every commit. If all listened to that, a write would cost as much as there are waiters, so a
//! waiter hangs a bell for each topic that it reads, and listens to those. Each is alone in a folder, as watches are on
//! folders.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use waitfold_core::{Cursor, text};
use waitfold_sys::file_events::PathWatch;
use waitfold_sys::platform::{Access, Folder};

use crate::log::{Draft, Listener, Notice, Subject};

const BELL: &str = "bell";
const TOPIC_FOLDER: &str = "bells";
/// Topics share this many bells.
const TOPIC_BELLS: u64 = 128;
/// A wait that needs more listens to the common bell.
const MOST_LISTENED_TO: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Bell {
    Topic(u64),
    Common,
}

impl Bell {
    fn of(subject: &Subject) -> Self {
        subject.topic().map_or(Self::Common, |topic| Self::Topic(text::fingerprint(topic.as_bytes()) % TOPIC_BELLS))
    }

    fn path(self, side_folder: &Path) -> PathBuf {
        match self {
            Self::Topic(number) => side_folder.join(TOPIC_FOLDER).join(number.to_string()).join(BELL),
            Self::Common => side_folder.join(BELL),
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
pub fn ring(side_folder: &Path, drafts: &[Draft], last: Cursor) {
    let Ok(side) = Folder::open(side_folder, Access::Write) else { return };
    // A store's first events get new bells, which tells those who waited on a deleted one that their cursors are void.
    if last == drafts.len() as Cursor {
        for bell in (0..TOPIC_BELLS).map(Bell::Topic).chain([Bell::Common]) {
            let _ = bell.in_folder(&side, Access::Read, |folder| folder.remove(BELL));
        }
    }
    let bells: BTreeSet<_> = drafts.iter().map(|draft| Bell::of(&draft.subject)).chain([Bell::Common]).collect();
    for bell in bells {
        // No two rings leave the same bytes, which is how a waiter with no file events can tell.
        let strike = |folder: &Folder| folder.file(BELL, Access::Write)?.write_all(&last.to_le_bytes());
        let _ = bell.in_folder(&side, Access::Read, strike);
    }
}

pub struct Listening {
    side_folder: PathBuf,
    listener: Listener,
    watches: BTreeMap<Bell, PathWatch>,
    /// Each is hung only once, or we would fight someone who deletes the store.
    hung: BTreeSet<Bell>,
    last_rings: Option<Vec<Cursor>>,
}

impl Listening {
    pub fn new(side_folder: &Path, listener: Listener) -> Self {
        let (watches, hung, last_rings) = Default::default();
        Self { side_folder: side_folder.into(), listener, watches, hung, last_rings }
    }

    fn in_folder<T>(&self, bell: Bell, access: Access, act: impl FnOnce(&Folder) -> io::Result<T>) -> io::Result<T> {
        bell.in_folder(&Folder::open(&self.side_folder, Access::Read)?, access, act)
    }

    fn listen_to(&mut self, bells: &BTreeSet<Bell>) -> bool {
        let mut earlier = std::mem::take(&mut self.watches);
        let mut is_reliable = true;
        for bell in bells {
            let new = || PathWatch::new(bell.path(&self.side_folder), self.listener.clone());
            let mut watch = earlier.remove(bell).unwrap_or_else(new);
            is_reliable &= watch.arm();
            self.watches.insert(*bell, watch);
        }
        is_reliable
    }
}

impl Notice for Listening {
    fn arm(&mut self, subjects: &mut dyn Iterator<Item = &Subject>) -> bool {
        let bells: BTreeSet<_> = subjects.map(Bell::of).collect();
        if bells.len() <= MOST_LISTENED_TO && !bells.contains(&Bell::Common) {
            for bell in &bells - &self.hung {
                if self.in_folder(bell, Access::Write, |folder| Ok(folder.file(BELL, Access::New))).is_ok() {
                    self.hung.insert(bell);
                }
            }
            // Asked again once the watches stand, since a folder that went before that raised no event.
            let all_hang = |own: &Self| bells.iter().all(|bell| own.in_folder(*bell, Access::Read, |_| Ok(())).is_ok());
            if let Some(is_reliable) = all_hang(self).then(|| self.listen_to(&bells)).filter(|_| all_hang(self)) {
                return is_reliable;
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
