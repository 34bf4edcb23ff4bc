//! Which signal answers a condition, and whether it is good news.

#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::checkpoint::Checkpoint;
use crate::condition::signal::{Sent, Signal};
use crate::observation::{Observation, Readiness, Seen};
use crate::scope::CallerId;
use crate::{Cursor, Record, Result, span};

/// How old a signal may be for a caller whose session has no known start.
const COUNTS_FOR: SignedDuration = SignedDuration::from_hours(12);
/// The states that say that work did not succeed, as people and CI systems spell them.
const FAILURES: [&str; 12] = [
    "failed",
    "failure",
    "fail",
    "error",
    "errored",
    "crashed",
    "killed",
    "aborted",
    "cancelled",
    "canceled",
    "timed_out",
    "timeout",
];
/// The states that say that work is not done.
const UNFINISHED: [&str; 3] = ["pending", "queued", "in_progress"];
/// These say so too, except of a service, for which they mean that it is ready.
const STARTS: [&str; 2] = ["started", "running"];
const BLOCKED: &str = "blocked";

/// A signal and its place in the log.
#[derive(Clone, Debug, PartialEq)]
pub struct Logged {
    pub cursor: Cursor,
    pub at: Timestamp,
    pub sent: Sent,
}

/// What a condition keeps from one call to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Tells this condition's receipts from those of the caller's other waits.
    pub id: String,
    pub caller: CallerId,
    /// Signals from before this time are too old.
    pub since: Option<Timestamp>,
    /// No signal up to this cursor is the answer.
    pub after: Cursor,
    /// What was in the log before the wait has been dealt with. The first signal to come is the answer.
    pub is_caught_up: bool,
}

/// A checkpoint, in either of the forms that stores hold.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Saved {
    Cursor(Cursor),
    Progress(Progress),
}

/// How far a caller has been woken by the signals of one key, project and state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub through: Cursor,
    /// The [`Progress::id`] of the condition that delivered it.
    pub by: String,
    /// How far the caller's other waits had come.
    pub others_through: Cursor,
}

impl Record for Receipt {}

impl Receipt {
    /// A condition ignores its own deliveries, so that resuming the same call again repeats a result that was lost.
    pub fn told_by_others(&self, progress: &Progress) -> Cursor {
        if self.by == progress.id { self.others_through } else { self.through }
    }

    /// The receipt once `cursor` has been delivered. Nothing if this one covers it.
    pub fn advanced(&self, cursor: Cursor, progress: &Progress) -> Option<Self> {
        let others_through = self.told_by_others(progress);
        (cursor > self.through).then(|| Self { through: cursor, by: progress.id.clone(), others_through })
    }
}

fn is_among(states: &[&str], state: &str) -> bool {
    // A reason may follow, as in "failed: 3 tests".
    let word = state.split([':', '(', ',']).next().unwrap_or_default();
    let state = word.trim().replace(['-', ' '], "_");
    states.iter().any(|known| known.eq_ignore_ascii_case(&state))
}

fn is_failure(state: &str) -> bool {
    is_among(&FAILURES, state)
}

/// The time from which signals count.
pub fn cutoff(session_began: Option<Timestamp>, wait_began: Timestamp) -> Timestamp {
    session_began.unwrap_or_else(|| span::shifted(wait_began, -COUNTS_FOR))
}

/// One signal condition, as far as it has come.
#[derive(Clone, Debug)]
pub struct Watch {
    pub spec: Signal,
    pub is_wake: bool,
    pub progress: Progress,
}

impl Watch {
    /// `fresh` gives the id and the caller for a wait's first call.
    pub fn new(spec: Signal, is_wake: bool, saved: Option<Saved>, fresh: impl FnOnce() -> (String, CallerId)) -> Self {
        let start = |after: Option<Cursor>| {
            let (id, caller) = fresh();
            Progress { id, caller, since: None, after: after.unwrap_or(0), is_caught_up: after.is_some() }
        };
        let progress = match saved {
            Some(Saved::Progress(progress)) => progress,
            Some(Saved::Cursor(after)) => start(Some(after)),
            None => start(spec.after),
        };
        Self { spec, is_wake, progress }
    }

    /// Whether the answer is the first signal that fits. If not, it is the latest.
    pub fn takes_first(&self) -> bool {
        self.is_wake || self.progress.is_caught_up
    }

    /// Whether signals that have woken the caller before are passed over.
    pub fn skips_told(&self) -> bool {
        self.is_wake && self.spec.after.is_none()
    }

    pub fn is_recent(&self, signal: &Logged) -> bool {
        let Progress { caller, since, is_caught_up, .. } = &self.progress;
        let is_own = caller.session.is_some() && caller.session == signal.sent.session;
        *is_caught_up || is_own || since.is_none_or(|since| since <= signal.at)
    }

    fn can_fail(&self) -> bool {
        !self.is_wake && self.spec.after.is_none()
    }

