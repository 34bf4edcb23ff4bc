//! `squad`: a run ends, or has a plan to review.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Setting, Spec};
use crate::Result;
use crate::observation::{Observation, Readiness, Seen};
use crate::squad::run::{Run, State};
use crate::squad::{self, reply};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "SquadEvent")]
pub enum Event {
    Ends,
    Planned,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Squad {
    #[serde(alias = "id")]
    pub run_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<Event>,
}

impl Squad {
    pub fn observe(&self, run: &Run) -> Observation {
        let readiness = match run.state {
            state if state.is_success() => Readiness::Ready,
            state if state.is_final() => Readiness::Failed,
            state if state > State::Planning && self.event == Some(Event::Planned) => Readiness::Ready,
            _ => Readiness::Pending,
        };
        let seen = Seen { result: Some(json!(reply::summary(&run.summary))), ..Seen::default() };
        Observation { is_final: run.state.is_final(), ..Observation::new(readiness, seen).in_state(run.state.name()) }
    }
}

impl Spec for Squad {
    fn check(&mut self, _: &Setting<'_>) -> Result<()> {
        self.event.take_if(|event| *event == Event::Ends);
        squad::check_id(&self.run_id)
    }

    fn name(&self) -> (&'static str, Value) {
        ("run_id", self.run_id.as_str().into())
    }
}
