//! Rooms: who holds the turn in a shared checkout, who is next, and what they are told.
//!
//! Each change of a [`Room`] is stored as the whole new room, with at most one [`Event`].

mod event;
mod handoff;
mod members;
mod position;
mod refusal;
mod report;
#[cfg(test)]
mod tests;
mod turns;

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::event::{Audience, Event, EventType, Marks, Note, Selection};
pub use self::handoff::Handoff;
pub use self::members::Identity;
pub use self::position::{Position, State};
pub use self::refusal::{Refusal, RoomResult};
pub use self::report::{
    COORDINATION_PROMPT, LoggedEvent, MemberSummary, NotYourTurn, Observed, Policy, Summary, TurnReport, YourTurn,
    policy,
};
pub use self::turns::Fence;
use crate::{Cursor, Span, is_default};

/// How long a turn lasts after its holder's last activity, unless its host is known to be alive.
pub const LEASE: Span = Span::seconds(45 * 60);
pub const CLAIM_WINDOW: Span = Span::seconds(20 * 60);
/// How long a silent member counts as active, unless its host is known to be alive.
pub const PRESENCE: Span = Span::seconds(4 * 3600);
/// How long others have to pick up a handoff before its author may take the turn back.
pub const COOLDOWN: Span = Span::seconds(60);
/// Activity is written down no more often than this.
const HEARTBEAT: Span = Span::seconds(60);
pub const MOST_MEMBERS: usize = 256;
pub const MESSAGE_BYTES: usize = 4096;
pub const NOTE_BYTES: usize = 16 * 1024;
pub const HANDOFF_BYTES: usize = 16 * 1024;

/// Tells whether the processes behind a member are still running.
pub trait LivenessCheck {
    /// `None` if we cannot tell, which never counts as dead.
    fn is_host_alive(&self, host: &str) -> Option<bool>;
    fn is_lease_held(&self, lease: &str) -> bool;
}

/// What the rules need to know from outside the room. It is passed in, so that they do no I/O.
#[derive(Clone, Copy)]
pub struct RuleContext<'a> {
    pub now: Timestamp,
    pub liveness: &'a dyn LivenessCheck,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Room {
    pub id: String,
    pub path: PathBuf,
    /// Grows with each grant, and so fences off earlier holders.
    pub turn_id: u64,
    #[serde(rename = "stick")]
    pub turn_state: TurnState,
    /// Kept through the next turn, so that a member who takes that turn over gets the handoff too.
    #[serde(rename = "left", skip_serializing_if = "Option::is_none")]
    pub last_handoff: Option<LastHandoff>,
    /// In the order of joining.
    pub members: Vec<Member>,
    /// Those who have asked for the turn and not had it, oldest first. A place is kept between waits.
    pub queue: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnState {
    #[default]
    Free,
    Reserved(Reservation),
    Held(Turn),
    Closed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub owner: String,
    pub lease_id: String,
    pub expires_at: Timestamp,
    /// The reply that granted the turn may have been lost, so the lease expires even if the host is alive.
    #[serde(rename = "is_in_doubt", default, skip_serializing_if = "is_default")]
    pub is_unconfirmed: bool,
    /// The [`Identity::ancestors`] of the call that won the turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ancestors: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub recipient: String,
    pub expires_at: Timestamp,
    /// The recipient was in a blocking wait, and the reservation lasts only as long as that.
    pub needs_listener: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastHandoff {
    pub handoff: Handoff,
    pub from: String,
    /// Whom it was assigned to.
    pub to: Option<String>,
    pub at: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    pub id: String,
    /// As `Caller::participant` names it.
    #[serde(skip_serializing_if = "is_default")]
    pub participant: Option<String>,
    /// The host process. The member counts as alive while that runs.
    #[serde(skip_serializing_if = "is_default")]
    pub host: Option<String>,
    /// Its host said that its session is over.
    #[serde(skip_serializing_if = "is_default")]
    pub has_ended: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_parked: bool,
    /// The log's head when the member joined. Earlier events count as read.
    pub since: Cursor,
    pub joined_at: Timestamp,
    pub seen_at: Timestamp,
    /// The last turn that it held.
    #[serde(skip_serializing_if = "is_default")]
    pub last_turn: u64,
    /// The lease of its newest blocking wait for the turn.
    #[serde(rename = "listener", skip_serializing_if = "is_default")]
    pub blocking_wait: Option<String>,
    /// The lease of its newest wait in the background, which will wake it.
    #[serde(rename = "alarm", skip_serializing_if = "is_default")]
    pub background_wait: Option<String>,
}

impl Room {
    pub fn member(&self, id: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    fn member_mut(&mut self, id: &str) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.id == id)
    }

    pub fn turn(&self) -> Option<&Turn> {
        if let TurnState::Held(turn) = &self.turn_state { Some(turn) } else { None }
    }

    pub fn owner(&self) -> Option<&str> {
        self.turn().map(|turn| turn.owner.as_str())
    }

    pub fn reservation(&self) -> Option<&Reservation> {
        if let TurnState::Reserved(reservation) = &self.turn_state { Some(reservation) } else { None }
    }

    pub fn reserved_for(&self) -> Option<&str> {
        self.reservation().map(|reservation| reservation.recipient.as_str())
    }

    pub fn is_closed(&self) -> bool {
        self.turn_state == TurnState::Closed
    }
}
