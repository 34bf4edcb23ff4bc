//! The verdict. Observations and the time go in; what to do next comes out.

mod conclusion;
pub mod deadlock;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use crate::checkpoint::Checkpoint;
use crate::observation::{FinalObservation, Observation, Readiness, Seen};
use crate::outcome::{Progress, Status};
use crate::plan::{Plan, Slot};
use crate::{Error, ErrorKind, Span, limits, span};

/// Two states seen this close in time count as holding together.
const TOGETHER: Span = Span::millis(50);
/// A wait that comes to its deadline later than this was not running then, as in a laptop's sleep.
const OVERSLEPT: Span = Span::seconds(2);

/// Why a wait ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub status: Status,
    pub reason: String,
    pub error: Option<Error>,
}

impl Verdict {
    pub fn new(status: Status, reason: impl ToString) -> Self {
        Self { status, reason: reason.to_string(), error: None }
    }
}

impl From<Error> for Verdict {
    fn from(error: Error) -> Self {
        let status = if error.kind == ErrorKind::Deadlock { Status::Failed } else { Status::Error };
        Self { status, reason: error.to_string(), error: Some(error) }
    }
}

#[derive(Debug, PartialEq)]
pub enum Step {
    End(Verdict),
    /// The threshold seems met, but these states were seen a while ago and may have ceased to hold.
    Confirm(Vec<Slot>),
    Continue,
}

/// The slots grouped by readiness, so that a verdict costs the same for ten conditions and for ten thousand.
#[derive(Debug, Default)]
struct Tally {
    ready: BTreeSet<Slot>,
    failed: BTreeSet<Slot>,
    missing: BTreeSet<Slot>,
    broken: BTreeSet<Slot>,
    triggered: BTreeSet<Slot>,
    /// The ready states that an earlier call has reported.
    reported: BTreeSet<Slot>,
    /// The targets with an interim report that no earlier call has given.
    interim: BTreeSet<Slot>,
}

impl Tally {
    fn group(&mut self, readiness: &Readiness, is_wake: bool) -> Option<&mut BTreeSet<Slot>> {
        Some(match readiness {
            Readiness::Pending => return None,
            Readiness::Ready | Readiness::Failed if is_wake => &mut self.triggered,
            Readiness::Ready => &mut self.ready,
            Readiness::Failed => &mut self.failed,
            Readiness::Missing(_) => &mut self.missing,
            Readiness::Broken(_) => &mut self.broken,
        })
    }
}

#[derive(Debug)]
pub struct Wait {
    plan: Plan,
    observations: Vec<Observation>,
    observed_at: Vec<Timestamp>,
    tally: Tally,
    identities: HashMap<String, Slot>,
    /// Set while the threshold is met: the slots that have yet to confirm it.
    unconfirmed: Option<BTreeSet<Slot>>,
    /// The deadline is held off, while the polled conditions have their last try.
    is_in_overtime: bool,
    checks: u64,
}

