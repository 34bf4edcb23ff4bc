//! All that can wake a wait. What arrives for the same slot is merged, so a flood of events takes no more room.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::observation::Observation;
use waitfold_core::pacing::Tries;
use waitfold_core::plan::Slot;
use waitfold_core::wait::Verdict;
use waitfold_sys::file_events::Change;
use waitfold_sys::lock;

pub enum Report {
    /// With the number of the try, counted from 1.
    Whole(Observation, u32),
    /// From a probe that is still at work.
    Interim(Observation),
}

#[derive(Default)]
pub(super) struct Mail {
    /// Slots at whose paths something happened.
    pub changed: BTreeSet<Slot>,
    /// Those of them whose watches must be placed again.
    pub moved: BTreeSet<Slot>,
    pub log: Option<Change>,
    pub reports: BTreeMap<Slot, Report>,
    pub checkpoints: BTreeMap<Slot, Checkpoint>,
    pub stop: Option<Verdict>,
    is_unread: bool,
}

#[derive(Default)]
pub struct Inbox {
    mail: Mutex<Mail>,
    arrival: Condvar,
    is_stopping: AtomicBool,
    tries: Mutex<BTreeMap<Slot, Tries>>,
}

impl Inbox {
    /// Ends the wait from outside, with the progress so far.
    pub fn stop(&self, verdict: Verdict) {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.post(|mail| _ = mail.stop.get_or_insert(verdict));
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }

    /// How often a polled condition has been tried so far.
    pub fn tries(&self, slot: Slot) -> Tries {
        lock(&self.tries).get(&slot).copied().unwrap_or_default()
    }

    pub fn count_try(&self, slot: Slot, count: impl FnOnce(&mut Tries)) {
        count(lock(&self.tries).entry(slot).or_default());
    }

    pub fn report(&self, slot: Slot, report: Report) {
        self.post(|mail| drop(mail.reports.insert(slot, report)));
    }

    pub fn report_checkpoint(&self, slot: Slot, checkpoint: Checkpoint) {
        self.post(|mail| drop(mail.checkpoints.insert(slot, checkpoint)));
    }

    pub fn path_changed(&self, slot: Slot, change: Change) {
        self.post(|mail| {
            mail.changed.insert(slot);
            if change == Change::Moved {
                mail.moved.insert(slot);
            }
        });
    }

    pub(super) fn log_changed(&self, change: Change) {
        self.post(|mail| mail.log = mail.log.filter(|earlier| *earlier == Change::Moved).or(Some(change)));
    }

    fn post(&self, write: impl FnOnce(&mut Mail)) {
        let mut mail = lock(&self.mail);
        write(&mut mail);
        let was_unread = std::mem::replace(&mut mail.is_unread, true);
        drop(mail);
        if !was_unread {
            self.arrival.notify_one();
        }
    }

    /// Blocks for up to `timeout`, and says whether anything has arrived.
    pub(super) fn wait_for_mail(&self, timeout: Duration) -> bool {
        let waited = self.arrival.wait_timeout_while(lock(&self.mail), timeout, |mail| !mail.is_unread);
        waited.unwrap_or_else(PoisonError::into_inner).0.is_unread
    }

    pub(super) fn take_mail(&self) -> Mail {
        std::mem::take(&mut lock(&self.mail))
    }
}
