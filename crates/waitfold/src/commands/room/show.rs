//! Replies as text for a person. Every line that a member wrote begins with a bar, so none can pass for a header.

use serde::Serialize;
use serde_json::{Value, json};
use waitfold_core::rooms::{Handoff, LoggedEvent, Summary, TurnReport};
use waitfold_core::text::{printable, readable};
use waitfold_engine::rooms::reply::{Instructions, Joined, LoggedNote, NoteList, RoomList, RoomState, TurnReply};

use crate::output::{self, plain};

/// A field that is left out.
const HIDDEN: String = String::new();

/// Each field that is set, on a line of its own.
pub fn fields(reply: &impl Serialize) -> String {
    fields_with(reply, &[])
}

/// As `fields`, with the given text in place of each field that `custom` names.
fn fields_with(reply: &impl Serialize, custom: &[(&str, String)]) -> String {
    let mut shown = String::new();
    for (name, value) in json!(reply).as_object().into_iter().flatten() {
        match custom.iter().find(|(custom_name, _)| custom_name == name) {
            Some((_, text)) => shown += text,
            None if value.is_null() => {}
            // A member may have written the reason, so keep it on one line.
            None if name == "reason" => shown += &format!("reason: {}\n", plain(value)),
            None => shown += &output::fields(&json!({name: value}), ""),
        }
    }
    shown
}

fn quoted(text: &str) -> String {
    text.lines().map(|line| format!("  | {}\n", readable(line))).collect()
}

fn handoff(handoff: &Handoff) -> String {
    let field = |(name, value): (&String, &Value)| match value {
        Value::String(text) => quoted(&format!("{name}: {text}")),
        other => quoted(&format!("{name}: {other}")),
    };
    handoff.fields().iter().map(field).collect()
}

fn handoff_field<'a>(name: &'a str, value: Option<&Handoff>) -> (&'a str, String) {
    (name, value.map_or(HIDDEN, |value| format!("{name}:\n{}", handoff(value))))
}

pub fn event(LoggedEvent { event_seq, event, .. }: &LoggedEvent) -> String {
    let kind = plain(&json!(event.event_type));
    let from = printable(event.from_agent_id.as_deref().unwrap_or("room"));
    let to = printable(event.to_agent_id.as_deref().unwrap_or("room"));
    let is_urgent = event.payload.as_ref().is_some_and(|payload| payload.delivery_hint == "interrupt");
    let mut shown = format!("#{event_seq} {kind} {from} -> {to}{}\n", if is_urgent { " (interrupt)" } else { "" });
    shown.extend(event.payload.as_ref().map(|payload| quoted(&payload.body)));
    shown.extend(event.reason.as_deref().map(quoted));
    shown.extend(event.handoff.as_ref().map(handoff));
    shown
}

pub fn events(events: &[LoggedEvent]) -> String {
    events.iter().map(event).collect()
}

pub fn notes(reply: &NoteList) -> String {
    let note = |LoggedNote { note_id, note }: &LoggedNote| {
        format!("#{note_id} note by {}\n{}", printable(&note.author_agent_id), quoted(&note.body))
    };
    fields_with(reply, &[("notes", reply.notes.iter().map(note).collect())])
}

pub fn rooms(reply: &RoomList) -> String {
    let mut rows = vec![["STATE", "TURN_ID", "OWNER", "CANONICAL_PATH"].map(String::from)];
    for room in &reply.rooms {
        let owner = room.owner.as_deref().unwrap_or("-");
        rows.push([room.state.name().into(), room.turn_id.to_string(), owner.into(), room.canonical_path.clone()]);
    }
    output::table(rows)
}

fn pending_handoff(room: &Summary) -> (&'static str, String) {
    handoff_field("pending_handoff", room.pending_handoff.as_ref())
}

pub fn state(reply: &RoomState) -> String {
    let flag = |is_set: bool| String::from(if is_set { "true" } else { "-" });
    let mut rows = vec![["AGENT_ID", "STATUS", "WAITING", "PARKED", "LAST_SEEN_AT"].map(String::from)];
    for member in &reply.members {
        let last_seen = member.last_seen_at.to_string();
        rows.push([
            member.agent_id.clone(),
            member.status.into(),
            flag(member.waiting),
            flag(member.parked),
            last_seen,
        ]);
    }
    let room = fields_with(&reply.room, &[pending_handoff(&reply.room)]);
    fields_with(reply, &[("room", room), ("members", output::table(rows))])
}

pub fn joined(reply: &Joined) -> String {
    // The reply itself has the room's id and path too.
    let custom = [("room_id", HIDDEN), ("canonical_path", HIDDEN), pending_handoff(&reply.room_state)];
    let room = fields_with(&reply.room_state, &custom);
    fields_with(reply, &[("policy", HIDDEN), ("handoff_template", HIDDEN), ("room_state", room)])
}

pub fn turn(reply: &TurnReply) -> String {
    let mut custom = Vec::new();
    if let TurnReport::YourTurn(turn) = &reply.turn {
        custom.push(handoff_field("handoff", turn.handoff.as_ref()));
    }
    if let Some(unread) = &reply.unread {
        custom.push(("events", events(&unread.events)));
    }
    fields_with(reply, &custom)
}

pub fn instructions(reply: &Instructions) -> String {
    fields_with(reply, &[("paths", fields(&reply.paths))])
}
