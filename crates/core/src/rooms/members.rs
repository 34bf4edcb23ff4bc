//! Identities, and joining and leaving a room.

use super::{
    Event, EventType, HEARTBEAT, LEASE, MOST_MEMBERS, Member, PRESENCE, Refusal, Room, RoomResult, RuleContext,
    TurnState,
};
use crate::error::ensure;
use crate::scope::{self, Caller};
use crate::{Cursor, Result, Span, text};

const ID_BYTES: usize = 128;
/// A member that has been silent this long makes way for a new one. In a full room, any inactive one does.
const FORGOTTEN_AFTER: Span = Span::seconds(7 * 86_400);

/// One agent has the same id on the command line, over MCP and in a hook.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub id: String,
    /// `host`, `client`, `given` or `user`.
    pub source: &'static str,
    pub participant: Option<String>,
    pub host: Option<String>,
    /// The processes above the call, the nearest first. Only for the default id, which all of a user's shells share.
    pub ancestors: Vec<String>,
}

impl Identity {
    /// `None` unless the host names the session. A subagent's id leaves the session out, since it can outlive that.
    pub fn of_caller(caller: &Caller) -> Option<Self> {
        let (provider, session) = (caller.provider.as_ref()?, caller.session.as_ref()?);
        let participant = Some(scope::participant(provider, session, caller.subagent.as_deref()));
        Some(Self {
            source: "host",
            participant,
            ..Self::derived(provider, caller.subagent.as_ref().unwrap_or(session))
        })
    }

    /// An id that stays the same for as long as `key`, a session or a process, does.
    pub fn derived(prefix: &str, key: &str) -> Self {
        let id = format!("{prefix}:{:08x}", text::fingerprint(key.as_bytes()) as u32);
        Self { id, source: "client", ..Self::default() }
    }

    pub fn of_user(name: &str) -> Self {
        let name = name.to_lowercase();
        let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        Self { id: format!("human:{}", words.join("-")), source: "user", ..Self::default() }
    }

    /// Ids are shown in headers and in hooks' messages, so they are one plain word.
    pub fn given(id: &str) -> Result<Self> {
        let is_plain = id.chars().all(|c| c.is_alphanumeric() || "-_.:@/".contains(c));
        let advice = format_args!("must be 1 to {ID_BYTES} letters, digits or - _ . : @ /");
        ensure(is_plain && (1..=ID_BYTES).contains(&id.len()), "agent", advice)?;
        ensure(!["room", "next", "self", "any"].contains(&id), "agent", format_args!("{id} is a reserved word"))?;
        Ok(Self { id: id.into(), source: "given", ..Self::default() })
    }

    /// Whether it may override a living holder without saying that an operator asked for that.
    pub fn is_person(&self) -> bool {
        matches!(self.source, "user" | "given")
    }
}

impl Member {
    /// `claude` for `claude:1f2e3d4c`, and `ann` for `human:ann`.
    pub fn display_name(&self) -> &str {
        self.id.strip_prefix("human:").or(self.id.split(':').next()).unwrap_or_default()
    }

    fn answers_to(&self, name: &str) -> bool {
        self.id.split(':').any(|part| part.eq_ignore_ascii_case(name))
    }

    pub fn is_alive(&self, context: RuleContext<'_>) -> Option<bool> {
        if self.has_ended { Some(false) } else { context.liveness.is_host_alive(self.host.as_ref()?) }
    }

    pub fn is_active(&self, context: RuleContext<'_>) -> bool {
        self.is_alive(context).unwrap_or_else(|| context.now < PRESENCE.after(self.seen_at) || self.is_waiting(context))
    }

    pub(super) fn has_blocking_wait(&self, context: RuleContext<'_>) -> bool {
        self.blocking_wait.as_ref().is_some_and(|lease| context.liveness.is_lease_held(lease))
    }

    pub(super) fn has_background_wait(&self, context: RuleContext<'_>) -> bool {
        self.background_wait.as_ref().is_some_and(|lease| context.liveness.is_lease_held(lease))
    }

    /// Whether it would hear of its turn at once.
    pub fn is_waiting(&self, context: RuleContext<'_>) -> bool {
        (self.has_blocking_wait(context) || self.has_background_wait(context)) && self.is_alive(context) != Some(false)
    }
}

impl Room {
    /// Joining again is harmless. `head` is the log's newest cursor.
    pub fn join(&mut self, who: &Identity, head: Cursor, context: RuleContext<'_>) -> RoomResult<()> {
        if self.member(&who.id).is_none() {
            let owner = self.owner().map(String::from);
            let is_needed = |member: &Member| member.is_active(context) || Some(&member.id) == owner.as_ref();
            self.members.retain(|member| context.now < FORGOTTEN_AFTER.after(member.seen_at) || is_needed(member));
            if self.members.len() >= MOST_MEMBERS {
                let idle = self.members.iter().enumerate().filter(|(_, member)| !is_needed(member));
                let longest_silent = idle.min_by_key(|(_, member)| member.seen_at).map(|(index, _)| index);
                if let Some(index) = longest_silent {
                    self.members.remove(index);
                }
            }
            self.queue.retain(|id| self.members.iter().any(|member| member.id == *id));
            if self.members.len() >= MOST_MEMBERS {
                let advice = format_args!("a room holds {MOST_MEMBERS} active members: kick one, with force");
                return Err(Refusal::new("room_full", advice));
            }
            let id = who.id.clone();
            let now = context.now;
            self.members.push(Member { id, since: head, joined_at: now, seen_at: now, ..Member::default() });
        }
        self.touch(who, context);
        Ok(())
    }

