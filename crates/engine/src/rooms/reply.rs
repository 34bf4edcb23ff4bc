//! The replies of the room verbs. The field names are those of the JSON that users see.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use waitfold_core::rooms::{LoggedEvent, MemberSummary, Note, Policy, Summary, TurnReport};
use waitfold_core::{Cursor, is_default};

#[derive(Debug, Serialize)]
pub struct Whoami {
    pub agent_id: String,
    pub source: &'static str,
    #[serde(skip_serializing_if = "is_default")]
    pub detail: Option<String>,
    pub process_metadata: ProcessMetadata,
}

#[derive(Debug, Serialize)]
pub struct ProcessMetadata {
    pub host: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct RoomList {
    pub rooms: Vec<Summary>,
}

#[derive(Debug, Serialize)]
pub struct RoomState {
    pub room: Summary,
    pub members: Vec<MemberSummary>,
    pub cursor_event_seq: Cursor,
    #[serde(skip_serializing_if = "is_default")]
    pub coordination_prompt: Option<&'static str>,
}

#[derive(Debug, Serialize)]
pub struct Joined {
    pub agent_id: String,
    pub room_id: String,
    pub canonical_path: String,
    pub requested_path: String,
    pub workspace_root: String,
    pub joined_existing_room: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub warning: Option<String>,
    pub policy: Policy,
    pub room_state: Summary,
    pub members: Vec<String>,
    pub handoff_template: Value,
    pub cursor_event_seq: Cursor,
    #[serde(skip_serializing_if = "is_default")]
    pub coordination_prompt: Option<&'static str>,
}

#[derive(Debug, Serialize)]
pub struct Departed {
    /// `left` or `kicked`.
    pub status: &'static str,
    pub room_id: String,
    pub canonical_path: String,
    pub remaining_members: usize,
}

#[derive(Debug, Serialize)]
pub struct Kicked {
    #[serde(flatten)]
    pub departed: Departed,
    pub kicked_agent_id: String,
    pub target_was_owner: bool,
    pub target_was_reserved_for: bool,
}

#[derive(Debug, Serialize)]
#[serde(tag = "status", rename = "closed")]
pub struct Closed {
    pub room_id: String,
    pub event_seq: Cursor,
}

#[derive(Debug, Serialize)]
pub struct Released {
    /// `released` or `passed`.
    pub status: &'static str,
    pub room_id: String,
    pub reserved_for: Option<String>,
    pub event_seq: Cursor,
    #[serde(skip_serializing_if = "is_default")]
    pub coordination_prompt: Option<&'static str>,
}

/// The reply of `wait`, `try` and `take`.
#[derive(Debug, Serialize)]
pub struct TurnReply {
    #[serde(flatten)]
    pub turn: TurnReport,
    /// Set if the wait was for events too.
    #[serde(flatten)]
    pub unread: Option<Unread>,
    #[serde(skip_serializing_if = "is_default")]
    pub wake_reason: Option<WakeReason>,
    #[serde(skip_serializing_if = "is_default")]
    pub coordination_prompt: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WakeReason {
    Closed,
    Turn,
    Event,
    Interrupted,
    Cancelled,
    Timeout,
}

/// The events that a wait delivered.
#[derive(Debug, Default, Serialize)]
pub struct Unread {
    pub events: Vec<LoggedEvent>,
    #[serde(skip_serializing_if = "is_default")]
    pub cursor_event_seq: Option<Cursor>,
    #[serde(skip_serializing_if = "is_default")]
    pub has_more: bool,
}

#[derive(Debug, Serialize)]
pub struct Received {
    #[serde(flatten)]
    pub unread: Unread,
    #[serde(skip_serializing_if = "is_default")]
    pub closed: bool,
}

#[derive(Debug, Serialize)]
pub struct Sent {
    pub event_seq: Cursor,
    pub event_id: String,
    pub created_at: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub coordination_prompt: Option<&'static str>,
}

#[derive(Debug, Serialize)]
pub struct History {
    pub events: Vec<LoggedEvent>,
    #[serde(skip_serializing_if = "is_default")]
    pub has_more: bool,
}

#[derive(Debug, Serialize)]
pub struct NoteAdded {
    pub room_id: String,
    pub turn_id: Option<u64>,
    pub author_agent_id: String,
    pub created_at: Timestamp,
    pub note_id: String,
}

#[derive(Debug, Serialize)]
pub struct NoteList {
    pub notes: Vec<LoggedNote>,
    #[serde(skip_serializing_if = "is_default")]
    pub has_more: bool,
}

#[derive(Debug, Serialize)]
pub struct LoggedNote {
    pub note_id: String,
    #[serde(flatten)]
    pub note: Note,
}

#[derive(Debug, Serialize)]
pub struct Instructions {
    pub harness: String,
    pub scope: String,
    pub text: String,
    pub sources: Vec<&'static str>,
    pub paths: InstructionPaths,
}

#[derive(Debug, Serialize)]
pub struct InstructionPaths {
    pub user: String,
    pub project: String,
}

#[derive(Debug, Serialize)]
pub struct InstructionsEdited {
    pub scope: String,
    pub path: String,
    pub created: bool,
    pub opened: bool,
    pub editor: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct InstructionsReset {
    pub scope: String,
    pub path: String,
    pub removed: bool,
}
