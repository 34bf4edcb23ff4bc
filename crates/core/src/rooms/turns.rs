//! How the turn moves.

use super::{
    CLAIM_WINDOW, Event, EventType, Handoff, Identity, LEASE, LastHandoff, Member, Position, Refusal, Reservation,
    Room, RoomResult, RuleContext, State, Turn, TurnState,
};
use crate::text;

const ANCESTORS_KEPT: usize = 6;

/// The grant that a holder believes it has. What is left out is not checked.
#[derive(Clone, Debug, Default)]
pub struct Fence {
    pub turn_id: Option<u64>,
    pub lease_id: Option<String>,
}

impl Room {
    /// Registers a wait for the turn, which counts while `lease` is held. It replaces the member's earlier one.
    pub fn register_wait(
        &mut self,
        id: &str,
        lease: &str,
        is_background: bool,
        is_parked: bool,
        context: RuleContext<'_>,
    ) {
        let Some(member) = self.member_mut(id) else { return };
        if is_background {
            member.background_wait = Some(lease.into());
        } else {
            member.blocking_wait = Some(lease.into());
        }
        member.is_parked = is_parked;
        if let TurnState::Reserved(reservation) = &mut self.turn_state
            && is_background
            && reservation.recipient == id
        {
            reservation.needs_listener = false;
        }
        if is_parked {
            self.queue.retain(|queued| queued != id);
        } else if self.owner() != Some(id) && !self.is_closed() && !self.queue.iter().any(|queued| queued == id) {
            self.queue.push(id.into());
        }
        self.advance(context);
    }

    fn waiting(&self, context: RuleContext<'_>) -> impl Iterator<Item = &Member> {
        self.queue.iter().filter_map(|id| self.member(id)).filter(move |member| member.is_waiting(context))
    }

    /// Reserves a free room for the first who is really waiting.
    pub(super) fn advance(&mut self, context: RuleContext<'_>) {
        if self.turn_state != TurnState::Free {
            return;
        }
        let next = self.waiting(context).find(|member| self.cooldown_end(&member.id, context).is_none());
        if let Some(reservation) = next.map(|member| reserve(member, !member.has_background_wait(context), context)) {
            self.turn_state = TurnState::Reserved(reservation);
        }
    }

    /// Ends a reservation that will not be claimed, and offers the turn and its handoff to the next in the queue.
    pub fn upkeep(&mut self, context: RuleContext<'_>) -> Option<Event> {
        let lapsed = self.reservation().and_then(|reservation| {
            let reason = match self.member(&reservation.recipient) {
                member if member.is_none_or(|member| member.is_alive(context) == Some(false)) => "recipient_gone",
                Some(member) if reservation.needs_listener && !member.is_waiting(context) => "not_waiting",
                _ if reservation.expires_at <= context.now => "claim_timeout",
                _ => return None,
            };
            Some((reservation.recipient.clone(), reason))
        });
        let event = lapsed.map(|(recipient, reason)| {
            self.turn_state = TurnState::Free;
            if reason == "claim_timeout" {
                // It may be frozen with its lease held, and must not be chosen again at once.
                self.queue.retain(|queued| *queued != recipient);
            }
            Event { reason: Some(reason.into()), ..self.event(EventType::ReservationExpired, None, Some(&recipient)) }
        });
        self.advance(context);
        event
    }

    fn grant(&mut self, id: &str, lease_id: &str, context: RuleContext<'_>) {
        self.turn_id += 1;
        let expires_at = LEASE.after(context.now);
        self.turn_state = TurnState::Held(Turn {
            owner: id.into(),
            lease_id: lease_id.into(),
            expires_at,
            is_unconfirmed: false,
            ancestors: Vec::new(),
        });
        self.queue.retain(|queued| queued != id);
        let turn_id = self.turn_id;
        if let Some(member) = self.member_mut(id) {
            member.last_turn = turn_id;
            member.is_parked = false;
        }
    }

    /// Notes which shell has just won the turn.
    pub fn note_shell(&mut self, who: &Identity) {
        if let TurnState::Held(turn) = &mut self.turn_state {
            turn.ancestors = who.ancestors.iter().take(ANCESTORS_KEPT).cloned().collect();
        }
    }

    /// Whether the turn was won under the caller's id, but in a shell that the caller does not run in. That shell is
    /// the winner's nearest ancestor that still lives, since a wrapper or a subshell ends with its command.
    pub fn is_held_by_another_shell(&self, who: &Identity, context: RuleContext<'_>) -> bool {
        let Some(turn) = self.turn().filter(|turn| turn.owner == who.id) else { return false };
        let shell = turn.ancestors.iter().find(|process| context.liveness.is_host_alive(process) == Some(true));
        shell.is_some_and(|shell| !who.ancestors.is_empty() && !who.ancestors.contains(shell))
    }

    /// Takes the turn, if it is there for this member to take.
    pub fn claim(&mut self, id: &str, is_parked: bool, lease_id: &str, context: RuleContext<'_>) -> Option<Event> {
        (self.position(id, is_parked, context) == Position::Available)
            .then(|| self.grant_as_claim(id, lease_id, context))
    }

    fn grant_as_claim(&mut self, id: &str, lease_id: &str, context: RuleContext<'_>) -> Event {
        self.grant(id, lease_id, context);
        self.event(EventType::Claim, self.last_handoff.as_ref().map(|last| last.from.as_str()), Some(id))
    }

