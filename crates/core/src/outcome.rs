//! A wait's result, as it is printed.

use std::borrow::Cow;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::Record;
use crate::condition::Condition;
use crate::error::Context;
use crate::observation::{Observation, Seen};

use crate::Error;
use crate::request::Request;
use crate::sentence;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Matched,
    Interrupted,
    Failed,
    Error,
    TimedOut,
    /// The host's call limit is near, and the deadline is not.
    Pending,
    Cancelled,
}

impl Status {
    /// Whether the wait itself is over, and not just one call of it.
    pub fn is_conclusive(self) -> bool {
        !matches!(self, Self::Pending | Self::Cancelled)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Matched => "matched",
            Self::Interrupted => "interrupted",
            Self::Failed => "failed",
            Self::Error => "error",
            Self::TimedOut => "timed_out",
            Self::Pending => "pending",
            Self::Cancelled => "cancelled",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    pub ready: usize,
    pub required: usize,
    pub total: usize,
}

/// One condition's entry in a result. It includes the field that identifies the condition, such as `path` or `key`.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Card {
    pub kind: &'static str,
    #[serde(flatten)]
    pub name: Name,
    pub state: Cow<'static, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(flatten)]
    pub seen: Seen,
    /// What happened to it, for a person, such as "exited 1".
    #[serde(skip)]
    pub happened: String,
}

/// What a card is about: the request's name for it, and its own id where that differs.
#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    pub field: &'static str,
    pub value: Value,
    pub id: Option<String>,
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        let id = self.id.as_ref().filter(|id| self.value != **id);
        map.serialize_entry(if id.is_some() && self.field == "id" { "handle" } else { self.field }, &self.value)?;
        if let Some(id) = id {
            map.serialize_entry("id", id)?;
        }
        map.end()
    }
}

impl Card {
    pub fn new(condition: &Condition, observation: &Observation) -> Self {
        let (field, value) = condition.kind.spec().name();
        Self {
            kind: condition.kind.name(),
            name: Name { field, value, id: observation.seen.id.clone() },
            state: observation.state_name(),
            label: condition.label.clone(),
            seen: observation.seen.clone(),
            happened: sentence::predicate(&condition.kind, observation),
        }
    }

    /// What a person would call it.
    pub fn title(&self) -> String {
        match (&self.label, &self.name.value) {
            (Some(text), _) | (None, Value::String(text)) => text.clone(),
            (None, Value::Array(words)) => words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
            (None, other) => other.to_string(),
        }
    }
}

/// The state of a ready `turn` or `message` condition whose turn or messages have not been handed over.
pub const AVAILABLE: &str = "available";

/// A result as it was stored, with the parts that decisions rest on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct SavedOutcome {
    summary: Summary,
    json: Value,
}

impl Record for SavedOutcome {}

#[derive(Clone, Debug, Deserialize)]
struct Summary {
    status: Status,
    #[serde(default)]
    failed: Vec<SavedCard>,
    #[serde(default)]
    triggered: Vec<SavedCard>,
    #[serde(default)]
    ready: Vec<SavedCard>,
    #[serde(default)]
    progress: Progress,
}

#[derive(Clone, Debug, Deserialize)]
struct SavedCard {
    kind: String,
    name: Option<Value>,
    id: Option<Value>,
    state: String,
    exit_code: Option<i32>,
}

impl TryFrom<Value> for SavedOutcome {
    type Error = serde_json::Error;

    fn try_from(json: Value) -> Result<Self, Self::Error> {
        Ok(Self { summary: Summary::deserialize(&json)?, json })
    }
}

impl From<SavedOutcome> for Value {
    fn from(saved: SavedOutcome) -> Self {
        saved.json
    }
}

impl SavedOutcome {
    pub fn of(outcome: &Outcome) -> crate::Result<Self> {
        serde_json::to_value(outcome).and_then(Self::try_from).context(|| "cannot save the result")
    }

    pub fn status(&self) -> Status {
        self.summary.status
    }

    fn resolved_cards(&self) -> impl Iterator<Item = &SavedCard> {
        self.summary.failed.iter().chain(&self.summary.triggered).chain(&self.summary.ready)
    }

    /// The first exit code on its cards, the failed ones first.
    pub fn exit_code(&self) -> Option<i32> {
        self.resolved_cards().find_map(|card| card.exit_code)
    }

    /// The id of a job, if its exit is all that the result says.
    pub fn only_exited_job(&self) -> Option<&str> {
        let is_alone = self.summary.progress.total == 1 && self.summary.triggered.is_empty();
        let card = self.resolved_cards().find(|card| is_alone && card.kind == "job" && card.exit_code.is_some())?;
        card.id.as_ref().or(card.name.as_ref())?.as_str()
    }

    /// Whether it is `matched` by states that may have ended since, and that another look can judge in full.
    pub fn may_be_outdated(&self) -> bool {
        let is_state = |card: &SavedCard| match card.kind.as_str() {
            "job" => card.state == "running",
            kind => ["signal", "agent", "tcp", "http"].contains(&kind),
        };
        self.status() == Status::Matched
            && self.resolved_cards().any(is_state)
            && self.resolved_cards().all(|card| is_state(card) || card.kind == "job")
    }

    /// Whether the result only says that a turn or a message is available. The wait must run again to take it.
    pub fn has_open_offer(&self) -> bool {
        self.resolved_cards().any(|card| card.state == AVAILABLE && ["turn", "message"].contains(&card.kind.as_str()))
    }
}

/// A condition that has just resolved, as `wait --follow` prints it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Resolution {
    /// The list of the result that the condition belongs in, such as `ready`.
    pub event: &'static str,
    #[serde(flatten)]
    pub card: Card,
    pub progress: Progress,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Outcome {
    pub status: Status,
    pub reason: String,
    /// The error behind `reason`, if the wait ended in an error or a deadlock.
    #[serde(skip)]
    pub error: Option<Error>,
    /// One of the `triggered` conditions failed.
    #[serde(skip)]
    pub has_failed_wake: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ready: Vec<Card>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<Card>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<Card>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub triggered: Vec<Card>,
    pub progress: Progress,
    #[schemars(with = "crate::span::TimeSchema")]
    pub deadline: Timestamp,
    pub elapsed_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continue_wait: Option<Request>,
    #[serde(flatten)]
    pub details: Option<Details>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Details {
    pub checks: u64,
    pub targets: Vec<Detail>,
    pub wake_on: Vec<Detail>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Detail {
    #[serde(flatten)]
    pub card: Card,
    pub matched: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw: Option<Value>,
}
