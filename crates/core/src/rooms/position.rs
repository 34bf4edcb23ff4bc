//! A room's state and each agent's position in it. Both are computed when the room is read.

use jiff::Timestamp;
use serde::Serialize;

use super::{COOLDOWN, Room, RuleContext, TurnState};
use crate::Span;

/// A process's exit raises no event, so waiters poll for it this often.
const EXIT_POLL: Span = Span::millis(500);
/// A blocked recipient claims within moments, or has stopped waiting.
const CLAIM_POLL: Span = Span::millis(100);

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

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::OwnerGone => "owner_gone",
            Self::StaleOwner => "stale_owner",
            Self::Owned => "owned",
            Self::Reserved => "reserved",
            Self::Dormant => "dormant",
            Self::Idle => "idle",
        }
    }
}

/// What one agent can do about the turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Closed,
    Outside,
    Holding,
    /// It may claim the turn.
    Available,
    /// It could claim the turn and a handoff, if it were not parked.
    Declining,
    /// It may take over, for this reason.
    Takeover(&'static str),
    NotYet,
}

impl Room {
    pub fn state(&self, context: RuleContext<'_>) -> State {
        match &self.turn_state {
            TurnState::Closed => State::Closed,
            TurnState::Reserved(_) => State::Reserved,
            TurnState::Held(turn) => match self.member(&turn.owner).and_then(|owner| owner.is_alive(context)) {
                Some(false) => State::OwnerGone,
                Some(true) if !turn.is_unconfirmed => State::Owned,
                _ if turn.expires_at <= context.now => State::StaleOwner,
                _ => State::Owned,
            },
            TurnState::Free if self.members.iter().any(|member| member.is_active(context)) => State::Idle,
            TurnState::Free => State::Dormant,
        }
    }

    /// The holder, unless its turn may be taken over.
    pub fn living_owner(&self, context: RuleContext<'_>) -> Option<&str> {
        self.owner().filter(|_| self.state(context) == State::Owned)
    }

    /// An agent that releases and then waits must not get its own handoff back before another could ask for it.
    pub(super) fn cooldown_end(&self, id: &str, context: RuleContext<'_>) -> Option<Timestamp> {
        let until = COOLDOWN.after(self.last_handoff.as_ref().filter(|last| last.from == id)?.at);
        let mut others = self.members.iter().filter(|other| other.id != id && !other.is_parked);
        (context.now < until && others.any(|other| other.is_active(context))).then_some(until)
    }

    pub fn position(&self, id: &str, is_parked: bool, context: RuleContext<'_>) -> Position {
        match &self.turn_state {
            TurnState::Closed => Position::Closed,
            _ if self.member(id).is_none() => Position::Outside,
            TurnState::Held(turn) => match (self.state(context), turn.owner == id) {
                (State::Owned, true) => Position::Holding,
                (State::OwnerGone, false) => Position::Takeover("owner_gone"),
                // The holder gets this offer too. Otherwise it could wait for ever if nobody else takes the turn.
                (State::StaleOwner, _) => Position::Takeover("owner_timeout"),
                _ => Position::NotYet,
            },
            TurnState::Reserved(reservation) if reservation.recipient == id => Position::Available,
            TurnState::Free if is_parked && self.last_handoff.as_ref().is_some_and(|last| last.from != id) => {
                Position::Declining
            }
            TurnState::Free if !is_parked && self.cooldown_end(id, context).is_none() => Position::Available,
            _ => Position::NotYet,
        }
    }

    /// A name for the takeover or handoff that `position` offers, so that each offer wakes a member only once.
    pub fn offer(&self, position: Position) -> Option<String> {
        match position {
            Position::Takeover(reason) => Some(format!("{reason} {}", self.turn_id)),
            Position::Declining => Some(format!("handoff {}", self.turn_id)),
            _ => None,
        }
    }

    /// When the position of `id` may next change with no event to say so.
    pub fn next_look(&self, id: &str, context: RuleContext<'_>) -> Option<Timestamp> {
        let soon = EXIT_POLL.after(context.now);
        match &self.turn_state {
            TurnState::Held(turn) if self.member(&turn.owner).is_some_and(|owner| owner.host.is_some()) => Some(soon),
            TurnState::Held(turn) if turn.owner == id && !turn.ancestors.is_empty() => Some(soon),
            TurnState::Held(turn) => Some(turn.expires_at).filter(|at| context.now < *at),
            TurnState::Reserved(reservation) if reservation.needs_listener => Some(CLAIM_POLL.after(context.now)),
            TurnState::Reserved(_) => Some(soon),
            TurnState::Free => self.cooldown_end(id, context).map(|until| until.min(soon)),
            TurnState::Closed => None,
        }
    }
}
