//! Which slots want to hear of which paths, subjects and times.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use waitfold_core::plan::Slot;
use waitfold_core::{Cursor, Result, span};
use waitfold_store::log::{Change, Log, Notice, Subject};
use waitfold_store::store::Store;
use waitfold_sys::file_events::{self, PathWatch};

use super::inbox::{Inbox, Mail};
use super::look::Wants;

/// The log and the paths are looked at this often anyway: a writer may die before it notifies its readers, and some
/// file systems raise no events.
const RECHECK: Duration = Duration::from_secs(2);
/// More slots than this take turns at that, so that a large wait is as idle as a small one.
const RECHECKED_AT_ONCE: usize = 16;
/// Every slot has its turn within this many.
const MAX_TURNS: usize = 30;
/// For what is known to raise no events, as when the system has no watches left.
const POLL: Duration = Duration::from_millis(100);
/// Each polled slot stretches the poll by this much, so that thousands of them do not keep a core busy.
const POLL_PER_SLOT: Duration = Duration::from_micros(100);
/// Past this many new events, and as many again for each subject, it is cheaper to look at every subject.
const CHANGES_READ: usize = 16;

#[derive(Default)]
struct Interest {
    wants: Wants,
    watches: Vec<PathWatch>,
}

pub struct Interests {
    inbox: Arc<Inbox>,
    slots: Vec<Interest>,
    by_subject: HashMap<Subject, BTreeSet<Slot>>,
    timers: BTreeSet<(Timestamp, Slot)>,
    unarmed: BTreeSet<Slot>,
    polled: BTreeSet<Slot>,
    notice: Option<Box<dyn Notice>>,
    is_log_armed: bool,
    is_log_polled: bool,
    pub log_cursor: Option<Cursor>,
    next_recheck: Instant,
    rechecks: usize,
    next_poll: Instant,
}

impl Interests {
    pub fn new(slots: usize, inbox: Arc<Inbox>, now: Instant) -> Self {
        Self {
            inbox,
            slots: std::iter::repeat_with(Interest::default).take(slots).collect(),
            by_subject: HashMap::new(),
            timers: BTreeSet::new(),
            unarmed: BTreeSet::new(),
            polled: BTreeSet::new(),
            notice: None,
            is_log_armed: false,
            is_log_polled: false,
            log_cursor: None,
            next_recheck: now + RECHECK,
            rechecks: 0,
            next_poll: now,
        }
    }

    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    pub fn note(&mut self, slot: Slot, wants: Wants) {
        let earlier = &self.slots[slot].wants;
        if earlier.paths != wants.paths {
            self.unarmed.insert(slot);
        }
        if earlier.subjects != wants.subjects {
            let known = self.by_subject.len();
            for subject in &earlier.subjects {
                if let Some(slots) = self.by_subject.get_mut(subject) {
                    slots.remove(&slot);
                }
            }
            for subject in &wants.subjects {
                self.by_subject.entry(subject.clone()).or_default().insert(slot);
            }
            self.is_log_armed &= self.by_subject.len() == known;
        }
        if let Some(at) = earlier.again_at {
            self.timers.remove(&(at, slot));
        }
        self.timers.extend(wants.again_at.map(|at| (at, slot)));
        self.slots[slot].wants = wants;
    }

    /// Places the watches that are missing. This is put off until the wait is about to sleep, as most never do. What
    /// happened before a watch stood raised no event, so those slots are posted for another look.
    pub fn arm(&mut self, store: &Store) {
        for slot in std::mem::take(&mut self.unarmed) {
            let Interest { wants, watches } = &mut self.slots[slot];
            let mut earlier = std::mem::take(watches);
            let mut watch = |path: &PathBuf| match earlier.iter().position(|watch| watch.path == *path) {
                Some(kept) => earlier.swap_remove(kept),
                None => {
                    let inbox = self.inbox.clone();
                    PathWatch::new(path.clone(), Arc::new(move |change| inbox.path_changed(slot, change)))
                }
            };
            *watches = wants.paths.iter().map(&mut watch).collect();
            let is_reliable = watches.iter_mut().map(PathWatch::arm).fold(true, |all, this| all & this);
            if is_reliable {
                self.polled.remove(&slot)
            } else {
                self.polled.insert(slot)
            };
            self.inbox.path_changed(slot, Change::Content);
        }
        if !self.is_log_armed
            && !self.by_subject.is_empty()
            && let Ok(log) = store.log()
        {
            let inbox = self.inbox.clone();
            let notice =
                self.notice.get_or_insert_with(|| log.notice(Arc::new(move |change| inbox.log_changed(change))));
            (self.is_log_armed, self.is_log_polled) = (true, !notice.arm(&mut self.by_subject.keys()));
            self.inbox.log_changed(Change::Content);
        }
    }