    /// The failure that has come after `answer`, if it is the last word. `latest` has the last signal of each state.
    pub fn later_failure<'a>(&self, answer: &Logged, latest: &'a [Logged]) -> Option<&'a Logged> {
        let deciding = latest.iter().filter(|signal| self.readiness(&signal.sent) != Readiness::Pending);
        let last = deciding.max_by_key(|signal| signal.cursor)?;
        let overrules =
            self.readiness(&answer.sent) == Readiness::Ready && self.readiness(&last.sent) == Readiness::Failed;
        (overrules && last.cursor > answer.cursor).then_some(last)
    }

    /// What a signal would make of the condition if it were the answer.
    pub fn readiness(&self, sent: &Sent) -> Readiness {
        let can_fail = self.can_fail();
        let state = sent.state.as_str();
        match self.spec.state.as_deref() {
            _ if !self.spec.has_project(sent) => Readiness::Pending,
            Some(wanted) if wanted == state => Readiness::Ready,
            _ if can_fail && is_failure(state) => Readiness::Failed,
            Some(_) => Readiness::Pending,
            None if can_fail && state.eq_ignore_ascii_case(BLOCKED) => Readiness::Failed,
            None if can_fail && is_among(&UNFINISHED, state) => Readiness::Pending,
            None => Readiness::Ready,
        }
    }

    /// Whether a signal takes back those before it, as a failure or a new start does. Other states do not, since work
    /// passes through one after another.
    fn is_setback(&self, sent: &Sent) -> bool {
        let begins_again = [&UNFINISHED[..], &STARTS].concat();
        // Work that was queued and now runs has still been queued.
        let wants_beginning = self.spec.state.as_deref().is_some_and(|wanted| is_among(&begins_again, wanted));
        let is_restart = !wants_beginning && is_among(&begins_again, &sent.state);
        self.spec.has_project(sent)
            && (is_restart || is_failure(&sent.state) || sent.state.eq_ignore_ascii_case(BLOCKED))
    }

    /// The signal that answers the condition, among `signals` in any order.
    pub fn choose<'a>(&self, signals: &'a [Logged]) -> Option<&'a Logged> {
        let ours = signals.iter().filter(|signal| self.spec.has_project(&signal.sent));
        let ours = ours.filter(|signal| signal.cursor > self.progress.after);
        let decides = |signal: &&Logged| self.is_recent(signal) && self.readiness(&signal.sent) != Readiness::Pending;
        if self.takes_first() {
            return ours.filter(decides).min_by_key(|signal| signal.cursor);
        }
        let latest = ours.clone().max_by_key(|signal| signal.cursor);
        latest.filter(decides).or_else(|| {
            let setback = ours.clone().filter(|signal| self.is_setback(&signal.sent)).map(|signal| signal.cursor).max();
            let standing = ours.filter(|signal| Some(signal.cursor) >= setback).filter(decides);
            standing
                .filter(|signal| self.readiness(&signal.sent) == Readiness::Ready)
                .max_by_key(|signal| signal.cursor)
        })
    }

    /// Notes that nothing in the log is the answer. `latest` has the last signal of each project and state.
    pub fn catch_up(&mut self, latest: &[Logged]) {
        if !self.progress.is_caught_up {
            let passed_over = latest.iter().filter(|signal| self.readiness(&signal.sent) != Readiness::Pending);
            self.progress.after = passed_over.map(|signal| signal.cursor).fold(self.progress.after, Cursor::max);
            self.progress.is_caught_up = true;
        }
    }

    /// `sent_at` is by the same clock as `wait_began`.
    pub fn deliver(&self, signal: &Logged, sent_at: Timestamp, wait_began: Timestamp) -> Result<Observation> {
        let Logged { cursor, sent, .. } = signal.clone();
        let readiness = self.readiness(&sent);
        let seen = Seen {
            result: (!sent.data.is_empty()).then(|| sent.data.into()),
            cursor: Some(cursor),
            age_seconds: (sent_at < wait_began).then(|| span::between(sent_at, wait_began).as_secs()),
            ..Seen::default()
        };
        let next = Checkpoint::of(&Progress { after: cursor, ..self.progress.clone() })?;
        // A target that is ready is watched until the wait ends, since a failure may follow.
        let is_final = !self.can_fail() || readiness == Readiness::Failed;
        Ok(Observation::new(readiness, seen).in_state(sent.state).final_if(is_final).then(next))
    }

    /// A pending observation that says why no signal in `latest` is the answer.
    pub fn near_miss(&self, latest: &[Logged]) -> Observation {
        let spec = &self.spec;
        let shown = latest.iter().filter(|signal| signal.cursor > spec.after.unwrap_or(0));
        let nearest =
            shown.max_by_key(|signal| (spec.has_state(&signal.sent) || self.is_setback(&signal.sent), signal.cursor));
        let note = nearest.map(|Logged { cursor, at, sent }| match &sent.project {
            _ if !spec.has_state(sent) => format!("last sent with state {}", sent.state),
            Some(project) if !spec.has_project(sent) => {
                format!("sent from another repository, {project}: to count it, set project to that or to *")
            }
            _ if self.progress.since.is_some_and(|since| *at < since) => {
                format!("last sent at {at:.0}, which is too long ago: to count it, set after to {}", cursor - 1)
            }
            _ => format!("last sent at {at:.0}, which is not new"),
        });
        Observation::new(Readiness::Pending, Seen { note, ..Seen::default() })
    }
}
