//! Agents on the log.
//!
//! - `agent.PROVIDER.SESSION.ID`: the agent's whole record.
//! - `session.PROVIDER.SESSION`: what is known of the session apart from its agents.
//! - `handle.NAME.PROVIDER.SESSION`: an index, for callers that know no session. A host's process is entered there
//!   too, under each session that it has left.

pub mod aftermath;
pub mod hook;
pub mod listing;
mod postmark;
pub mod presence;
mod recorder;
pub(crate) mod spool;
mod view;

use jiff::Timestamp;
use waitfold_core::Result;
use waitfold_core::agents::{Agent, Roster, Session};

pub(crate) use self::view::Views;
use crate::log::{Event, Subject};
use crate::store::Store;

pub(crate) const AGENT: &str = "agent";
pub(crate) const SESSION: &str = "session";
pub(crate) const HANDLE: &str = "handle";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SessionKey {
    pub provider: String,
    pub session: String,
}

impl SessionKey {
    pub fn new(provider: &str, session: &str) -> Self {
        Self { provider: provider.into(), session: session.into() }
    }

    /// The session of an `agent` or `session` event.
    fn of(subject: &Subject) -> Option<Self> {
        let tokens = subject.tokens();
        Some(Self::new(tokens.get(1)?, tokens.get(2)?))
    }

    /// The session of a `handle` event.
    fn of_entry(subject: &Subject) -> Option<Self> {
        let tokens = subject.tokens();
        Some(Self::new(tokens.get(2)?, tokens.get(3)?))
    }

    pub(crate) fn agents(&self) -> Subject {
        Subject::new([AGENT, &self.provider, &self.session])
    }

    pub(crate) fn own(&self) -> Subject {
        Subject::new([SESSION, &self.provider, &self.session])
    }

    fn index(&self, handle: &str) -> Subject {
        handle_index(handle).and(&self.provider).and(&self.session)
    }
}

pub(crate) fn handle_index(handle: &str) -> Subject {
    Subject::new([HANDLE, handle])
}

/// The sessions that have an agent with this id or name.
pub(crate) fn sessions_with(store: &Store, handle: &str) -> Result<Vec<SessionKey>> {
    let entries = store.log()?.last_each(&handle_index(handle))?;
    Ok(entries.iter().filter_map(|entry| SessionKey::of_entry(&entry.subject)).collect())
}

/// Puts a stored record in its roster, and notes where its phase began.
fn enrol(store: &Store, roster: &mut Roster, event: &Event) -> Option<String> {
    let mut agent: Agent = event.decode()?;
    agent.cursor.get_or_insert(event.seq);
    // Here, another machine's path leads to nothing or to something else.
    agent.profile.records.take_if(|_| postmark::foreign_clock(store, event).is_some());
    let id = agent.id.clone();
    roster.agents.insert(id.clone(), agent);
    Some(id)
}

/// An agent stays while it may be at work, and its index entries and its session's record stay with it.
pub(crate) fn is_live(store: &Store, event: &Event, cutoff: Timestamp) -> Result<bool> {
    let log = store.log()?;
    let is_at_work = |event: &Event| -> Result<bool> {
        let (Some(agent), Some(key)) = (event.decode::<Agent>(), SessionKey::of(&event.subject)) else {
            return Ok(false);
        };
        let is_over = agent.ending.is_some() || agent.moved_to.is_some();
        if is_over || agent.host.as_deref().is_some_and(|host| presence::is_gone(store, host)) {
            return Ok(false);
        }
        let session: Session = log.last(&key.own())?.and_then(|event| event.decode()).unwrap_or_default();
        Ok(session.ended_at.is_none_or(|at| at < agent.started_at))
    };
    let tokens = event.subject.tokens();
    match (tokens[0].as_str(), &tokens[1..]) {
        (AGENT, _) => is_at_work(event),
        (HANDLE, [_, provider, session]) => {
            let record = log.last(
                &SessionKey::new(provider, session).agents().and(&event.decode::<String>().unwrap_or_default()),
            )?;
            record.map_or(Ok(false), |record| Ok(record.at >= cutoff || is_at_work(&record)?))
        }
        // Its end must outlast the agents that it cut short, or they would seem to run again.
        (SESSION, [provider, session]) => Ok(!log.last_each(&SessionKey::new(provider, session).agents())?.is_empty()),
        _ => Ok(false),
    }
}
