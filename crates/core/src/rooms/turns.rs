//! How the turn moves.

use super::{
    Answer, CLAIM_WINDOW, Event, EventType, Handoff, Identity, LEASE, Left, Member, Position, Refusal, Reservation,
    Room, State, Stick, Turn, World,
};
use crate::text;

/// The grant that a holder believes it has. What is left out is not checked.
#[derive(Clone, Debug, Default)]
pub struct Fence {
    pub turn_id: Option<u64>,
    pub lease_id: Option<String>,
}

impl Room {
    /// Enters a wait for the turn, which counts while `lease` is held. It replaces the member's earlier one.
    pub fn listen(&mut self, id: &str, lease: &str, is_background: bool, is_parked: bool, world: World<'_>) {
        let Some(member) = self.member_mut(id) else { return };
        *if is_background { &mut member.alarm } else { &mut member.listener } = Some(lease.into());
        member.is_parked = is_parked;
        if let Stick::Reserved(reservation) = &mut self.stick {
            reservation.needs_listener &= !(is_background && reservation.recipient == id);
        }
        if is_parked {
            self.queue.retain(|queued| queued != id);
        } else if self.owner() != Some(id) && !self.is_closed() && !self.queue.iter().any(|queued| queued == id) {
            self.queue.push(id.into());
        }
        self.advance(world);
    }

    fn waiting(&self, world: World<'_>) -> impl Iterator<Item = &Member> {
        self.queue.iter().filter_map(|id| self.member(id)).filter(move |member| member.is_waiting(world))
    }

    /// Reserves a free room for the first who is really waiting.
    pub(super) fn advance(&mut self, world: World<'_>) {
        if self.stick != Stick::Free {
            return;
        }
        let next = self.waiting(world).find(|member| self.cooling_until(&member.id, world).is_none());
        if let Some(reservation) = next.map(|member| reserve(member, !member.has_alarm(world), world)) {
            self.stick = Stick::Reserved(reservation);
        }
    }

    /// What time and deaths alone bring about: a reservation that will not be claimed moves on, with its handoff.
    pub fn upkeep(&mut self, world: World<'_>) -> Option<Event> {
        let lapsed = self.reservation().and_then(|reservation| {
            let reason = match self.member(&reservation.recipient) {
                member if member.is_none_or(|member| member.is_alive(world) == Some(false)) => "recipient_gone",
                Some(member) if reservation.needs_listener && !member.is_waiting(world) => "not_waiting",
                _ if reservation.expires_at <= world.now => "claim_timeout",
                _ => return None,
            };
            Some((reservation.recipient.clone(), reason))
        });
        let event = lapsed.map(|(recipient, reason)| {
            self.stick = Stick::Free;
            if reason == "claim_timeout" {
                // It may be frozen with its lease held, and must not be chosen again at once.
                self.queue.retain(|queued| *queued != recipient);
            }
            Event { reason: Some(reason.into()), ..self.event(EventType::ReservationExpired, None, Some(&recipient)) }
        });
        self.advance(world);
        event
    }

    fn grant(&mut self, id: &str, lease_id: &str, world: World<'_>) {
        self.turn_id += 1;
        let expires_at = LEASE.after(world.now);
        self.stick = Stick::Held(Turn { owner: id.into(), lease_id: lease_id.into(), expires_at, is_in_doubt: false });
        self.queue.retain(|queued| queued != id);
        let turn_id = self.turn_id;
        if let Some(member) = self.member_mut(id) {
            (member.last_turn, member.is_parked) = (turn_id, false);
        }
    }

    /// Takes the turn, if it is there for this member to take.
    pub fn claim(&mut self, id: &str, is_parked: bool, lease_id: &str, world: World<'_>) -> Option<Event> {
        (self.position(id, is_parked, world) == Position::Available).then(|| self.grant_openly(id, lease_id, world))
    }

    fn grant_openly(&mut self, id: &str, lease_id: &str, world: World<'_>) -> Event {
        self.grant(id, lease_id, world);
        self.event(EventType::Claim, self.left.as_ref().map(|left| left.from.as_str()), Some(id))
    }

    /// Undoes a grant that its holder never heard of. The handoff is still there, and the member is first again.
    pub fn give_back(&mut self, id: &str, turn_id: u64, world: World<'_>) -> Option<Event> {
        (self.owner() == Some(id) && self.turn_id == turn_id).then(|| {
            self.stick = Stick::Free;
            self.member_mut(id).into_iter().for_each(|member| member.listener = None);
            self.queue.insert(0, id.into());
            self.advance(world);
            Event { reason: Some("not_delivered".into()), ..self.event(EventType::Release, Some(id), None) }
        })
    }

