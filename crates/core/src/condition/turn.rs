//! `turn`: the caller gets the turn in a room.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Flag, Setting, Spec, Usage};
use crate::rooms::Identity;
use crate::{Result, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Turn {
    /// A path in the room.
    #[serde(alias = "path")]
    pub room: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Option<String>,
    /// Accept only a turn that is assigned to the caller.
    #[serde(skip_serializing_if = "is_default")]
    pub park: bool,
    /// A caller that knows it holds the turn goes on waiting, until it loses it.
    #[serde(skip_serializing_if = "is_default")]
    pub listen: bool,
}

/// Checks the fields that say who waits in which room.
pub(super) fn check_room_and_agent(
    room: &mut Option<PathBuf>,
    agent: Option<&str>,
    setting: &Setting<'_>,
) -> Result<()> {
    *room = Some(setting.scope.absolute("room", room.as_deref().unwrap_or(Path::new(".")))?);
    agent.map(Identity::given).transpose().map(drop)
}

pub(super) fn room_name(room: Option<&Path>) -> (&'static str, Value) {
    ("room", room.map(Path::to_string_lossy).into())
}

impl Turn {
    pub const USAGE: Usage = Usage {
        flags: &[Flag { name: "turn", value_name: "DIR", field: "room", help: "You get the turn in the room at DIR" }],
        tool_fields: "",
    };
}

impl Spec for Turn {
    fn check(&mut self, setting: &Setting<'_>) -> Result<()> {
        check_room_and_agent(&mut self.room, self.agent.as_deref(), setting)
    }

    fn name(&self) -> (&'static str, Value) {
        room_name(self.room.as_deref())
    }
}
