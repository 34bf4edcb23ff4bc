//! A room as its results show it.

use serde_json::{Value, json};

use super::{CLAIM_WINDOW, COOLDOWN, Event, EventType, LEASE, Member, PRESENCE, Position, Room, World};
use crate::Span;

pub const COORDINATION_PROMPT: &str =
    "Edit only while you hold the turn. Release it with a handoff, and wait again until the shared task is done.";

/// An object without its null fields.
pub fn compact(mut value: Value) -> Value {
    value.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| !field.is_null()));
    value
}

pub fn policy() -> Value {
    let ms = |span: Span| span.duration().as_millis() as u64;
    json!({
        "ownerLeaseTtlMs": ms(LEASE),
        "claimTtlMs": ms(CLAIM_WINDOW),
        "presenceTtlMs": ms(PRESENCE),
        "releaserCooldownMs": ms(COOLDOWN),
    })
}

impl Member {
    /// A host's identity begins with its pid.
    fn pid(&self) -> Option<u32> {
        self.host.as_ref()?.split('-').next()?.parse().ok()
    }
}

impl Room {
    /// The holder, if its host vouches for it.
    fn vouched(&self, world: World<'_>) -> Option<&Member> {
        let turn = self.turn().filter(|turn| !turn.is_in_doubt)?;
        self.member(&turn.owner).filter(|owner| owner.is_alive(world) == Some(true))
    }

    fn lease_expires_at(&self, world: World<'_>) -> Value {
        json!(self.turn().filter(|_| self.vouched(world).is_none()).map(|turn| turn.expires_at))
    }

    pub fn summary(&self, world: World<'_>) -> Value {
        json!({
            "room_id": self.id,
            "canonical_path": self.path.to_string_lossy(),
            "state": self.state(world),
            "owner": self.owner(),
            "reserved_for": self.reserved_for(),
            "turn_id": self.turn_id,
            "lease_id": self.turn().map(|turn| &turn.lease_id),
            "lease_expires_at": self.lease_expires_at(world),
            "claim_expires_at": self.reservation().map(|reservation| reservation.expires_at),
            "pending_handoff": self.left.as_ref().filter(|_| self.turn().is_none()).map(|left| &left.handoff),
            "queue": self.queue,
        })
    }

    pub fn roster(&self, world: World<'_>) -> Vec<Value> {
        let show = |(ordinal, member): (usize, &Member)| {
            compact(json!({
                "agent_id": member.id,
                "display_name": member.display_name(),
                "ordinal": ordinal,
                "status": if member.is_active(world) { "active" } else { "inactive" },
                "waiting": member.is_waiting(world).then_some(true),
                "parked": member.is_parked.then_some(true),
                "pid": member.pid(),
                "joined_at": member.joined_at,
                "last_seen_at": member.seen_at,
            }))
        };
        self.members.iter().enumerate().map(show).collect()
    }

    /// What the holder is told. `grant` is the event that has just made it the holder, and `is_news` says that it has
    /// not been told before.
    pub fn your_turn(&self, grant: Option<&Event>, is_news: bool, world: World<'_>) -> Value {
        let left = self.left.as_ref().filter(|_| is_news);
        let seizure = grant.filter(|event| event.event_type == EventType::Takeover);
        let reason = match (seizure, left) {
            (Some(event), _) => event.reason.as_deref().unwrap_or_default(),
            _ if grant.is_none() => "already_owner",
            (_, None) => "open_claim",
            (_, Some(left)) if left.to.as_deref() == self.owner() => "direct_pass",
            _ => "sequence",
        };
        let mut result = json!({
            "status": "your_turn",
            "room_id": self.id,
            "turn_id": self.turn_id,
            "lease_id": self.turn().map(|turn| &turn.lease_id),
            "handoff": left.map(|left| &left.handoff),
            "from_agent_id": left.map(|left| &left.from),
            "reason": reason,
            "guardian_pid": self.vouched(world).and_then(Member::pid),
        });
        if let Some(event) = seizure {
            result["revoked_agent_id"] = json!(event.from_agent_id);
        }
        result
    }

    /// What an agent is told that does not hold the turn.
    pub fn not_your_turn(&self, position: Position, world: World<'_>) -> Value {
        let (status, reason, hint) = match position {
            Position::Closed => return json!({"status": "closed", "room_id": self.id}),
            Position::Takeover(ground) => ("takeover_available", Some(ground), Some("take it over, with a reason")),
            Position::Declining => {
                ("not_yet", Some("auto_claim_disabled"), Some("a handoff is pending: wait without park to claim it"))
            }
            Position::Available => ("not_yet", None, Some("the turn is not yours yet: a room wait claims it")),
            _ => ("not_yet", None, None),
        };
        compact(json!({
            "status": status,
            "room_id": self.id,
            "room_state": self.state(world),
            "turn_id": self.turn_id,
            "current_owner": self.owner(),
            "reserved_for": self.reserved_for(),
            "lease_expires_at": self.lease_expires_at(world),
            "claim_expires_at": self.reservation().map(|reservation| reservation.expires_at),
            "reason": reason,
            "hint": hint,
        }))
    }
}
