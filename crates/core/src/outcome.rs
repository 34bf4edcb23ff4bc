//! A wait's result, as it is printed.

use std::borrow::Cow;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::condition::Condition;
use crate::observation::{Observation, Readiness, Seen};
use crate::plan::Slot;
use crate::request::Request;
use crate::wait::Wait;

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

    pub fn name(self) -> String {
        serde_json::to_value(self).ok().and_then(|name| name.as_str().map(Into::into)).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    pub ready: usize,
    pub required: usize,
    pub total: usize,
}

/// One condition and what was seen of it. It also has the field that names the condition, such as `path` or `key`.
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

/// The state of a condition that holds, where its turn or its messages have not been handed over.
pub const AVAILABLE: &str = "available";

/// Whether a stored result only says that something is there to be had. Its wait has to run again to get that.
pub fn has_open_offer(result: &Value) -> bool {
    let mut cards = ["ready", "triggered"].into_iter().filter_map(|group| result[group].as_array()).flatten();
    cards.any(|card| card["state"] == AVAILABLE && (card["kind"] == "turn" || card["kind"] == "message"))
}

/// A condition that has just resolved, for those who follow a wait.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Resolution {
    /// The list that a result would have it in.
    pub event: &'static str,
    #[serde(flatten)]
    pub card: Card,
    pub progress: Progress,
}

impl Resolution {
    pub fn new(wait: &Wait, slot: Slot) -> Self {
        let event = match wait.observation(slot).readiness {
            _ if wait.plan().is_wake(slot) => "triggered",
            Readiness::Ready => "ready",
            _ => "failed",
        };
        Self { event, card: wait.card(slot), progress: wait.progress() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Outcome {
    pub status: Status,
    pub reason: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ready: Vec<Card>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<Card>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<Card>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub triggered: Vec<Card>,
    pub progress: Progress,
    #[schemars(with = "crate::schema::Time")]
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