    /// Notes that the news of this grant may have been lost. Its holder's next sign of life ends the doubt.
    pub fn doubt(&mut self, turn_id: u64) {
        if let Stick::Held(turn) = &mut self.stick {
            turn.is_in_doubt |= self.turn_id == turn_id;
        }
    }

    /// Ends the caller's turn. `to` is an id, a name or `next`; without it, the queue decides.
    pub fn release(
        &mut self,
        id: &str,
        fence: &Fence,
        handoff: Handoff,
        to: Option<&str>,
        world: World<'_>,
    ) -> Answer<Event> {
        self.check_acting(id)?;
        if fence.turn_id.is_some_and(|turn_id| turn_id != self.turn_id) {
            return Err(self.fenced("turn_mismatch", "that turn is over", world));
        }
        let is_own =
            |turn: &Turn| turn.owner == id && fence.lease_id.as_ref().is_none_or(|lease| *lease == turn.lease_id);
        if !self.turn().is_some_and(is_own) {
            let was_overtaken = self.member(id).is_some_and(|member| (1..self.turn_id).contains(&member.last_turn));
            let code = if was_overtaken && fence.turn_id.is_none() { "turn_mismatch" } else { "stale_lease" };
            return Err(self.fenced(code, "you do not hold the turn", world));
        }
        let reservation =
            to.map(|name| Answer::Ok(reserve(self.assignee(name, id, world)?, false, world))).transpose()?;
        let to = reservation.as_ref().map(|reservation| reservation.recipient.clone());
        let event =
            self.event(if to.is_some() { EventType::Pass } else { EventType::Release }, Some(id), to.as_deref());
        self.stick = reservation.map_or(Stick::Free, Stick::Reserved);
        self.left = Some(Left { handoff: handoff.clone(), from: id.into(), to, at: world.now });
        self.advance(world);
        Ok(Event { handoff: Some(handoff), ..event })
    }

    fn fenced(&self, code: &'static str, message: &str, world: World<'_>) -> Refusal {
        let refusal = Refusal::new(code, message).with("current_owner", self.owner());
        refusal.with("current_turn_id", self.turn_id).with("room_state", self.state(world))
    }

    /// Of the active members that `name` could mean: the first who is waiting, else who held the turn longest ago.
    fn assignee(&self, name: &str, by: &str, world: World<'_>) -> Answer<&Member> {
        let mut candidates = match self.member(name) {
            Some(member) => vec![member],
            None if name.eq_ignore_ascii_case("next") => self.members.iter().collect(),
            None => self.named(name, by),
        };
        candidates.retain(|member| member.id != by && member.is_active(world));
        let waiting = self.waiting(world).find(|member| candidates.contains(member));
        waiting.or(candidates.into_iter().min_by_key(|member| (member.is_parked, member.last_turn))).ok_or_else(|| {
            let message = format_args!("{:?} names no other active member, so you keep the turn", text::head(name, 40));
            Refusal::new("unknown_member", message)
        })
    }

    /// Claims the turn, or seizes it. `seen_turn` is the turn that the caller saw, so of two who race only one wins.
    /// Nothing happens if the caller holds it already.
    pub fn take(
        &mut self,
        who: &Identity,
        (reason, is_forced): (Option<&str>, bool),
        seen_turn: u64,
        lease_id: &str,
        world: World<'_>,
    ) -> Answer<Option<Event>> {
        self.check_acting(&who.id)?;
        let revoked = match self.owner().or(self.reserved_for()) {
            _ if self.owner() == Some(&who.id) => return Ok(None),
            Some(other) if other != who.id => other.to_owned(),
            _ => return Ok(Some(self.grant_openly(&who.id, lease_id, world))),
        };
        if seen_turn != self.turn_id {
            return Err(self.fenced("turn_mismatch", "someone else has just taken the turn", world));
        }
        let ground = match self.state(world) {
            State::OwnerGone => "owner_gone",
            State::StaleOwner => "owner_timeout",
            _ if is_forced || who.is_person() => "operator_override",
            _ => return Err(self.fenced("takeover_not_available", &format!("{revoked} is still there: wait"), world)),
        };
        let reason = reason.filter(|reason| !reason.trim().is_empty());
        crate::error::ensure(reason.is_some() || is_forced || who.is_person(), "reason", "is required for a takeover")?;
        self.grant(&who.id, lease_id, world);
        let reason = Some(reason.unwrap_or(ground).into());
        Ok(Some(Event { reason, ..self.event(EventType::Takeover, Some(&revoked), Some(&who.id)) }))
    }
}

fn reserve(member: &Member, needs_listener: bool, world: World<'_>) -> Reservation {
    Reservation { recipient: member.id.clone(), expires_at: CLAIM_WINDOW.after(world.now), needs_listener }
}
