//! An agent's record stays while it may be at work, and its index entries and its session's record stay with it.

use jiff::Timestamp;
use waitfold_core::Result;
use waitfold_core::agents::{Agent, Session};
use waitfold_store::log::{Event, Subject};
use waitfold_store::retention::{Budget, Keep, RetentionPolicy};
use waitfold_store::store::{BUSY_TIMEOUT, Store};
use waitfold_store::{live, presence};

use super::recorder::SPOOL;
use super::{AGENT, HANDLE, SESSION, SessionKey, Views};

pub struct Agents;

/// Judged by the record alone: an agent that seems lost by its host's files may still report again.
fn may_be_at_work(store: &Store, record: &Event) -> Result<bool> {
    let agent: Agent = record.decode()?;
    let Some(key) = SessionKey::of(&record.subject) else { return Ok(false) };
    let is_over = agent.ending.is_some() || agent.moved_to.is_some();
    if is_over || agent.host.as_deref().is_some_and(|host| presence::is_gone(store, host)) {
        return Ok(false);
    }
    let session: Option<Session> = store.log()?.get(&key.own())?;
    Ok(session.and_then(|session| session.ended_at).is_none_or(|at| at < agent.started_at))
}

impl RetentionPolicy for Agents {
    fn prefixes(&self) -> &'static [&'static str] {
        &[AGENT, SESSION, HANDLE]
    }

    fn check(&self, event: &Event) -> Result<()> {
        match event.subject.prefixes().next() {
            Some(AGENT) => event.decode::<Agent>().map(drop),
            Some(SESSION) => event.decode::<Session>().map(drop),
            _ => Ok(()),
        }
    }

    fn keep(&self, store: &Store, event: &Event, cutoff: Timestamp) -> Result<Keep> {
        let log = store.log()?;
        let tokens = event.subject.tokens();
        let is_live = match (tokens[0].as_str(), &tokens[1..]) {
            (AGENT, _) => may_be_at_work(store, event)?,
            // The entry of a host's process names no agent.
            (HANDLE, _) if event.decode::<()>().is_ok() => false,
            (HANDLE, [_, provider, session]) => {
                match log.last(&SessionKey::new(provider, session).agents().and(&event.decode::<String>()?))? {
                    Some(record) => record.at >= cutoff || may_be_at_work(store, &record)?,
                    None => false,
                }
            }
            // Keep a session's end while it has agents, or those that it aborted would seem to be running again.
            (SESSION, [provider, session]) => !log.last_each(&SessionKey::new(provider, session).agents())?.is_empty(),
            _ => false,
        };
        Ok(Keep::while_live(is_live))
    }

    fn tidy(&self, store: &Store, budget: Budget) -> Result<()> {
        let mut views = Views::default();
        live::sweep(store, &Subject::new([AGENT]), budget, |record| {
            if may_be_at_work(store, record)? {
                return Ok(true);
            }
            // Its turn is over, but its children or its commands may not be.
            let judged = views.judge_record(store, record, Timestamp::now())?;
            Ok(judged.is_some_and(|(.., assessment)| !assessment.state.is_settled()))
        })?;
        presence::sweep(store)
    }

    fn flush(&self, store: &Store) -> bool {
        SPOOL.flush(store, BUSY_TIMEOUT)
    }
}
