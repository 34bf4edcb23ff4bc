//! Rooms: who holds the turn in a shared checkout, who is next, and what they are told.
//!
//! A [`Room`] is whole: each change of it is stored as the new room, with at most one [`Event`].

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
pub use self::refusal::{Answer, Refusal};
pub use self::report::{COORDINATION_PROMPT, compact, policy};
pub use self::turns::Fence;
use crate::{Cursor, Span, is_default};

/// How long a turn lasts after its holder's last activity, where no living host vouches for it.
pub const LEASE: Span = Span::seconds(45 * 60);
pub const CLAIM_WINDOW: Span = Span::seconds(20 * 60);
/// How long a silent member counts as active, where no living host vouches for it.
pub const PRESENCE: Span = Span::seconds(4 * 3600);
/// How long others have to pick up a handoff before its author may take the turn back.
pub const COOLDOWN: Span = Span::seconds(60);
/// Activity is written down no more often than this.
const HEARTBEAT: Span = Span::seconds(60);
pub const MOST_MEMBERS: usize = 256;
pub const MESSAGE_BYTES: usize = 4096;
pub const NOTE_BYTES: usize = 16 * 1024;
pub const HANDOFF_BYTES: usize = 16 * 1024;

/// What can be seen of processes.
pub trait Life {
    /// Nothing if we cannot tell, which never counts as dead.
    fn is_host_alive(&self, host: &str) -> Option<bool>;
    fn is_lease_held(&self, lease: &str) -> bool;
}

#[derive(Clone, Copy)]
pub struct World<'a> {
    pub now: Timestamp,
    pub life: &'a dyn Life,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Room {
    pub id: String,
    pub path: PathBuf,
    /// Grows with each grant, and so fences off earlier holders.
    pub turn_id: u64,
    pub stick: Stick,
    /// What the last holder left. It stays through the next turn, so whoever takes that over gets it too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left: Option<Left>,
    /// In the order of joining.
    pub members: Vec<Member>,
    /// Those who have asked for the turn and not had it, oldest first. A place is kept between waits.
    pub queue: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stick {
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
    /// Its holder may never have heard of it, so a living host does not keep it from running out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_in_doubt: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub recipient: String,
    pub expires_at: Timestamp,
    /// The recipient was in a blocking wait, and the reservation lasts only as long as that.
    pub needs_listener: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Left {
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
    /// The process whose life is the member's.
    #[serde(skip_serializing_if = "is_default")]
    pub host: Option<String>,
    /// Its host said that its session is over.
    #[serde(skip_serializing_if = "is_default")]
    pub has_ended: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_parked: bool,
    /// Where the log stood when it joined. Only later events are news to it.
    pub since: Cursor,
    pub joined_at: Timestamp,
    pub seen_at: Timestamp,
    /// The last turn that it held.
    #[serde(skip_serializing_if = "is_default")]
    pub last_turn: u64,
    /// The lease of its newest blocking wait for the turn.
    #[serde(skip_serializing_if = "is_default")]
    pub listener: Option<String>,
    /// The lease of its newest wait in the background, which will wake it.
    #[serde(skip_serializing_if = "is_default")]
    pub alarm: Option<String>,
}

impl Room {
    pub fn member(&self, id: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    fn member_mut(&mut self, id: &str) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.id == id)
    }

    pub fn turn(&self) -> Option<&Turn> {
        if let Stick::Held(turn) = &self.stick { Some(turn) } else { None }
    }

    pub fn owner(&self) -> Option<&str> {
        self.turn().map(|turn| turn.owner.as_str())
    }

    pub fn reservation(&self) -> Option<&Reservation> {
        if let Stick::Reserved(reservation) = &self.stick { Some(reservation) } else { None }
    }

    pub fn reserved_for(&self) -> Option<&str> {
        self.reservation().map(|reservation| reservation.recipient.as_str())
    }

    pub fn is_closed(&self) -> bool {
        self.stick == Stick::Closed
    }
}
