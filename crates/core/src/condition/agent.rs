//! `agent`: a subagent has settled.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Flag, Setting, Spec, Usage};
use crate::agents::State;
use crate::error::ensure;
use crate::observation::Readiness;
use crate::{Cursor, Result, Span, is_default, limits};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    /// What the model was shown: an id, a task path or a name.
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The states that count as ready. Unset, only `stopped` does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub states: Option<Vec<State>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Cursor,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stall: Option<Span>,
}

impl Agent {
    pub const USAGE: Usage = Usage {
        flags: &[Flag { name: "agent", value_name: "HANDLE", field: "id", help: "A subagent has settled" }],
        tool_fields: "id,states,stall",
    };

    /// A task path means something only within its session.
    pub fn is_path(&self) -> bool {
        self.id.starts_with('/')
    }

    pub fn accepts(&self, state: State) -> bool {
        self.states.as_deref().unwrap_or(&[State::Stopped]).contains(&state)
    }

    /// `cursor` is where the agent entered its present phase.
    pub fn readiness(&self, state: State, cursor: Cursor) -> Readiness {
        // A stall has no event of its own, so it counts whatever the `after` cursor is.
        let is_news = cursor > self.after || state == State::Stalled;
        match state {
            _ if !is_news => Readiness::Pending,
            _ if self.accepts(state) => Readiness::Ready,
            State::Stalled | State::Error | State::Aborted | State::Lost => Readiness::Failed,
            State::Running | State::Idle | State::Blocked | State::Stopped => Readiness::Pending,
        }
    }
}

impl Spec for Agent {
    fn check(&mut self, setting: &Setting<'_>) -> Result<()> {
        limits::check_name("id", &self.id)?;
        setting.scope.check_provider(&mut self.provider)?;
        let caller = &setting.scope.caller;
        self.provider = self.provider.take().or(setting.provider.map(Into::into));
        self.session = self.session.take().or(setting.session.map(Into::into));
        if self.is_path() && self.session.is_none() && (self.provider.is_none() || self.provider == caller.provider) {
            self.provider = caller.provider.clone();
            self.session = caller.session.clone();
        }
        if let Some(session) = &self.session {
            limits::check_name("session", session)?;
        }
        ensure(
            !self.is_path() || self.session.is_some(),
            "",
            "a task path needs its parent session, and the host did not say which this is: pass session",
        )?;
        let Some(states) = &mut self.states else { return Ok(()) };
        states.sort();
        states.dedup();
        ensure(!states.is_empty(), "states", "must name at least one state")?;
        ensure(self.stall.is_some() || !states.contains(&State::Stalled), "stall", "is needed to wait for stalled")
    }

    fn is_portable(&self) -> bool {
        true
    }

    fn name(&self) -> (&'static str, Value) {
        ("id", self.id.as_str().into())
    }
}
