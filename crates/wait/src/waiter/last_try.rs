//! A deadline that passes in a laptop's sleep says nothing of the polled conditions, so each gets one more try.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use waitfold_core::plan::Slot;
use waitfold_core::wait::Step;

use super::Waiter;
use super::start::Watcher;

const LONGEST: Duration = Duration::from_secs(15);

pub(super) struct LastTry {
    /// The probes that have yet to report, each with the number of tries that it had begun before.
    awaited: BTreeMap<Slot, u32>,
    pub ends_by: Instant,
}

impl LastTry {
    pub fn note_report(&mut self, slot: Slot, attempt: u32) {
        if self.awaited.get(&slot).is_some_and(|begun_before| attempt > *begun_before) {
            self.awaited.remove(&slot);
        }
    }
}

impl Waiter {
    /// Asks the core for the next step, and holds off the deadline while a last try is under way.
    pub(super) fn decide(&mut self, now: Timestamp) -> Step {
        if self.last_try.is_none() && self.wait.has_overslept(now) {
            self.begin_last_try();
        }
        let step = self.wait.decide(now);
        let Some(LastTry { awaited, ends_by }) = &self.last_try else { return step };
        let has_all_answers =
            !self.wait.is_confirming() && awaited.keys().all(|slot| self.wait.observation(*slot).is_final);
        if matches!(step, Step::End(_)) || (!has_all_answers && self.clock.monotonic() < *ends_by) {
            return step;
        }
        self.wait.set_overtime(false);
        self.wait.decide(now)
    }

    fn begin_last_try(&mut self) {
        let mut awaited = BTreeMap::new();
        for (slot, watcher) in self.watchers.iter().enumerate() {
            if matches!(watcher, Watcher::Polled(_) | Watcher::Unstarted(_)) {
                awaited.insert(slot, self.inbox.tries(slot).begun);
            }
            if let Watcher::Polled(probe) = watcher {
                probe.hurry();
            }
        }
        if !awaited.is_empty() {
            self.wait.set_overtime(true);
            self.last_try = Some(LastTry { awaited, ends_by: self.clock.monotonic() + LONGEST });
        }
    }
}