impl Wait {
    pub fn new(plan: Plan) -> Self {
        let count = plan.conditions.len();
        Self {
            plan,
            observations: vec![Observation::default(); count],
            observed_at: vec![Timestamp::MIN; count],
            tally: Tally::default(),
            identities: HashMap::new(),
            unconfirmed: None,
            is_in_overtime: false,
            checks: 0,
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The clock has been set back by this much. The time that is left stays the same.
    pub fn set_back(&mut self, by: std::time::Duration) {
        let times = self.observed_at.iter_mut().chain([&mut self.plan.began, &mut self.plan.deadline]);
        for time in times {
            *time = time.checked_sub(by).unwrap_or(Timestamp::MIN);
        }
    }

    /// Whether the deadline passed while nothing was being tried.
    pub fn has_overslept(&self, now: Timestamp) -> bool {
        self.plan.began < self.plan.deadline && OVERSLEPT.after(self.plan.deadline) < now
    }

    pub fn set_overtime(&mut self, is_in_overtime: bool) {
        self.is_in_overtime = is_in_overtime;
    }

    /// Whether the threshold seems met, and some states have yet to be seen again.
    pub fn is_confirming(&self) -> bool {
        self.unconfirmed.is_some()
    }

    pub fn observation(&self, slot: Slot) -> &Observation {
        &self.observations[slot]
    }

    /// As the caller counts: without the ready states that an earlier call has reported.
    pub fn progress(&self) -> Progress {
        let reported = self.tally.reported.len();
        Progress {
            ready: self.tally.ready.len() - reported,
            required: self.plan.required.saturating_sub(reported),
            total: self.plan.targets - reported,
        }
    }

    /// Whether the condition is ready or failed, and no earlier call has said so.
    pub fn is_news(&self, slot: Slot) -> bool {
        self.observations[slot].is_resolved() && !self.tally.reported.contains(&slot)
    }

    pub fn set_checkpoint(&mut self, slot: Slot, checkpoint: Checkpoint) {
        self.plan.conditions[slot].memory.checkpoint = checkpoint;
    }

    /// Remembers a final observation until it has been delivered, in case this call is killed before that.
    pub fn keep_until_delivered(&mut self, slot: Slot) {
        self.plan.conditions[slot].memory.undelivered = FinalObservation::of(&self.observations[slot]).map(Box::new);
    }

    /// Whether the wait would end if this condition were ready.
    pub fn is_decisive(&self, slot: Slot) -> bool {
        let others = self.tally.ready.len() - usize::from(self.tally.ready.contains(&slot));
        self.plan.is_wake(slot) || others + 1 >= self.plan.required
    }

    /// Takes in one look, and says whether the condition's readiness or state changed.
    pub fn observe(&mut self, slot: Slot, mut observation: Observation, now: Timestamp) -> bool {
        if self.observations[slot].is_final {
            return false;
        }
        self.checks += 1;

        let is_wake = self.plan.is_wake(slot);
        if let Some(identity) = observation.identity.take().filter(|_| !is_wake) {
            let first = *self.identities.entry(identity).or_insert(slot);
            if first != slot {
                observation = self.plan.counted_twice(first).into();
            }
        }
        let earlier = &self.observations[slot];
        let changed = earlier.readiness != observation.readiness || earlier.state != observation.state;
        if let Some(group) = self.tally.group(&earlier.readiness, is_wake) {
            group.remove(&slot);
        }
        if let Some(group) = self.tally.group(&observation.readiness, is_wake) {
            group.insert(slot);
        }
        let reported = &mut self.plan.conditions[slot].memory.reported;
        reported.take_if(|told| observation.readiness != Readiness::Ready || *told != observation.report_fingerprint());
        if reported.is_some() && !is_wake {
            self.tally.reported.insert(slot);
        } else {
            self.tally.reported.remove(&slot);
        }
        let reported_interim = self.plan.conditions[slot].memory.reported_interim;
        if !is_wake && observation.interim.is_some() && observation.interim != reported_interim {
            self.tally.interim.insert(slot);
        } else {
            self.tally.interim.remove(&slot);
        }
        if let Some(unconfirmed) = &mut self.unconfirmed {
            unconfirmed.remove(&slot);
        }
        self.observations[slot] = observation;
        self.observed_at[slot] = now;
        changed
    }

    /// Call after each round of looks. `now` is when the round began, and a round that began at the deadline is the last.
    pub fn decide(&mut self, now: Timestamp) -> Step {
        let ready = self.tally.ready.len();
        let required = self.plan.required;
        let total = self.plan.targets;
        let shown = self.progress();
        let is_late = now >= self.plan.deadline && !self.is_in_overtime;
        let end = |status, reason: String| Step::End(Verdict::new(status, reason));
        if let Some(&slot) = self.tally.broken.first() {
            return self.error(slot);
        }
        if !self.tally.triggered.is_empty() {
            return end(Status::Interrupted, "a wake_on condition holds".into());
        }
        if ready >= required {
            return match self.confirmation(now) {
                None => end(Status::Matched, format!("{} of {} ready", shown.ready, shown.total)),
                Some(step) if !is_late => step,
                Some(_) => {
                    self.doubt_unconfirmed();
                    self.decide(now)
                }
            };
        }
        self.unconfirmed = None;

        let failed = self.tally.failed.len();
        if total - failed < required {
            return end(
                Status::Failed,
                format!("{failed} of {} failed, and {} had to be ready", shown.total, shown.required),
            );
        }
        // A missing wake condition can never fire. If there is none, every missing slot is a target.
        let missing_wake = self.tally.missing.range(total..).next();
        let missing_target =
            self.tally.missing.first().filter(|_| total < required + failed + self.tally.missing.len());
        if let Some(&slot) = missing_wake.or(missing_target) {
            return self.error(slot);
        }
        if span::between(now, self.plan.deadline).as_secs() > limits::WAIT_DAYS * 86_400 {
            let fault = format!("is further off than the limit of {} days", limits::WAIT_DAYS);
            return Step::End(Error::at("deadline", fault).into());
        }
        if !self.tally.interim.is_empty() {
            end(Status::Interrupted, "a pending target has an interim report".into())
        } else if is_late {
            end(Status::TimedOut, format!("the deadline passed with {} of {} ready", shown.ready, shown.required))
        } else {
            Step::Continue
        }
    }

    /// The step that is still needed to confirm a threshold that seems met.
    fn confirmation(&mut self, now: Timestamp) -> Option<Step> {
        if let Some(unconfirmed) = &self.unconfirmed {
            let confirmed = self.tally.ready.len() - unconfirmed.len();
            return (confirmed < self.plan.required).then_some(Step::Continue);
        }
        let is_stale = |slot: &&Slot| {
            !self.observations[**slot].is_final && span::between(self.observed_at[**slot], now) > TOGETHER.duration()
        };
        let stale: Vec<Slot> = self.tally.ready.iter().filter(is_stale).copied().collect();
        self.unconfirmed = Some(stale.iter().copied().collect());
        (self.tally.ready.len() - stale.len() < self.plan.required).then_some(Step::Confirm(stale))
    }

    /// There is no time left to look again, so unconfirmed states no longer count as ready.
    fn doubt_unconfirmed(&mut self) {
        for slot in self.unconfirmed.take().unwrap_or_default() {
            let note = Some("it held earlier, but the call ended before it was seen again".into());
            self.observations[slot] = Observation::new(Readiness::Pending, Seen { note, ..Seen::default() });
            self.tally.ready.remove(&slot);
            self.tally.reported.remove(&slot);
        }
    }

    fn error(&self, slot: Slot) -> Step {
        let error = match &self.observations[slot].readiness {
            Readiness::Broken(error) => error.clone(),
            Readiness::Missing(why) => Error::new(why),
            other => Error::new(format_args!("is {other:?}")),
        };
        Step::End(self.plan.blame(slot, error).into())
    }
}
