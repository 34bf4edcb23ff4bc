//! What replies say about a room, its members and its turn. The field names are those of the JSON that users see.

use jiff::Timestamp;
use serde::Serialize;

use super::{
    CLAIM_WINDOW, COOLDOWN, Event, EventType, Handoff, LEASE, Member, PRESENCE, Position, Room, RuleContext, State,
};
use crate::{Cursor, Span, is_default};

pub const COORDINATION_PROMPT: &str =
    "Edit only while you hold the turn. Release it with a handoff, and wait again until the shared task is done.";

/// The protocol's time limits.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    pub owner_lease_ttl_ms: u64,
    pub claim_ttl_ms: u64,
    pub presence_ttl_ms: u64,
    pub releaser_cooldown_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub room_id: String,
    pub canonical_path: String,
    pub state: State,
    pub owner: Option<String>,
    pub reserved_for: Option<String>,
    pub turn_id: u64,
    pub lease_id: Option<String>,
    pub lease_expires_at: Option<Timestamp>,
    pub claim_expires_at: Option<Timestamp>,
    pub pending_handoff: Option<Handoff>,
    pub queue: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub updated_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MemberSummary {
    pub agent_id: String,
    pub display_name: String,
    pub ordinal: usize,
    /// `active` or `inactive`.
    pub status: &'static str,
    #[serde(skip_serializing_if = "is_default")]
    pub waiting: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub parked: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub pid: Option<u32>,
    pub joined_at: Timestamp,
    pub last_seen_at: Timestamp,
}

/// What an agent is told about the turn.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum TurnReport {
    YourTurn(YourTurn),
    NotYet(NotYourTurn),
    TakeoverAvailable(NotYourTurn),
    Closed { room_id: String },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct YourTurn {
    pub room_id: String,
    pub turn_id: u64,
    pub lease_id: Option<String>,
    pub handoff: Option<Handoff>,
    pub from_agent_id: Option<String>,
    pub reason: String,
    pub guardian_pid: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub revoked_agent_id: Option<String>,
    /// The call that is being answered got the turn, and did not just find that the agent holds it.
    #[serde(skip)]
    pub is_new_grant: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NotYourTurn {
    pub room_id: String,
    pub room_state: State,
    pub turn_id: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub current_owner: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub reserved_for: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub lease_expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub claim_expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<&'static str>,
    #[serde(skip_serializing_if = "is_default")]
    pub hint: Option<&'static str>,
}

/// An event with its place in the log.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LoggedEvent {
    pub event_seq: Cursor,
    pub event_id: String,
    #[serde(flatten)]
    pub event: Event,
    pub created_at: Timestamp,
}

/// What a `turn` or `message` condition saw. The room verbs build their replies from it.
#[derive(Clone, Debug, PartialEq)]
pub enum Observed {
    Turn(TurnReport),
    /// The member held the turn when the wait began, and no longer does.
    LostTurn(TurnReport),
    /// The member is no longer in the room.
    Removed,
    Events {
        events: Vec<LoggedEvent>,
        has_more: bool,
    },
}

pub fn policy() -> Policy {
    let ms = |span: Span| span.duration().as_millis() as u64;
    Policy {
        owner_lease_ttl_ms: ms(LEASE),
        claim_ttl_ms: ms(CLAIM_WINDOW),
        presence_ttl_ms: ms(PRESENCE),
        releaser_cooldown_ms: ms(COOLDOWN),
    }
}

impl Member {
    /// A host's identity begins with its pid.
    fn pid(&self) -> Option<u32> {
        self.host.as_ref()?.split('-').next()?.parse().ok()
    }
}

impl Room {
    /// The holder, if its host process is known to be alive. Its lease then does not expire.
    fn holder_with_live_host(&self, context: RuleContext<'_>) -> Option<&Member> {
        let turn = self.turn().filter(|turn| !turn.is_unconfirmed)?;
        self.member(&turn.owner).filter(|owner| owner.is_alive(context) == Some(true))
    }

    fn lease_expires_at(&self, context: RuleContext<'_>) -> Option<Timestamp> {
        if self.holder_with_live_host(context).is_some() {
            return None;
        }
        self.turn().map(|turn| turn.expires_at)
    }

