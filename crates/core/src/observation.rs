//! What one look at one condition found.

use std::borrow::Cow;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Record;
use crate::checkpoint::Checkpoint;
use crate::{Cursor, Error, is_default, text};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Readiness {
    #[default]
    Pending,
    Ready,
    Failed,
    /// The target does not seem to exist. That is an error only if the wait needs it.
    Missing(String),
    /// The condition can never work.
    Broken(Error),
}

/// What a card shows beside the condition's name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Seen {
    /// The thing's own id, where the request used another name for it.
    #[serde(skip)]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    /// For a room condition, the typed value that `result` was made from.
    #[serde(skip)]
    pub room: Option<Box<crate::rooms::Observed>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_code: Option<u16>,
    /// Where redirects led.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub final_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// How long it has run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "crate::text::serialize_path")]
    pub log: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stdout: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stderr: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Advice, shown only when the wait ends badly.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<Cursor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub age_seconds: Option<u64>,
    /// Seconds since 1970.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_observed_at: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observation {
    pub readiness: Readiness,
    /// The thing's own word for its state. Without one, the card names the readiness.
    pub state: Option<Cow<'static, str>>,
    pub seen: Seen,
    /// Nothing can change this any more.
    pub is_final: bool,
    /// An event is delivered once. Anything else is a state, which must still hold when the wait ends. Every final
    /// observation is an event.
    pub is_event: bool,
    /// The try reached its `probe_timeout`.
    pub is_cut_short: bool,
    /// Two targets with the same identity are one thing counted twice.
    pub identity: Option<String>,
    /// While pending: the only agent that can make the condition true, named as by `Caller::participant`.
    pub held_by: Option<String>,
    /// While pending: the fingerprint of an interim report on the card. Each such report interrupts a wait once.
    pub interim: Option<u64>,
    /// Where to resume to wait for the next event. `None` if there can be no other.
    pub next: Option<Checkpoint>,
    /// Shown with `details`.
    pub raw: Option<Value>,
}

/// A look that did not succeed: pending if the error is transient, else broken.
impl From<Error> for Observation {
    fn from(error: Error) -> Self {
        match error.is_transient() {
            true => Self::new(Readiness::Pending, Seen { error: Some(error.to_string()), ..Seen::default() }),
            false => Self::new(Readiness::Broken(error), Seen::default()).finally(),
        }
    }
}

impl Observation {
    pub fn new(readiness: Readiness, seen: Seen) -> Self {
        Self { readiness, seen, ..Self::default() }
    }

    pub fn ready_if(holds: bool, seen: Seen) -> Self {
        Self::new(if holds { Readiness::Ready } else { Readiness::Pending }, seen)
    }

    pub fn cut_short(why: impl std::fmt::Display) -> Self {
        Self { is_cut_short: true, ..Error::new(why).transient().into() }
    }

    pub fn in_state(self, state: impl Into<Cow<'static, str>>) -> Self {
        Self { state: Some(state.into()), ..self }
    }

    pub fn finally(self) -> Self {
        Self { is_final: true, is_event: true, ..self }
    }

    pub fn final_if(self, is_final: bool) -> Self {
        if is_final { self.finally() } else { self }
    }

    pub fn then(self, next: Checkpoint) -> Self {
        Self { next: Some(next), ..self }
    }

    /// Changes when a ready state has something new to report, as when an agent has stopped a second time.
    pub fn report_fingerprint(&self) -> u64 {
        text::fingerprint(format!("{} {:?} {:?}", self.state_name(), self.seen.cursor, self.seen.line).as_bytes())
    }

    /// Ready or failed.
    pub fn is_resolved(&self) -> bool {
        matches!(self.readiness, Readiness::Ready | Readiness::Failed)
    }

    pub fn state_name(&self) -> Cow<'static, str> {
        self.state.clone().unwrap_or(Cow::Borrowed(match self.readiness {
            Readiness::Pending => "pending",
            Readiness::Ready => "ready",
            Readiness::Failed => "failed",
            Readiness::Missing(_) => "unobserved",
            Readiness::Broken(_) => "error",
        }))
    }
}

/// What a wait remembers of one condition from one call to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    #[serde(skip_serializing_if = "Checkpoint::is_empty")]
    pub checkpoint: Checkpoint,
    /// The [`Observation::report_fingerprint`] of a ready state that the caller has been told of.
    #[serde(skip_serializing_if = "is_default")]
    pub reported: Option<u64>,
    /// The [`Observation::interim`] report that the caller has been given.
    #[serde(skip_serializing_if = "is_default")]
    pub reported_interim: Option<u64>,
    /// A final observation that has not been delivered, and that another look might not make again.
    #[serde(skip_serializing_if = "is_default")]
    pub undelivered: Option<Box<FinalObservation>>,
}

impl Record for Memory {}

/// A final observation, as it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FinalObservation {
    is_ready: bool,
    state: Option<Cow<'static, str>>,
    id: Option<String>,
    seen: Seen,
    next: Option<Checkpoint>,
}

impl FinalObservation {
    /// `None` unless `observation` is final, and ready or failed.
    pub fn of(observation: &Observation) -> Option<Self> {
        (observation.is_final && observation.is_resolved()).then(|| Self {
            is_ready: observation.readiness == Readiness::Ready,
            state: observation.state.clone(),
            id: observation.seen.id.clone(),
            seen: observation.seen.clone(),
            next: observation.next.clone(),
        })
    }
}

impl From<FinalObservation> for Observation {
    fn from(FinalObservation { is_ready, state, id, seen, next }: FinalObservation) -> Self {
        let readiness = if is_ready { Readiness::Ready } else { Readiness::Failed };
        Self { state, next, ..Self::new(readiness, Seen { id, ..seen }).finally() }
    }
}