    /// How long nothing is due.
    pub fn quiet_for(&self, now: Timestamp, monotonic: Instant) -> Duration {
        let timer = self.timers.first().map(|(at, _)| span::between(now, *at));
        let poll = (self.is_log_polled || !self.polled.is_empty()).then_some(self.next_poll);
        let until = poll.map_or(self.next_recheck, |poll| poll.min(self.next_recheck));
        // Never longer than a recheck, since this sleep may not count the time that a laptop's lid is shut.
        timer.unwrap_or(RECHECK).min(RECHECK).min(until.saturating_duration_since(monotonic))
    }

    /// The slots to look at now.
    pub fn due(&mut self, mail: &mut Mail, now: Timestamp, monotonic: Instant, store: &Store) -> BTreeSet<Slot> {
        let mut due = std::mem::take(&mut mail.changed);
        self.unarmed.append(&mut mail.moved);
        self.is_log_armed &= mail.log != Some(Change::Moved);
        due.extend(self.timers.iter().take_while(|(at, _)| *at <= now).map(|(_, slot)| *slot));
        let is_poll = monotonic >= self.next_poll;
        let is_recheck = monotonic >= self.next_recheck;
        if is_poll {
            due.extend(&self.polled);
            self.next_poll = monotonic + POLL + POLL_PER_SLOT * self.polled.len() as u32;
        }
        if is_recheck {
            file_events::audit();
            let turns = self.slots.len().div_ceil(RECHECKED_AT_ONCE).clamp(1, MAX_TURNS);
            let in_turn = (self.rechecks % turns..self.slots.len()).step_by(turns);
            due.extend(in_turn.filter(|slot| !self.slots[*slot].wants.paths.is_empty()));
            self.rechecks += 1;
            self.unarmed.extend(&self.polled);
            self.is_log_armed &= !self.is_log_polled;
            self.next_recheck = monotonic + RECHECK;
        }
        let has_rung =
            is_poll && self.is_log_polled && self.notice.as_mut().is_some_and(|notice| notice.may_have_news());
        if !self.by_subject.is_empty() && (mail.log.is_some() || is_recheck || has_rung) {
            // If the log's notifications have moved or cannot be watched, the store may be new, with cursors from 1 again.
            let is_followed = mail.log != Some(Change::Moved)
                && !(is_recheck && self.is_log_polled)
                && store.log().and_then(|log| self.add_log_news(log, has_rung || mail.log.is_some(), &mut due))
                    == Ok(true);
            if !is_followed {
                self.log_cursor = None;
                due.extend(self.by_subject.values().flatten());
            }
        }
        due
    }

    /// Adds the slots whose subjects have new events. Says `false` if our place in the log is lost, or too far back.
    fn add_log_news(&mut self, log: &dyn Log, is_announced: bool, due: &mut BTreeSet<Slot>) -> Result<bool> {
        let Some(cursor) = &mut self.log_cursor else { return Ok(false) };
        if !is_announced && log.head()? == *cursor {
            return Ok(true);
        }
        let limit = CHANGES_READ * (1 + self.by_subject.len());
        let changes = log.changes(*cursor, limit)?;
        let Some((last, _)) = changes.last() else { return Ok(log.head()? >= *cursor) };
        let prefixes: BTreeSet<_> = changes.iter().flat_map(|(_, subject)| subject.prefixes()).collect();
        due.extend(prefixes.into_iter().filter_map(|prefix| self.by_subject.get(prefix)).flatten());
        due.extend(self.by_subject.get(&Subject::root()).into_iter().flatten());
        *cursor = *last;
        Ok(changes.len() < limit)
    }
}