    pub fn summary(&self, context: RuleContext<'_>) -> Summary {
        let pending = self.last_handoff.as_ref().filter(|_| self.turn().is_none());
        Summary {
            room_id: self.id.clone(),
            canonical_path: self.path.to_string_lossy().into(),
            state: self.state(context),
            owner: self.owner().map(Into::into),
            reserved_for: self.reserved_for().map(Into::into),
            turn_id: self.turn_id,
            lease_id: self.turn().map(|turn| turn.lease_id.clone()),
            lease_expires_at: self.lease_expires_at(context),
            claim_expires_at: self.reservation().map(|reservation| reservation.expires_at),
            pending_handoff: pending.map(|last| last.handoff.clone()),
            queue: self.queue.clone(),
            updated_at: None,
        }
    }

    pub fn roster(&self, context: RuleContext<'_>) -> Vec<MemberSummary> {
        let summarize = |(ordinal, member): (usize, &Member)| MemberSummary {
            agent_id: member.id.clone(),
            display_name: member.display_name().into(),
            ordinal,
            status: if member.is_active(context) { "active" } else { "inactive" },
            waiting: member.is_waiting(context),
            parked: member.is_parked,
            pid: member.pid(),
            joined_at: member.joined_at,
            last_seen_at: member.seen_at,
        };
        self.members.iter().enumerate().map(summarize).collect()
    }

    /// What the holder is told. `grant` is the event that has just made it the holder. The handoff is included only
    /// in the first report of a turn.
    pub fn your_turn(&self, grant: Option<&Event>, is_first_report: bool, context: RuleContext<'_>) -> TurnReport {
        let last = self.last_handoff.as_ref().filter(|_| is_first_report);
        let takeover = grant.filter(|event| event.event_type == EventType::Takeover);
        let reason = match (takeover, last) {
            (Some(event), _) => event.reason.as_deref().unwrap_or_default(),
            _ if grant.is_none() => "already_owner",
            (_, None) => "open_claim",
            (_, Some(last)) if last.to.as_deref() == self.owner() => "direct_pass",
            _ => "sequence",
        };
        TurnReport::YourTurn(YourTurn {
            room_id: self.id.clone(),
            turn_id: self.turn_id,
            lease_id: self.turn().map(|turn| turn.lease_id.clone()),
            handoff: last.map(|last| last.handoff.clone()),
            from_agent_id: last.map(|last| last.from.clone()),
            reason: reason.into(),
            guardian_pid: self.holder_with_live_host(context).and_then(Member::pid),
            revoked_agent_id: takeover.and_then(|event| event.from_agent_id.clone()),
            is_new_grant: grant.is_some(),
        })
    }

    /// What an agent is told that does not hold the turn.
    pub fn not_your_turn(&self, position: Position, context: RuleContext<'_>) -> TurnReport {
        match position {
            Position::Closed => TurnReport::Closed { room_id: self.id.clone() },
            Position::Takeover(reason) => {
                let hint = "take it over, with a reason";
                TurnReport::TakeoverAvailable(self.turn_details(Some(reason), Some(hint), context))
            }
            Position::Declining => {
                let hint = "a handoff is pending: wait without park to claim it";
                TurnReport::NotYet(self.turn_details(Some("auto_claim_disabled"), Some(hint), context))
            }
            Position::Available => {
                let hint = "the turn is not yours yet: a room wait claims it";
                TurnReport::NotYet(self.turn_details(None, Some(hint), context))
            }
            _ => TurnReport::NotYet(self.turn_details(None, None, context)),
        }
    }

    /// What an agent is told whose wait ends without the turn, for `reason`.
    pub fn not_yet(&self, reason: &'static str, context: RuleContext<'_>) -> TurnReport {
        TurnReport::NotYet(self.turn_details(Some(reason), None, context))
    }

    fn turn_details(
        &self,
        reason: Option<&'static str>,
        hint: Option<&'static str>,
        context: RuleContext<'_>,
    ) -> NotYourTurn {
        NotYourTurn {
            room_id: self.id.clone(),
            room_state: self.state(context),
            turn_id: self.turn_id,
            current_owner: self.owner().map(Into::into),
            reserved_for: self.reserved_for().map(Into::into),
            lease_expires_at: self.lease_expires_at(context),
            claim_expires_at: self.reservation().map(|reservation| reservation.expires_at),
            reason,
            hint,
        }
    }
}
