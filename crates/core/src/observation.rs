//! What one look at one condition found.

use std::borrow::Cow;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::condition::Kind;
use crate::{Cursor, Error};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Readiness {
    #[default]
    Pending,
    Ready,
    Failed,
    /// There is no sign of the thing. That is an error only if the wait needs it.
    Missing(String),
    /// The condition can never work.
    Broken(Error),
}

/// What a card shows beside the condition's name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Seen {
    /// The thing's own id, where the request used another name for it.
    #[serde(skip)]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_code: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// How long it has run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub output: String,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "crate::text::serialize_path")]
    pub log: Option<PathBuf>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stdout: String,
    #[serde(skip_serializing_if = "String::is_empty")]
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
    /// The try reached its `probe_timeout`.
    pub is_cut_short: bool,
    /// Two targets with the same identity are one thing counted twice.
    pub identity: Option<String>,
    /// While pending: the one agent that can make it hold, as `Caller::participant` names agents.
    pub held_by: Option<String>,
    /// The condition that waits for the happening after this one.
    pub next: Option<Box<Kind>>,
    /// The condition with what has been learnt since the start, which a continuation must keep.
    pub pin: Option<Box<Kind>>,
    /// Shown with `details`.
    pub raw: Option<Value>,
}

/// A look that did not succeed: pending if the trouble may pass, else broken.
impl From<Error> for Observation {
    fn from(error: Error) -> Self {
        match error.is_passing {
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
        Self { is_cut_short: true, ..Error::new(why).passing().into() }
    }

    pub fn in_state(self, state: impl Into<Cow<'static, str>>) -> Self {
        Self { state: Some(state.into()), ..self }
    }

    pub fn finally(self) -> Self {
        Self { is_final: true, ..self }
    }

    pub fn then(self, next: impl Into<Kind>) -> Self {
        Self { next: Some(Box::new(next.into())), ..self }
    }

    pub fn pinned_to(self, kind: impl Into<Kind>) -> Self {
        Self { pin: Some(Box::new(kind.into())), ..self }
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
