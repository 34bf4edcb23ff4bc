//! The result of a wait that has ended, and the request that continues it.

use std::time::Duration;

use super::{Verdict, Wait};
use crate::condition::Condition;
use crate::observation::{Memory, Readiness};
use crate::outcome::{Card, Detail, Details, Outcome, Resolution, Status};
use crate::plan::Slot;
use crate::request::Request;
use crate::span;

impl Wait {
    pub fn card(&self, slot: Slot) -> Card {
        Card::new(&self.plan.conditions[slot], &self.observations[slot])
    }

    /// What `wait --follow` prints for a condition that has just resolved.
    pub fn resolution(&self, slot: Slot) -> Resolution {
        let event = match self.observations[slot].readiness {
            _ if self.plan.is_wake(slot) => "triggered",
            Readiness::Ready => "ready",
            _ => "failed",
        };
        Resolution { event, card: self.card(slot), progress: self.progress() }
    }

    pub fn conclude(&mut self, verdict: Verdict, elapsed: Duration) -> Outcome {
        let Verdict { status, reason, error } = verdict;
        if self.is_cut(status) {
            self.doubt_unconfirmed();
        }
        let card = |slot: Slot| {
            let mut card = self.card(slot);
            card.seen.hint.take_if(|_| !matches!(status, Status::TimedOut | Status::Error));
            card
        };
        let pending = (0..self.plan.targets).filter(|slot| !self.observations[*slot].is_resolved());
        Outcome {
            status,
            reason,
            error,
            has_failed_wake: self
                .tally
                .triggered
                .iter()
                .any(|slot| self.observations[*slot].readiness == Readiness::Failed),
            ready: self.tally.ready.difference(&self.tally.reported).copied().map(card).collect(),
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

    /// Whether the call was ended from outside, and not by its conditions or its deadline.
    fn is_cut(&self, status: Status) -> bool {
        !status.is_conclusive() || (status == Status::Interrupted && self.tally.triggered.is_empty())
    }

    /// Until the threshold is met or out of reach, the request that gives this wait's verdict. After that, the request
    /// for the targets that are still pending.
    fn continuation(&self, status: Status) -> Option<Request> {
        let is_met = self.tally.ready.len() >= self.plan.required;
        if is_met && self.is_cut(status) {
            // The call was cut before it could give its verdict.
            return Some(self.plan.whole_request());
        }
        let is_decided = is_met || status == Status::Failed;
        // A wake condition can fire together with failures that put the threshold out of reach. Keep those failed
        // targets, so that the continuation reports them.
        let keeps_failures = self.plan.targets - self.tally.failed.len() < self.plan.required;
        let mut targets = Vec::new();
        let mut required = self.plan.required;
        for (slot, observation) in self.observations[..self.plan.targets].iter().enumerate() {
            let is_ready = observation.readiness == Readiness::Ready;
            let is_spent = observation.is_event && (is_ready || !keeps_failures);
            if observation.is_resolved() && (is_decided || is_spent) {
                // Only a ready target lowers the count. If a failed one did, the remaining targets could pass for
                // success.
                required = required.saturating_sub(is_ready.into());
                continue;
            }
            // A ready state is checked again, since all states must hold together at the end.
            let mut target = self.plan.conditions[slot].clone();
            target.memory.reported = is_ready.then(|| observation.report_fingerprint());
            if status == Status::Interrupted && observation.interim.is_some() {
                target.memory.reported_interim = observation.interim;
            }
            targets.push(target);
        }
        if targets.is_empty() || status == Status::Error {
            return None;
        }
        let required = if is_decided { targets.len() } else { required };

        let wake_on = (self.plan.targets..self.plan.conditions.len()).filter_map(|slot| self.next_wake(slot)).collect();
        Some(self.plan.request(targets, required, wake_on))
    }

    /// The wake condition to continue with. A delivered event is not delivered again, so `None` if no other can follow.
    fn next_wake(&self, slot: Slot) -> Option<Condition> {
        let mut condition = self.plan.conditions[slot].clone();
        let observation = &self.observations[slot];
        if observation.is_resolved() && (observation.is_event || observation.next.is_some()) {
            condition.memory = Memory { checkpoint: observation.next.clone()?, ..Memory::default() };
        }
        Some(condition)
    }

    fn details(&self) -> Details {
        let detail = |slot: Slot| {
            let mut card = self.card(slot);
            let observation = &self.observations[slot];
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
