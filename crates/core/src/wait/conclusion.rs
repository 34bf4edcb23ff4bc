//! The result of a wait that has ended, and the request that continues it.

use std::borrow::Cow;
use std::time::Duration;

use super::{Verdict, Wait};
use crate::condition::{Condition, Kind};
use crate::observation::Readiness;
use crate::outcome::{Card, Detail, Details, Outcome, Status};
use crate::plan::Slot;
use crate::request::Request;
use crate::span;

impl Wait {
    pub fn card(&self, slot: Slot) -> Card {
        Card::new(&self.plan.conditions[slot], &self.observations[slot])
    }

    pub fn conclude(&self, verdict: Verdict, elapsed: Duration) -> Outcome {
        let Verdict { status, reason } = verdict;
        let card = |slot: Slot| {
            let mut card = self.card(slot);
            card.seen.hint.take_if(|_| !matches!(status, Status::TimedOut | Status::Error));
            card
        };
        let pending = (0..self.plan.targets).filter(|slot| !self.observations[*slot].is_resolved());
        Outcome {
            status,
            reason,
            ready: self.tally.ready.iter().copied().map(card).collect(),
            failed: self.tally.failed.iter().copied().map(card).collect(),
            pending: pending.map(card).collect(),
            triggered: self.tally.triggered.iter().copied().map(card).collect(),
            progress: self.progress(),
            deadline: self.plan.deadline,
            elapsed_seconds: span::rounded_seconds(elapsed),
            continue_wait: self.continuation(status),
            details: self.plan.details.then(|| self.details()),
        }
    }

    fn continuation(&self, status: Status) -> Option<Request> {
        let is_met = self.tally.ready.len() >= self.plan.required;
        if is_met && matches!(status, Status::Pending | Status::Cancelled) {
            // The threshold was about to be confirmed.
            return Some(self.plan.whole_request());
        }
        // Until the threshold has been decided, failures stay in, or the rest could later pass for success.
        let is_decided = is_met || status == Status::Failed;
        let remains = |slot: &Slot| match self.observations[*slot].readiness {
            Readiness::Ready => status == Status::Pending && self.may_cease(*slot),
            Readiness::Failed => !is_decided,
            _ => true,
        };
        let targets: Vec<&Condition> =
            (0..self.plan.targets).filter(remains).map(|slot| &self.plan.conditions[slot]).collect();
        if targets.is_empty() || status == Status::Error {
            return None;
        }
        let delivered = self.tally.ready.iter().filter(|slot| !remains(slot)).count();
        let required = if is_decided { targets.len() } else { self.plan.required - delivered };
        let wake_on: Vec<_> =
            (self.plan.targets..self.plan.conditions.len()).map(|slot| self.next_wake(slot)).collect();
        Some(self.plan.request(&targets, required, &wake_on.iter().map(AsRef::as_ref).collect::<Vec<_>>()))
    }

    /// States must hold together, and a host's limit on calls must not change that. An agent's report, though, is too
    /// long to deliver with every call.
    fn may_cease(&self, slot: Slot) -> bool {
        !self.observations[slot].is_final && !matches!(self.plan.conditions[slot].kind, Kind::Agent(_))
    }

    /// A happening that has been delivered is not delivered again.
    fn next_wake(&self, slot: Slot) -> Cow<'_, Condition> {
        let (condition, observation) = (&self.plan.conditions[slot], &self.observations[slot]);
        match observation.next.as_deref().filter(|_| observation.is_resolved()) {
            Some(next) => Cow::Owned(Condition { kind: next.clone(), ..condition.clone() }),
            None => Cow::Borrowed(condition),
        }
    }

    fn details(&self) -> Details {
        let detail = |slot: Slot| {
            let (mut card, observation) = (self.card(slot), &self.observations[slot]);
            card.seen = Default::default();
            Detail { card, matched: observation.readiness == Readiness::Ready, raw: observation.raw.clone() }
        };
        Details {
            checks: self.checks,
            targets: (0..self.plan.targets).map(detail).collect(),
            wake_on: (self.plan.targets..self.plan.conditions.len()).map(detail).collect(),
        }
    }
}
