//! The one wait loop. It looks at the conditions that have news, and asks the core for the verdict.

mod call;
mod delivery;
mod journal;
mod last_try;
mod start;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use waitfold_core::observation::{Observation, Readiness};
use waitfold_core::outcome::{Outcome, Status};
use waitfold_core::plan::{Plan, Slot};
use waitfold_core::request::Request;
use waitfold_core::wait::{Step, Verdict, Wait};
use waitfold_core::{Result, span};
use waitfold_store::log::Draft;
use waitfold_store::log::Subject;
use waitfold_sys::clock::Clock;
use waitfold_sys::panics;
use waitfold_sys::trace::Trace;

pub use self::call::Call;
use self::journal::Journal;
use self::last_try::LastTry;
use self::start::Watcher;
pub use self::start::plan;
use crate::App;
use crate::probe::Running;
use crate::reactor::{Inbox, Reactor, Report};
use crate::source::Delivery;
use crate::source::Interrupter;

/// What a wait tells its caller along the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update<'a> {
    /// The first look did not decide it.
    Blocked,
    /// From now on it can be cancelled and resumed by this id.
    Stored(&'a str),
    Changed(Slot),
}

type Tell<'a> = &'a mut dyn FnMut(Update<'_>, &Wait);

/// One call of a wait: [`Self::run`] it, and [`Self::deliver`] its result. Dropping it does what the caller need not
/// wait for.
pub struct Waiter {
    app: Arc<App>,
    clock: Arc<dyn Clock>,
    inbox: Arc<Inbox>,
    /// It has a slot for each watcher, then for each interrupter, and last for the journal.
    reactor: Reactor,
    wait: Wait,
    watchers: Vec<Watcher>,
    interrupters: Vec<Box<dyn Interrupter>>,
    journal: Option<Journal>,
    /// The slots to look at before the next sleep.
    due: BTreeSet<Slot>,
    /// The sources that have been looked at since their checkpoints were taken.
    looked_at: BTreeSet<Slot>,
    /// Events that record what the result delivers.
    receipts: Vec<Draft>,
    /// The subjects of the receipts that were stored with the result.
    receipted: Vec<Subject>,
    /// The slots of the offers, until they have been settled.
    offers: Vec<Slot>,
    is_background: bool,
    /// There is a result, and its caller is going to read it.
    has_readable_result: bool,
    began: Instant,
    return_by: Option<Instant>,
    last_try: Option<LastTry>,
}

impl Waiter {
    pub fn new(app: &Arc<App>, request: Request, call: Call) -> Result<Self> {
        let clock = app.store.clock().clone();
        let began = clock.monotonic();
        let mut journal = call.is_stored.then(|| Journal::new(&call, &request));
        let (plan, mut watchers) = start::start(app, request, &call)?;
        if let Some(journal) = &mut journal {
            journal.start_from(&plan);
        }
        let interrupters =
            if call.is_tool_call { (call.features.interrupters)(&call.caller, &app.env) } else { Vec::new() };
        let slots = watchers.len() + interrupters.len() + 1;
        Ok(Self {
            app: app.clone(),
            reactor: Reactor::new(app, clock.clone(), call.inbox.clone(), slots),
            clock,
            inbox: call.inbox,
            wait: Wait::new(plan),
            offers: delivery::offers(&mut watchers),
            looked_at: (0..watchers.len()).collect(),
            watchers,
            interrupters,
            journal,
            due: (0..slots).collect(),
            receipts: Vec::new(),
            receipted: Vec::new(),
            is_background: !call.holds_up_caller,
            has_readable_result: false,
            began,
            return_by: call.return_by,
            last_try: None,
        })
    }

    /// The plan, with all that has been learnt so far.
    pub fn plan(&mut self) -> &Plan {
        self.take_checkpoints();
        self.wait.plan()
    }

    /// What the last look at a condition found.
    pub fn observation(&self, slot: Slot) -> &Observation {
        self.wait.observation(slot)
    }

    /// The result, if one look at the local conditions decides it.
    pub fn first_look(&mut self) -> Option<Outcome> {
        self.round(self.clock.now(), &mut |_, _| {}).map(|verdict| self.conclude(verdict))
    }

    /// Blocks until there is a verdict.
    pub fn run(&mut self, tell: Tell<'_>) -> Outcome {
        let verdict = self.round(self.clock.now(), tell).unwrap_or_else(|| self.block(tell));
        self.conclude(verdict)
    }

    fn block(&mut self, tell: Tell<'_>) -> Verdict {
        if let Err(error) = self.start_probes() {
            return error.into();
        }
        tracing::debug!("a call blocks");
        tell(Update::Blocked, &self.wait);
        loop {
            if let Some(verdict) = self.interruption(tell) {
                return verdict;
            }
            let mut wake_up = self.reactor.sleep(self.longest_sleep());
            if let Some(lost) = wake_up.set_back {
                self.wait.set_back(lost);
            }
            for (slot, checkpoint) in wake_up.checkpoints {
                self.wait.set_checkpoint(slot, checkpoint);
                self.note_progress(slot, true);
            }
            for (slot, report) in wake_up.reports {
                if let (Report::Whole(_, attempt), Some(last_try)) = (&report, &mut self.last_try) {
                    last_try.note_report(slot, *attempt);
                }
                match report {
                    Report::Interim(_) if self.wait.observation(slot).readiness != Readiness::Pending => {}
                    Report::Whole(observation, _) | Report::Interim(observation) => {
                        self.observe(slot, observation, wake_up.now, tell);
                        self.wait.keep_until_delivered(slot);
                    }
                }
            }
            self.due.append(&mut wake_up.due);
            if let Some(verdict) = wake_up.stop.or_else(|| self.round(wake_up.now, tell)) {
                return verdict;
            }
        }
    }

    fn longest_sleep(&self) -> Duration {
        if !self.due.is_empty() {
            return Duration::ZERO;
        }
        let until_return =
            self.return_by.map_or(Duration::MAX, |by| by.saturating_duration_since(self.clock.monotonic()));
        let until_end = match &self.last_try {
            Some(last_try) => last_try.ends_by.saturating_duration_since(self.clock.monotonic()),
            None => span::between(self.clock.now(), self.wait.plan().deadline),
        };
        until_end.min(until_return)
    }

    /// Looks at the conditions that are due, and asks for the verdict.
    fn round(&mut self, now: Timestamp, tell: Tell<'_>) -> Option<Verdict> {
        if now >= self.wait.plan().deadline {
            self.due.extend(0..self.watchers.len());
        }
        self.reactor.begin_round();
        let other_slots = self.due.split_off(&self.watchers.len());
        let mut is_complete = true;
        for slot in std::mem::replace(&mut self.due, other_slots) {
            is_complete &= self.look_at(slot, now, tell);
        }
        if !is_complete || self.inbox.is_stopping() {
            return None;
        }
        match self.decide(now) {
            Step::End(verdict) => return self.take_offers(verdict, now),
            Step::Confirm(stale) => {
                for slot in stale {
                    self.look_again(slot);
                }
            }
            Step::Continue => {}
        }
        None
    }

    /// Says whether the look was complete. No verdict may rest on a look that had to yield.
    fn look_at(&mut self, slot: Slot, now: Timestamp, tell: Tell<'_>) -> bool {
        let source = match &mut self.watchers[slot] {
            Watcher::Local(source) => source,
            Watcher::Polled(probe) => {
                self.reactor
                    .look(slot, now, |look| {
                        probe.check_inputs(look);
                        Ok(())
                    })
                    .or_trace("watch a probe's files");
                return true;
            }
            Watcher::Replayed(observation) => {
                let observation = std::mem::take(&mut **observation);
                self.watchers[slot] = Watcher::Done;
                self.observe(slot, observation, now, tell);
                return true;
            }
            Watcher::Unstarted(_) | Watcher::Done => return true,
        };
        let mut has_yielded = false;
        let mut must_save = false;
        let observed = self.reactor.look(slot, now, |look| {
            look.began = self.wait.plan().began;
            look.is_last = now >= self.wait.plan().deadline;
            look.is_decisive = self.wait.is_decisive(slot);
            look.return_by = self.return_by;
            let observed = source.look(look);
            has_yielded = look.has_yielded();
            must_save = look.must_save;
            observed
        });
        self.looked_at.insert(slot);
        self.note_progress(slot, must_save);
        if has_yielded {
            self.due.insert(slot);
            return false;
        }
        self.observe(slot, observed.unwrap_or_else(Into::into), now, tell);
        if self.wait.observation(slot).is_final {
            self.retire(slot);
        }
        true
    }

    /// Lets go of a source whose observation is final.
    fn retire(&mut self, slot: Slot) {
        self.take_checkpoint(slot);
        if let Watcher::Local(mut source) = std::mem::replace(&mut self.watchers[slot], Watcher::Done) {
            self.receipts.extend(source.receipt());
            if !source.is_replayable() {
                self.wait.keep_until_delivered(slot);
            }
        }
        self.reactor.forget(slot);
    }

    fn observe(&mut self, slot: Slot, observation: Observation, now: Timestamp, tell: Tell<'_>) {
        let reported = self.wait.plan().conditions[slot].memory.reported;
        let has_changed = self.wait.observe(slot, observation, now);
        if has_changed || self.wait.plan().conditions[slot].memory.reported != reported {
            self.note_progress(slot, true);
        }
        if has_changed {
            tracing::debug!(slot, state = %self.wait.observation(slot).state_name(), "a condition changed");
            self.due.extend(self.offers.iter().filter(|offer| **offer != slot));
            tell(Update::Changed(slot), &self.wait);
        }
    }

    /// Tells the journal that what the wait remembers of `slot` may have changed.
    fn note_progress(&mut self, slot: Slot, is_urgent: bool) {
        if self.journal.as_mut().is_some_and(|journal| journal.note_progress(slot, is_urgent)) {
            self.due.insert(self.watchers.len() + self.interrupters.len());
        }
    }

    fn take_checkpoint(&mut self, slot: Slot) {
        if let Some(Watcher::Local(source)) = self.watchers.get(slot)
            && let Some(checkpoint) = source.checkpoint().or_trace("take a checkpoint")
        {
            self.wait.set_checkpoint(slot, checkpoint);
        }
    }

    fn take_checkpoints(&mut self) {
        for slot in std::mem::take(&mut self.looked_at) {
            self.take_checkpoint(slot);
        }
    }

    fn look_again(&mut self, slot: Slot) {
        match &self.watchers[slot] {
            Watcher::Polled(probe) => probe.hurry(),
            _ => _ = self.due.insert(slot),
        }
    }

    /// What ends the call before its conditions do. It is asked only while they are undecided, so it delays no result.
    fn interruption(&mut self, tell: Tell<'_>) -> Option<Verdict> {
        let now = self.clock.now();
        for slot in self.due.split_off(&self.watchers.len()) {
            let verdict = match self.interrupters.get_mut(slot - self.watchers.len()) {
                Some(interrupter) => self.reactor.look(slot, now, |look| interrupter.look(look)),
                None => self.update_journal(slot, now, tell),
            };
            // The reactor has traced any error.
            if let Ok(Some(verdict)) = verdict {
                return Some(verdict);
            }
        }
        let is_out_of_time = self.return_by.is_some_and(|by| by <= self.clock.monotonic());
        is_out_of_time.then(|| {
            Verdict::new(Status::Pending, "the host's limit for one call is near: call again with continue_wait")
        })
    }

    fn update_journal(&mut self, slot: Slot, now: Timestamp, tell: Tell<'_>) -> Result<Option<Verdict>> {
        self.take_checkpoints();
        let Some(journal) = &mut self.journal else { return Ok(None) };
        let was_stored = journal.id().is_some();
        let verdict = self.reactor.look(slot, now, |look| journal.look(look, &self.wait));
        if !was_stored && let Some(id) = journal.id() {
            tell(Update::Stored(id), &self.wait);
        }
        verdict
    }

    fn conclude(&mut self, verdict: Verdict) -> Outcome {
        tracing::debug!(status = verdict.status.name(), "a call ends");
        self.withhold_offers(self.clock.now());
        self.take_checkpoints();
        self.has_readable_result = !matches!(verdict.status, Status::Cancelled | Status::Error);
        for watcher in &mut self.watchers {
            if let Watcher::Local(source) = watcher {
                self.receipts.extend(source.receipt());
            }
        }
        if !self.has_readable_result {
            self.receipts.clear();
        }
        let mut outcome = self.wait.conclude(verdict, self.clock.monotonic().saturating_duration_since(self.began));
        if let Some(journal) = &mut self.journal {
            let subjects = self.receipts.iter().map(|receipt| receipt.subject.clone()).collect();
            if journal.close(&self.app.store, &self.wait, &mut outcome, std::mem::take(&mut self.receipts)) {
                self.receipted = subjects;
            }
        }
        if let Some(unstored) = outcome.continue_wait.take_if(|request| request.resume.is_none()) {
            outcome.continue_wait = unstored.with_inline_snapshot().or_trace("make the continuation");
        }
        outcome
    }

    fn start_probes(&mut self) -> Result<()> {
        for (slot, watcher) in self.watchers.iter_mut().enumerate() {
            *watcher = match std::mem::replace(watcher, Watcher::Done) {
                Watcher::Unstarted(probe) => {
                    self.due.insert(slot);
                    Watcher::Polled(Running::start(probe, slot, self.inbox.clone())?)
                }
                other => other,
            };
        }
        Ok(())
    }

    fn finish(&mut self) {
        // If the result has not been sent by now, whatever it took goes back.
        self.settle_all(Delivery::Lost);
        let mut probes = Vec::new();
        for watcher in self.watchers.drain(..) {
            if let Watcher::Polled(probe) = watcher {
                probes.push(probe);
            }
        }
        Running::stop_all(probes);
        if let Some(journal) = &mut self.journal {
            journal.finish(&self.app.store);
        }
    }

    /// As dropping it, for a process that is about to exit. Removing the file watches one by one would only delay that.
    pub fn finish_before_exit(mut self) {
        self.finish();
        std::mem::forget(self);
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        // This also runs while a panic unwinds, when a second panic would abort the process.
        panics::catch(|| self.finish()).or_trace("finish a wait");
    }
}
