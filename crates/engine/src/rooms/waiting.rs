//! The verbs that block. Each is an ordinary request on `turn` and `message`, and a way to read its outcome.

use jiff::Timestamp;
use serde_json::{Value, json};
use waitfold_core::condition::Condition;
use waitfold_core::condition::message::Message;
use waitfold_core::condition::turn::Turn;
use waitfold_core::error::ensure;
use waitfold_core::outcome::{Card, Outcome, Status};
use waitfold_core::request::Request;
use waitfold_core::rooms::{Answer, Refusal};
use waitfold_core::{Cursor, Result, Span};

use super::{Ledger, Visit, world};

/// `room wait`.
#[derive(Clone, Debug, Default)]
pub struct Listening {
    /// As it was written. `0` is one look.
    pub timeout: Option<String>,
    pub park: bool,
    pub events: bool,
    pub after: Option<Cursor>,
    pub target: Option<String>,
}

/// A wait for events alone.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub timeout: Option<String>,
    pub filter: Message,
}

fn timed(timeout: Option<&str>) -> Result<Request> {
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

/// The events that a wait delivered, with its cursor and whether more are left.
fn delivered(outcome: &Outcome) -> (Value, Option<Cursor>, bool) {
    let seen = card(outcome, "message").filter(|_| outcome.status != Status::Cancelled).map(|card| &card.seen);
    let events = seen.and_then(|seen| seen.result.clone()).unwrap_or(json!([]));
    (events, seen.and_then(|seen| seen.cursor), seen.is_some_and(|seen| seen.result.is_some() && seen.note.is_some()))
}

fn check(outcome: &Outcome) -> Answer<()> {
    match outcome.status {
        Status::Error => Err(Refusal::new("failed", &outcome.reason)),
        Status::Failed if outcome.error.is_some() => Err(Refusal::new("deadlock", &outcome.reason)),
        _ => Ok(()),
    }
}

impl Visit<'_> {
    fn message(&self, filter: Message) -> Answer<Condition> {
        let (room, agent) = (Some(self.path.clone()), Some(self.who.id.clone()));
        if filter.from.is_some() || filter.target.as_deref().is_some_and(|name| !["self", "any"].contains(&name)) {
            // Here a name that means nobody is refused with its own code.
            filter.selection(&self.existing()?.1, &self.who.id, world(&self.app.store))?;
        }
        Ok(Condition::new(Message { room, agent, ..filter }))
    }

    pub fn wait_request(&self, listening: &Listening) -> Answer<Request> {
        let Listening { timeout, park, events, after, target } = listening.clone();
        ensure(events || after.is_none(), "after", "needs events")?;
        ensure(events || target.is_none(), "target", "needs events")?;
        let turn = Turn { room: Some(self.path.clone()), agent: Some(self.who.id.clone()), park, listen: events };
        let filter = Message { after, target, events: Some(Vec::new()), ..Message::default() };
        Ok(Request {
            targets: vec![Condition::new(turn)],
            wake_on: events.then(|| self.message(filter)).transpose()?.map(|message| vec![message]),
            ..timed(timeout.as_deref())?
        })
    }

    pub fn wait_result(&self, listening: &Listening, outcome: &Outcome) -> Answer<Value> {
        check(outcome)?;
        let turn = card(outcome, "turn");
        let state = turn.map_or("", |turn| &turn.state);
        let Some(mut result) = turn.and_then(|turn| turn.seen.result.clone()) else {
            let cause = turn.and_then(|turn| turn.seen.error.as_ref()).unwrap_or(&outcome.reason);
            return Err(Refusal::new(if state == "removed" { "unknown_member" } else { "busy" }, cause));
        };
        let is_turn = !outcome.pending.iter().any(|card| card.kind == "turn");
        let wake_reason = match outcome.status {
            _ if state == "closed" => "closed",
            _ if is_turn => "turn",
            Status::Interrupted if !outcome.triggered.is_empty() => "event",
            Status::Interrupted => "interrupted",
            Status::Cancelled => "cancelled",
            _ => "timeout",
        };
        if listening.events {
            let (events, cursor, has_more) = delivered(outcome);
            result["events"] = events;
            result["cursor_event_seq"] = json!(cursor.or(listening.after).or_else(|| self.stored_cursor().ok()));
            if has_more {
                result["has_more"] = true.into();
            }
        }
        if listening.events || matches!(wake_reason, "interrupted" | "cancelled") {
            result["wake_reason"] = wake_reason.into();
        }
        let has_changed = state == "lost_turn" || (state == "your_turn" && result["reason"] != "already_owner");
        Ok(self.prompted(result, has_changed))
    }

    pub fn stored_cursor(&self) -> Result<Cursor> {
        let ledger = Ledger::new(&self.app.store, &self.place()?.key);
        Ok(ledger.marks(&ledger.load()?.unwrap_or_default(), &self.who.id)?.cursor)
    }

    /// Where the log stands, for a reader that wants only what is still to come.
    pub fn newest(&self) -> Result<Cursor> {
        self.app.store.log()?.head()
    }

    pub fn read_request(&self, reading: &Reading) -> Answer<Request> {
        self.existing()?;
        Ok(Request { targets: vec![self.message(reading.filter.clone())?], ..timed(reading.timeout.as_deref())? })
    }

    /// `events`, `cursor_event_seq`, and `has_more` or `closed` where that is so.
    pub fn read_result(outcome: &Outcome) -> Answer<Value> {
        check(outcome)?;
        let (events, cursor, has_more) = delivered(outcome);
        let (has_more, closed) = (has_more.then_some(true), (!outcome.failed.is_empty()).then_some(true));
        let result = json!({"events": events, "cursor_event_seq": cursor, "has_more": has_more, "closed": closed});
        Ok(waitfold_core::rooms::compact(result))
    }
}
