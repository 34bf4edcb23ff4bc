//! A room's events and notes, filters for them, and each member's read position.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Handoff, MESSAGE_BYTES, NOTE_BYTES, Refusal, Room, RoomResult};
use crate::Record;
use crate::{Cursor, decode, is_default};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EventType {
    Claim,
    Release,
    Pass,
    Takeover,
    Kick,
    ReservationExpired,
    /// Only for filters: nothing here guesses that one session has replaced another.
    SessionSuperseded,
    MessageSent,
    Close,
}

impl EventType {
    pub fn parse(name: &str) -> RoomResult<Self> {
        decode::from_value(name.trim().into()).map_err(|error| Refusal::new("invalid_event_type_filter", error))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Payload {
    pub body: String,
    pub delivery_hint: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub event_type: EventType,
    pub turn_id: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_agent_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to_agent_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handoff: Option<Handoff>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Payload>,
}

impl Event {
    /// The member that caused the event.
    fn actor(&self) -> Option<&str> {
        match self.event_type {
            EventType::Claim | EventType::Takeover => self.to_agent_id.as_deref(),
            _ => self.from_agent_id.as_deref(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub turn_id: Option<u64>,
    pub author_agent_id: String,
    pub body: String,
    pub created_at: Timestamp,
}

impl Record for Note {}

fn check_body(body: &str, limit: usize, too_large: &'static str) -> RoomResult<()> {
    if body.trim().is_empty() {
        return Err(Refusal::new("invalid_body", "the text is empty"));
    }
    if body.len() > limit {
        return Err(Refusal::new(too_large, format_args!("the text is over the limit of {limit} bytes")));
    }
    Ok(())
}

impl Room {
    pub(super) fn event(&self, event_type: EventType, from: Option<&str>, to: Option<&str>) -> Event {
        Event {
            event_type,
            turn_id: self.turn_id,
            from_agent_id: from.map(Into::into),
            to_agent_id: to.map(Into::into),
            handoff: None,
            reason: None,
            payload: None,
        }
    }

    /// With no recipient it is for everyone.
    pub fn message(&self, from: &str, to: Option<&str>, body: &str, is_urgent: bool) -> RoomResult<Event> {
        self.check_acting(from)?;
        check_body(body, MESSAGE_BYTES, "message_too_large")?;
        let payload =
            Payload { body: body.into(), delivery_hint: if is_urgent { "interrupt" } else { "normal" }.into() };
        Ok(Event { payload: Some(payload), ..self.event(EventType::MessageSent, Some(from), to) })
    }

    pub fn note(&self, author: &str, body: &str, turn_id: Option<u64>, now: Timestamp) -> RoomResult<Note> {
        self.check_acting(author)?;
        check_body(body.trim(), NOTE_BYTES, "body_too_large")?;
        if turn_id.is_some_and(|turn_id| turn_id > self.turn_id) {
            return Err(Refusal::new("invalid_turn_id", format_args!("the turn must be from 0 to {}", self.turn_id)));
        }
        Ok(Note { turn_id, author_agent_id: author.into(), body: body.trim().into(), created_at: now })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Audience {
    /// Events that concern the reader, and that another member caused.
    Reader,
    Anyone,
    /// What is addressed to this member.
    Member(String),
}

/// Which events a reader wants.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub reader: String,
    pub audience: Audience,
    pub from: Option<String>,
    /// Empty for all.
    pub types: Vec<EventType>,
    /// The events are to wake the reader, so its own are left out.
    pub is_for_waking: bool,
}

impl Selection {
    pub fn accepts(&self, event: &Event) -> bool {
        let reader = Some(self.reader.as_str());
        let from = event.from_agent_id.as_deref();
        let to = event.to_agent_id.as_deref();
        let is_own = event.actor() == reader;
        let is_addressed = match (&self.audience, event.event_type) {
            (Audience::Anyone, _) => true,
            (Audience::Member(member), _) => to == Some(member),
            (Audience::Reader, EventType::MessageSent | EventType::Close) => !is_own && (to.is_none() || to == reader),
            // Waking an agent costs a model request, too much for hearing that its handoff was picked up.
            (Audience::Reader, EventType::Claim) if self.is_for_waking => false,
            (Audience::Reader, _) => !is_own && (to == reader || from == reader),
        };
        is_addressed
            && !(is_own && self.is_for_waking)
            && self.from.as_deref().is_none_or(|sender| from == Some(sender))
            && (self.types.is_empty() || self.types.contains(&event.event_type))
    }

    /// Whether this selects the reader's own messages, so that its stored read position applies.
    pub fn uses_stored_cursor(&self) -> bool {
        let has_messages = self.types.is_empty() || self.types.contains(&EventType::MessageSent);
        has_messages && !matches!(self.audience, Audience::Member(_))
    }

    /// The marks to store once the reader has all selected events up to `cursor`.
    pub fn marks(&self, cursor: Cursor) -> Option<Marks> {
        self.uses_stored_cursor().then(|| match &self.from {
            Some(sender) => Marks { senders: [(sender.clone(), cursor)].into(), ..Marks::default() },
            None => Marks { cursor, ..Marks::default() },
        })
    }
}

/// What a member has been told: its read position, and the turns and offers reported to it. Marks are stored after
/// the reply is sent, so a crash between the two only repeats a report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    pub cursor: Cursor,
    /// Senders whose events it has read beyond `cursor`.
    #[serde(skip_serializing_if = "is_default")]
    pub senders: BTreeMap<String, Cursor>,
    /// The last turn that it was told it holds.
    #[serde(skip_serializing_if = "is_default")]
    pub granted: u64,
    /// The last turn that it was reminded to release.
    #[serde(skip_serializing_if = "is_default")]
    pub reminded: u64,
    /// The last offer of a takeover or a handoff that woke it, as `Room::offer` names it.
    #[serde(skip_serializing_if = "is_default")]
    pub offer: Option<String>,
}

impl Record for Marks {}

impl Marks {
    pub fn has_read(&self, cursor: Cursor, event: &Event) -> bool {
        let of_sender = event.from_agent_id.as_ref().and_then(|sender| self.senders.get(sender));
        cursor <= self.cursor.max(of_sender.copied().unwrap_or(0))
    }

    /// Combines two sets of marks. No cursor or turn number moves backwards.
    pub fn merged(mut self, newer: &Self) -> Self {
        self.cursor = self.cursor.max(newer.cursor);
        for (sender, cursor) in &newer.senders {
            let known = self.senders.entry(sender.clone()).or_default();
            *known = *cursor.max(known);
        }
        self.senders.retain(|_, cursor| *cursor > self.cursor);
        Self {
            granted: self.granted.max(newer.granted),
            reminded: self.reminded.max(newer.reminded),
            offer: newer.offer.clone().or(self.offer),
            ..self
        }
    }
}
