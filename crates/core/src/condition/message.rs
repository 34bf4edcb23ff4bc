//! `message`: another member of a room has written to the caller.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::turn::{check_room_and_agent, room_name};
use super::{Flag, Setting, Spec, Usage};
use crate::rooms::{Audience, EventType, Room, RoomResult, RuleContext, Selection};
use crate::{Cursor, Result, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Message {
    /// A path in the room.
    #[serde(alias = "path")]
    pub room: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub from: Option<String>,
    /// `self`, `any` or a member.
    #[serde(skip_serializing_if = "is_default")]
    pub target: Option<String>,
    /// Unset for messages alone, and empty for every type.
    #[serde(skip_serializing_if = "is_default")]
    pub events: Option<Vec<EventType>>,
    /// Replays from here. Without it, what the caller has not read counts.
    #[serde(skip_serializing_if = "is_default")]
    pub after: Option<Cursor>,
    /// Only look on: join nothing, mark nothing as read, and see the caller's own events too.
    #[serde(skip_serializing_if = "is_default")]
    pub peek: bool,
}

impl Message {
    pub const USAGE: Usage = Usage {
        flags: &[Flag {
            name: "message",
            value_name: "DIR",
            field: "room",
            help: "A member of the room at DIR has written to you",
        }],
        tool_fields: "",
    };

    pub fn selection(&self, room: &Room, reader: &str, context: RuleContext<'_>) -> RoomResult<Selection> {
        Ok(Selection {
            reader: reader.into(),
            audience: match self.target.as_deref() {
                None | Some("self") => Audience::Reader,
                Some("any") => Audience::Anyone,
                Some(name) => Audience::Member(room.resolve(name, "", context)?),
            },
            from: self.from.as_deref().map(|name| room.resolve(name, reader, context)).transpose()?,
            types: self.events.clone().unwrap_or(vec![EventType::MessageSent]),
            is_for_waking: !self.peek,
        })
    }
}

impl Spec for Message {
    fn check(&mut self, setting: &Setting<'_>) -> Result<()> {
        check_room_and_agent(&mut self.room, self.agent.as_deref(), setting)
    }

    fn name(&self) -> (&'static str, Value) {
        room_name(self.room.as_deref())
    }
}
