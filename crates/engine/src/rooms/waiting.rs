//! The verbs that block. Each is an ordinary request on `turn` and `message`, and a way to read its outcome.

use jiff::Timestamp;
use waitfold_core::condition::Condition;
use waitfold_core::condition::message::Message;
use waitfold_core::condition::turn::Turn;
use waitfold_core::error::ensure;
use waitfold_core::outcome::{Card, Outcome, Status};
use waitfold_core::request::Request;
use waitfold_core::rooms::{Observed, Refusal, RoomResult, TurnReport};
use waitfold_core::{Cursor, ErrorKind, Result, Span};
use waitfold_sys::trace::Trace;

use super::reply::{Received, TurnReply, Unread, WakeReason};
use super::{RoomClient, RoomLog, rule_context};

/// The options of `room wait`.
#[derive(Clone, Debug, Default)]
pub struct WaitOptions {
    /// As the user wrote it. `0` checks once and returns.
    pub timeout: Option<String>,
    pub park: bool,
    pub events: bool,
    pub after: Option<Cursor>,
    pub target: Option<String>,
}

/// The options of a wait for events alone.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub timeout: Option<String>,
    pub filter: Message,
}

fn request_with_timeout(timeout: Option<&str>) -> Result<Request> {
    let is_zero = |text: &str| text.trim_end_matches(char::is_alphabetic).parse::<f64>() == Ok(0.0);
    Ok(match timeout {
        Some(text) if is_zero(text) => Request { deadline: Some(Timestamp::now()), ..Request::default() },
        _ => {
            let timeout = timeout.map(str::parse::<Span>).transpose().map_err(|error| error.within("timeout"))?;
            Request { timeout, ..Request::default() }
        }
    })
}

fn card<'a>(outcome: &'a Outcome, kind: &str) -> Option<&'a Card> {
    let cards = [&outcome.ready, &outcome.triggered, &outcome.failed, &outcome.pending];
    cards.into_iter().flatten().find(|card| card.kind == kind)
}

fn unread(outcome: &Outcome) -> Unread {
    let Some(card) = card(outcome, "message") else { return Unread::default() };
    if outcome.status == Status::Cancelled {
        return Unread::default();
    }
    let cursor_event_seq = card.seen.cursor;
    match card.seen.room.as_deref() {
        Some(Observed::Events { events, has_more }) => {
            Unread { events: events.clone(), cursor_event_seq, has_more: *has_more }
        }
        _ => Unread { cursor_event_seq, ..Unread::default() },
    }
}

fn wake_reason(outcome: &Outcome, turn: &TurnReport) -> WakeReason {
    if matches!(turn, TurnReport::Closed { .. }) {
        return WakeReason::Closed;
    }
    if !outcome.pending.iter().any(|card| card.kind == "turn") {
        return WakeReason::Turn;
    }
    match outcome.status {
        Status::Interrupted if !outcome.triggered.is_empty() => WakeReason::Event,
        Status::Interrupted => WakeReason::Interrupted,
        Status::Cancelled => WakeReason::Cancelled,
        _ => WakeReason::Timeout,
    }
}

fn check_outcome(outcome: &Outcome) -> RoomResult<()> {
    let is_deadlock = outcome.error.as_ref().is_some_and(|error| error.kind == ErrorKind::Deadlock);
    match outcome.status {
        Status::Error => Err(Refusal::new("failed", &outcome.reason)),
        Status::Failed if is_deadlock => Err(Refusal::new("deadlock", &outcome.reason)),
        _ => Ok(()),
    }
}

impl RoomClient<'_> {
    fn message(&self, filter: Message) -> RoomResult<Condition> {
        let room = Some(self.path.clone());
        let agent = Some(self.who.id.clone());
        if filter.from.is_some() || filter.target.as_deref().is_some_and(|name| !["self", "any"].contains(&name)) {
            // Resolve the names now, so that an unknown one is refused with its own error code.
            filter.selection(&self.existing()?.1, &self.who.id, rule_context(&self.app.store))?;
        }
        Ok(Condition::new(Message { room, agent, ..filter }))
    }

    pub fn wait_request(&self, wait_options: &WaitOptions) -> RoomResult<Request> {
        let WaitOptions { timeout, park, events, after, target } = wait_options.clone();
        ensure(events || after.is_none(), "after", "needs events")?;
        ensure(events || target.is_none(), "target", "needs events")?;
        let turn = Turn { room: Some(self.path.clone()), agent: Some(self.who.id.clone()), park, listen: events };
        let filter = Message { after, target, events: Some(Vec::new()), ..Message::default() };
        Ok(Request {
            targets: vec![Condition::new(turn)],
            wake_on: if events { Some(vec![self.message(filter)?]) } else { None },
            ..request_with_timeout(timeout.as_deref())?
        })
    }

    pub fn wait_result(&self, wait_options: &WaitOptions, outcome: &Outcome) -> RoomResult<TurnReply> {
        check_outcome(outcome)?;
        let seen = card(outcome, "turn").map(|card| &card.seen);
        let cause = seen.and_then(|seen| seen.error.as_ref()).unwrap_or(&outcome.reason);
        let (turn, has_changed_hands) = match seen.and_then(|seen| seen.room.as_deref()) {
            Some(Observed::Turn(turn @ TurnReport::YourTurn(own))) => (turn, own.is_new_grant),
            Some(Observed::Turn(turn)) => (turn, false),
            Some(Observed::LostTurn(turn)) => (turn, true),
            Some(Observed::Removed) => return Err(Refusal::new("unknown_member", cause)),
            Some(Observed::Events { .. }) | None => return Err(Refusal::new("busy", cause)),
        };
        let unread = wait_options.events.then(|| {
            let unread = unread(outcome);
            let known = unread.cursor_event_seq.or(wait_options.after);
            let cursor_event_seq = known.or_else(|| self.stored_cursor().or_trace("read a member's cursor"));
            Unread { cursor_event_seq, ..unread }
        });
        let wake_reason = wake_reason(outcome, turn);
        let shows_reason =
            wait_options.events || matches!(wake_reason, WakeReason::Interrupted | WakeReason::Cancelled);
        Ok(TurnReply {
            turn: turn.clone(),
            unread,
            wake_reason: shows_reason.then_some(wake_reason),
            coordination_prompt: self.prompt(has_changed_hands),
        })
    }

    pub fn stored_cursor(&self) -> Result<Cursor> {
        let room_log = RoomLog::new(&self.app.store, &self.place()?.key);
        Ok(room_log.marks(&room_log.load()?.unwrap_or_default(), &self.who.id)?.cursor)
    }

    /// The log's newest cursor, for a reader that wants only what is still to come.
    pub fn newest(&self) -> Result<Cursor> {
        self.app.store.log()?.head()
    }

    pub fn read_request(&self, read_options: &ReadOptions) -> RoomResult<Request> {
        self.existing()?;
        Ok(Request {
            targets: vec![self.message(read_options.filter.clone())?],
            ..request_with_timeout(read_options.timeout.as_deref())?
        })
    }

    pub fn read_result(outcome: &Outcome) -> RoomResult<Received> {
        check_outcome(outcome)?;
        // A message condition fails only when its room is closed.
        Ok(Received { unread: unread(outcome), closed: !outcome.failed.is_empty() })
    }
}