    /// Undoes a grant that its holder never heard of. The handoff is still there, and the member is first again.
    pub fn give_back(&mut self, id: &str, turn_id: u64, context: RuleContext<'_>) -> Option<Event> {
        if self.owner() != Some(id) || self.turn_id != turn_id {
            return None;
        }
        self.turn_state = TurnState::Free;
        if let Some(member) = self.member_mut(id) {
            member.blocking_wait = None;
        }
        self.queue.retain(|queued| queued != id);
        self.queue.insert(0, id.into());
        self.advance(context);
        Some(Event { reason: Some("not_delivered".into()), ..self.event(EventType::Release, Some(id), None) })
    }

    /// Notes that the reply with this grant may have been lost. The holder's next activity confirms the turn.
    pub fn mark_unconfirmed(&mut self, turn_id: u64) {
        if let TurnState::Held(turn) = &mut self.turn_state
            && self.turn_id == turn_id
        {
            turn.is_unconfirmed = true;
        }
    }

    /// Ends the caller's turn. `to` is an id, a name or `next`; without it, the queue decides.
    pub fn release(
        &mut self,
        id: &str,
        fence: &Fence,
        handoff: Handoff,
        to: Option<&str>,
        context: RuleContext<'_>,
    ) -> RoomResult<Event> {
        self.check_acting(id)?;
        if fence.turn_id.is_some_and(|turn_id| turn_id != self.turn_id) {
            return Err(self.turn_refusal("turn_mismatch", "that turn is over", context));
        }
        let is_own =
            |turn: &Turn| turn.owner == id && fence.lease_id.as_ref().is_none_or(|lease| *lease == turn.lease_id);
        if !self.turn().is_some_and(is_own) {
            let was_overtaken = self.member(id).is_some_and(|member| (1..self.turn_id).contains(&member.last_turn));
            let code = if was_overtaken && fence.turn_id.is_none() { "turn_mismatch" } else { "stale_lease" };
            return Err(self.turn_refusal(code, "you do not hold the turn", context));
        }
        let reservation = match to {
            Some(name) => Some(reserve(self.assignee(name, id, context)?, false, context)),
            None => None,
        };
        let to = reservation.as_ref().map(|reservation| reservation.recipient.clone());
        let event =
            self.event(if to.is_some() { EventType::Pass } else { EventType::Release }, Some(id), to.as_deref());
        self.turn_state = reservation.map_or(TurnState::Free, TurnState::Reserved);
        self.last_handoff = Some(LastHandoff { handoff: handoff.clone(), from: id.into(), to, at: context.now });
        self.advance(context);
        Ok(Event { handoff: Some(handoff), ..event })
    }

    fn turn_refusal(&self, code: &'static str, message: &str, context: RuleContext<'_>) -> Refusal {
        let refusal = Refusal::new(code, message).with("current_owner", self.owner());
        refusal.with("current_turn_id", self.turn_id).with("room_state", self.state(context))
    }

    /// Of the active members that `name` could mean: the first who is waiting, else who held the turn longest ago.
    fn assignee(&self, name: &str, by: &str, context: RuleContext<'_>) -> RoomResult<&Member> {
        let mut candidates = match self.member(name) {
            Some(member) => vec![member],
            None if name.eq_ignore_ascii_case("next") => self.members.iter().collect(),
            None => self.named(name, by),
        };
        candidates.retain(|member| member.id != by && member.is_active(context));
        let waiting = self.waiting(context).find(|member| candidates.contains(member));
        waiting.or(candidates.into_iter().min_by_key(|member| (member.is_parked, member.last_turn))).ok_or_else(|| {
            let message = format_args!("{:?} names no other active member, so you keep the turn", text::head(name, 40));
            Refusal::new("unknown_member", message)
        })
    }

    /// Claims the turn, or takes it over. `seen_turn` is the turn that the caller saw, so of two who race only one wins.
    /// Nothing happens if the caller holds it already.
    pub fn take(
        &mut self,
        who: &Identity,
        reason: Option<&str>,
        is_forced: bool,
        seen_turn: u64,
        lease_id: &str,
        context: RuleContext<'_>,
    ) -> RoomResult<Option<Event>> {
        self.check_acting(&who.id)?;
        let revoked = match self.owner().or(self.reserved_for()) {
            _ if self.is_held_by_another_shell(who, context) => who.id.clone(),
            _ if self.owner() == Some(&who.id) => return Ok(None),
            Some(other) if other != who.id => other.to_owned(),
            _ => return Ok(Some(self.grant_as_claim(&who.id, lease_id, context))),
        };
        if seen_turn != self.turn_id {
            return Err(self.turn_refusal("turn_mismatch", "someone else has just taken the turn", context));
        }
        let default_reason = match self.state(context) {
            State::OwnerGone => "owner_gone",
            State::StaleOwner => "owner_timeout",
            _ if is_forced || who.is_person() => "operator_override",
            _ => {
                return Err(self.turn_refusal(
                    "takeover_not_available",
                    &format!("{revoked} is still there: wait"),
                    context,
                ));
            }
        };
        let reason = reason.filter(|reason| !reason.trim().is_empty());
        crate::error::ensure(reason.is_some() || is_forced || who.is_person(), "reason", "is required for a takeover")?;
        self.grant(&who.id, lease_id, context);
        let reason = Some(reason.unwrap_or(default_reason).into());
        Ok(Some(Event { reason, ..self.event(EventType::Takeover, Some(&revoked), Some(&who.id)) }))
    }
}

fn reserve(member: &Member, needs_listener: bool, context: RuleContext<'_>) -> Reservation {
    Reservation { recipient: member.id.clone(), expires_at: CLAIM_WINDOW.after(context.now), needs_listener }
}
