//! Agents on the log.
//!
//! - `agent.PROVIDER.SESSION.ID`: the agent's whole record.
//! - `session.PROVIDER.SESSION`: what is known of the session apart from its agents.
//! - `handle.NAME.PROVIDER.SESSION`: an index, for callers that know no session. A host's process is entered there
//!   too, under each session that it has left.

mod attention;
pub mod listing;
mod recorder;
mod retention;
pub(crate) mod source;
pub mod unconfirmed_stop;
mod view;

use waitfold_core::Result;
use waitfold_core::agents::{Agent, Roster};
use waitfold_store::log::{Event, Subject};
use waitfold_store::origin::ForeignClock;
use waitfold_store::store::Store;

pub(crate) use self::attention::interrupters;
pub use self::recorder::submit;
pub use self::retention::Agents;
use self::view::Views;

const AGENT: &str = "agent";
const SESSION: &str = "session";
const HANDLE: &str = "handle";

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

/// Adds a stored record to its roster, and notes where its phase began.
fn add_to_roster(store: &Store, roster: &mut Roster, event: &Event) -> Result<String> {
    let mut agent: Agent = event.decode()?;
    agent.cursor.get_or_insert(event.seq);
    // A path from another machine does not name the same file here.
    agent.profile.records.take_if(|_| ForeignClock::of(store, event).is_some());
    let id = agent.id.clone();
    roster.agents.insert(id.clone(), agent);
    Ok(id)
}