    /// Notes that a member is there.
    pub fn touch(&mut self, who: &Identity, context: RuleContext<'_>) {
        let Some(member) = self.member_mut(&who.id) else { return };
        member.has_ended = false;
        // A sandbox hides its host. If the one that we knew has died, the session has been resumed in another.
        let known = member.host.take().filter(|host| context.liveness.is_host_alive(host) != Some(false));
        member.host = who.host.clone().or(known);
        member.participant = who.participant.clone().or(member.participant.take());
        if HEARTBEAT.after(member.seen_at) <= context.now {
            member.seen_at = context.now;
        }
        if let TurnState::Held(turn) = &mut self.turn_state
            && turn.owner == who.id
        {
            turn.is_unconfirmed = false;
        }
    }

    /// Notes that a member is at work, which renews its lease if it holds the turn.
    pub fn renew(&mut self, who: &Identity, context: RuleContext<'_>) {
        self.touch(who, context);
        if let TurnState::Held(turn) = &mut self.turn_state
            && turn.owner == who.id
            && HEARTBEAT.after(turn.expires_at) <= LEASE.after(context.now)
        {
            turn.expires_at = LEASE.after(context.now);
        }
    }

    /// Stops counting the host process as proof that the member is alive. With `has_ended`, the member is gone.
    pub fn detach_host(&mut self, id: &str, has_ended: bool) {
        if let Some(member) = self.member_mut(id) {
            member.host = None;
            member.has_ended = has_ended;
        }
    }

    pub fn check_member(&self, id: &str) -> RoomResult<&Member> {
        let advice = || format!("{id} is not a member of the room at {}: join it first", self.path.display());
        self.member(id).ok_or_else(|| Refusal::new("unknown_member", advice()))
    }

    pub(super) fn check_acting(&self, id: &str) -> RoomResult<()> {
        if self.is_closed() {
            return Err(Refusal::new("room_closed", "the room is closed: join opens it again"));
        }
        self.check_member(id).map(drop)
    }

    /// The member with this id, or the one member that goes by this name. Active members come first.
    pub fn resolve(&self, name: &str, asker: &str, context: RuleContext<'_>) -> RoomResult<String> {
        if self.member(name).is_some() {
            return Ok(name.into());
        }
        let mut named = self.named(name, asker);
        if named.iter().any(|member| member.is_active(context)) {
            named.retain(|member| member.is_active(context));
        }
        let ids = |members: &[&Member]| members.iter().map(|member| member.id.clone()).collect::<Vec<_>>();
        match named[..] {
            [member] => Ok(member.id.clone()),
            [] => {
                Err(Refusal::new("unknown_recipient", format_args!("no member is called {:?}", text::head(name, 40)))
                    .with("members", ids(&self.members.iter().collect::<Vec<_>>())))
            }
            _ => {
                Err(Refusal::new("ambiguous_recipient", format_args!("several members are called {name:?}: use an id"))
                    .with("candidates", ids(&named)))
            }
        }
    }

    pub(super) fn named(&self, name: &str, except: &str) -> Vec<&Member> {
        self.members.iter().filter(|member| member.id != except && member.answers_to(name)).collect()
    }

    pub fn leave(&mut self, id: &str, context: RuleContext<'_>) -> RoomResult<()> {
        self.check_member(id)?;
        if self.owner() == Some(id) {
            self.last_handoff = None;
        }
        if self.owner().or(self.reserved_for()) == Some(id) {
            self.turn_state = TurnState::Free;
        }
        self.members.retain(|member| member.id != id);
        self.queue.retain(|queued| queued != id);
        self.advance(context);
        Ok(())
    }

    pub fn kick(
        &mut self,
        by: &str,
        target: &str,
        reason: Option<&str>,
        force: bool,
        context: RuleContext<'_>,
    ) -> RoomResult<Event> {
        self.check_member(by)?;
        let unknown = || Refusal::new("unknown_target", format_args!("{:?} is not a member", text::head(target, 40)));
        if by == target {
            return Err(Refusal::new("cannot_kick_self", "use leave instead"));
        }
        if self.member(target).ok_or_else(unknown)?.is_active(context) && !force {
            return Err(Refusal::new("target_active", format_args!("{target} is active: it takes force to remove it")));
        }
        // A kicked holder may not have acted on its handoff, so keep that for the next holder.
        let last_handoff = self.last_handoff.clone();
        self.leave(target, context)?;
        self.last_handoff = last_handoff;
        Ok(Event { reason: reason.map(Into::into), ..self.event(EventType::Kick, Some(by), Some(target)) })
    }

    /// Ends every wait in the room. Its members and its history stay.
    pub fn close(
        &mut self,
        by: &str,
        reason: Option<&str>,
        force: bool,
        context: RuleContext<'_>,
    ) -> RoomResult<Event> {
        self.check_acting(by)?;
        if let Some(owner) = self.living_owner(context).filter(|owner| *owner != by && !force) {
            let advice = format_args!("{owner} holds the turn: it takes force to close the room");
            return Err(Refusal::new("target_active", advice));
        }
        if self.owner() == Some(by) {
            self.last_handoff = None;
        }
        self.turn_state = TurnState::Closed;
        self.queue.clear();
        Ok(Event { reason: reason.map(Into::into), ..self.event(EventType::Close, Some(by), None) })
    }

    pub fn reopen(&mut self) {
        if self.is_closed() {
            self.turn_state = TurnState::Free;
        }
    }
}
