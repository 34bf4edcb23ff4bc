//! `squad`: a run ends, or has a plan to review.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Flag, Setting, Spec, Usage};
use crate::Result;
use crate::error::ensure;

pub const ID_PREFIX: &str = "ss-";
pub const ID_LENGTH: usize = 12;

/// An id becomes the name of a folder, so nothing else may pass for one.
pub fn check_id(id: &str) -> Result<()> {
    let is_plain = |rest: &str| rest.len() == ID_LENGTH && rest.bytes().all(|byte| byte.is_ascii_alphanumeric());
    ensure(id.strip_prefix(ID_PREFIX).is_some_and(is_plain), "run_id", "is not a run's id: use the one from the start")
}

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
    pub const USAGE: Usage = Usage {
        flags: &[Flag { name: "squad", value_name: "ID", field: "run_id", help: "A squad's run has ended well" }],
        tool_fields: "run_id",
    };
}

impl Spec for Squad {
    fn check(&mut self, _: &Setting<'_>) -> Result<()> {
        self.event.take_if(|event| *event == Event::Ends);
        check_id(&self.run_id)
    }

    fn name(&self) -> (&'static str, Value) {
        ("run_id", self.run_id.as_str().into())
    }
}
