//! How a room stands, judged when it is read.

use jiff::Timestamp;
use serde::Serialize;

use super::{COOLDOWN, Room, Stick, World};
use crate::Span;

/// A death raises no event, so those who wait look for one this often.
const LOOK_FOR_DEATH: Span = Span::millis(500);
/// A blocked recipient claims within moments, or has stopped waiting.
const LOOK_FOR_CLAIM: Span = Span::millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Closed,
    OwnerGone,
    StaleOwner,
    Owned,
    Reserved,
    Dormant,
    Idle,
}

/// Where one agent stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Closed,
    Outside,
    Holding,
    /// It may claim the turn.
    Available,
    /// It could claim the turn and a handoff, if it were not parked.
    Declining,
    /// It may take over, on this ground.
    Takeover(&'static str),
    NotYet,
}

impl Room {
    pub fn state(&self, world: World<'_>) -> State {
        match &self.stick {
            Stick::Closed => State::Closed,
            Stick::Reserved(_) => State::Reserved,
            Stick::Held(turn) => match self.member(&turn.owner).and_then(|owner| owner.is_alive(world)) {
                Some(false) => State::OwnerGone,
                Some(true) if !turn.is_in_doubt => State::Owned,
                _ if turn.expires_at <= world.now => State::StaleOwner,
                _ => State::Owned,
            },
            Stick::Free if self.members.iter().any(|member| member.is_active(world)) => State::Idle,
            Stick::Free => State::Dormant,
        }
    }

    /// The holder, unless its turn may be taken over.
    pub fn living_owner(&self, world: World<'_>) -> Option<&str> {
        self.owner().filter(|_| self.state(world) == State::Owned)
    }

    /// An agent that releases and then waits must not get its own handoff back before another could ask for it.
    pub(super) fn cooling_until(&self, id: &str, world: World<'_>) -> Option<Timestamp> {
        let until = COOLDOWN.after(self.left.as_ref().filter(|left| left.from == id)?.at);
        let mut others = self.members.iter().filter(|other| other.id != id && !other.is_parked);
        (world.now < until && others.any(|other| other.is_active(world))).then_some(until)
    }

    pub fn position(&self, id: &str, is_parked: bool, world: World<'_>) -> Position {
        match &self.stick {
            Stick::Closed => Position::Closed,
            _ if self.member(id).is_none() => Position::Outside,
            Stick::Held(turn) => match (self.state(world), turn.owner == id) {
                (State::Owned, true) => Position::Holding,
                (State::OwnerGone, false) => Position::Takeover("owner_gone"),
                // Its holder too, who could else wait for ever for a turn that nobody takes from it.
                (State::StaleOwner, _) => Position::Takeover("owner_timeout"),
                _ => Position::NotYet,
            },
            Stick::Reserved(reservation) if reservation.recipient == id => Position::Available,
            Stick::Free if is_parked && self.left.as_ref().is_some_and(|left| left.from != id) => Position::Declining,
            Stick::Free if !is_parked && self.cooling_until(id, world).is_none() => Position::Available,
            _ => Position::NotYet,
        }
    }

    /// A name for the standing offer in `position`, so that each wakes a member only once.
    pub fn offer(&self, position: Position) -> Option<String> {
        match position {
            Position::Takeover(ground) => Some(format!("{ground} {}", self.turn_id)),
            Position::Declining => Some(format!("handoff {}", self.turn_id)),
            _ => None,
        }
    }

    /// When the position of `id` may next change with no event to say so.
    pub fn next_look(&self, id: &str, world: World<'_>) -> Option<Timestamp> {
        let soon = LOOK_FOR_DEATH.after(world.now);
        match &self.stick {
            Stick::Held(turn) if self.member(&turn.owner).is_some_and(|owner| owner.host.is_some()) => Some(soon),
            Stick::Held(turn) => Some(turn.expires_at).filter(|at| world.now < *at),
            Stick::Reserved(reservation) if reservation.needs_listener => Some(LOOK_FOR_CLAIM.after(world.now)),
            Stick::Reserved(_) => Some(soon),
            Stick::Free => self.cooling_until(id, world).map(|until| until.min(soon)),
            Stick::Closed => None,
        }
    }
}
