//! Waits that outlive their call. Each [`Part`] of one has a subject, `wait.PART.ID`.

pub mod deadlock;
mod format1;
pub mod listing;
mod retention;
pub mod wakes;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::outcome::{Progress, Status};
use waitfold_core::request::{Request, Snapshot};
use waitfold_core::scope::Caller;
use waitfold_core::{Error, Record, Result, record, text};
use waitfold_store::lease;
use waitfold_store::log::{Draft, Event, Subject};
use waitfold_store::store::{BUSY_TIMEOUT, Store};
use waitfold_sys::random::ALPHABET;

pub use self::retention::Waits;

const WAIT: &str = "wait";
const ID_LENGTH: usize = 12;
/// How long a call's reply may be held up by a busy store.
pub const REPLY_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// The request, which never changes.
    Request,
    /// With a slot after the id: what a call has learnt of that condition since the request was stored.
    Memory,
    /// Who is waiting and how far that has come, or how it ended.
    State,
    /// With a lease after the id: one of the calls that have waited.
    Holder,
    /// Someone asked for the wait to end.
    Cancel,
    /// The result of a wait in the background.
    Result,
    /// Who took that result to the agent.
    Delivery,
    /// With an agent in place of the id: what that agent depends on, to find deadlocks.
    Blocked,
    /// With a host and a session before the id: that session is to be woken by its hook.
    Wake,
    /// With a host and a session in place of the id: a hook has taken over from the session's earlier ones.
    Hook,
}

impl Part {
    const ALL: [Self; 10] = [
        Self::Request,
        Self::Memory,
        Self::State,
        Self::Holder,
        Self::Cancel,
        Self::Result,
        Self::Delivery,
        Self::Blocked,
        Self::Wake,
        Self::Hook,
    ];

    fn token(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Memory => "memory",
            Self::State => "state",
            Self::Holder => "holder",
            Self::Cancel => "cancel",
            Self::Result => "result",
            Self::Delivery => "delivery",
            Self::Blocked => "blocked",
            Self::Wake => "wake",
            Self::Hook => "hook",
        }
    }

    fn from_token(token: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|part| part.token() == token)
    }

    /// Above this part of every wait.
    fn all(self) -> Subject {
        Subject::new([WAIT, self.token()])
    }

    pub fn of(self, id: &str) -> Subject {
        self.all().and(id)
    }
}

#[derive(Serialize, Deserialize)]
struct StoredWait {
    /// Its name differs from the one in version 1, so that a release which knows no snapshot refuses the record.
    #[serde(rename = "wait")]
    request: Request,
    snapshot: Snapshot,
    /// Makes the id new, even for a request that has been stored before.
    salt: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    machine: Option<String>,
}

impl Record for StoredWait {
    const VERSION: u32 = 2;
}

impl StoredWait {
    fn read(store: &Store, event: &Event) -> Result<Self> {
        if record::version_of(&event.body) == 1 { format1::upgrade(store, event) } else { event.decode() }
    }
}

/// The record of [`Part::State`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Activity {
    /// Only for showing: no wake-up or permission ever rests on it.
    #[serde(default, skip_serializing_if = "waitfold_core::is_default")]
    pub caller: Caller,
    /// The first conditions that are pending.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaits: Vec<String>,
    /// Once it has ended: its first targets, pending or not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waited_for: Vec<String>,
    pub progress: Progress,
    pub deadline: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// The id of its continuation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    /// Its holder was put in the index of what is live. Stores of format 1 have waits whose holders were not.
    #[serde(default, skip_serializing_if = "waitfold_core::is_default")]
    pub is_indexed: bool,
}

impl Record for Activity {}

impl Activity {
    fn is_open(&self, now: Timestamp) -> bool {
        self.status.is_none() && self.deadline > now
    }
}

#[derive(Serialize, Deserialize)]
pub struct Holder {
    pub caller: Caller,
    pub is_background: bool,
}

impl Record for Holder {}

/// The id of the wait that a holder's event belongs to.
fn held_id(holder: &Event) -> String {
    holder.subject.tokens().into_iter().nth(2).unwrap_or_default()
}

fn still_holds(store: &Store, holder: &Event) -> bool {
    lease::is_held(store, &holder.subject.last_token())
}

/// The calls that are waiting on `id` now. There can be several, and the state tells only of the last to write.
pub fn holders(store: &Store, id: &str) -> Result<Vec<Holder>> {
    let mut events = store.log()?.last_each(&Part::Holder.of(id))?;
    events.retain(|event| still_holds(store, event));
    events.iter().map(Event::decode).collect()
}

/// An id is a hash of what it names. A sandboxed agent can write the store, and must not be able to change what
/// someone else resumes.
fn id_of(body: &str) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, body.as_bytes());
    hash.as_ref()[..ID_LENGTH].iter().map(|byte| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()])).collect()
}

/// A new id for `request`, and the event that stores it.
pub fn draft(store: &Store, request: &Request) -> Result<(String, Draft)> {
    let stored = StoredWait {
        request: request.clone(),
        snapshot: request.snapshot(),
        salt: waitfold_sys::random_id(8),
        machine: store.machine().map(Into::into),
    };
    let mut draft = Draft::new(Subject::root(), &stored)?;
    let id = id_of(&draft.body);
    draft.subject = Part::Request.of(&id);
    Ok((id, draft))
}

/// The event that holds the request of `id`.
fn find(store: &Store, id: &str) -> Result<Event> {
    let shown = text::head(id, 40);
    let unknown =
        || Error::new(format_args!("there is no wait {shown:?}, or it has been pruned: waitfold waits lists them"));
    let event = store.log()?.last(&Part::Request.of(&shown))?.ok_or_else(unknown)?;
    if id_of(&event.body) == id {
        Ok(event)
    } else {
        Err(Error::new(format_args!("the stored wait {shown:?} has been altered")))
    }
}

/// When the wait was stored. An error if there is no such wait.
pub fn stored_at(store: &Store, id: &str) -> Result<Timestamp> {
    find(store, id).map(|event| event.at)
}

/// The request of `id`, to be shown.
pub fn request(store: &Store, id: &str) -> Result<Request> {
    StoredWait::read(store, &find(store, id)?).map(|stored| stored.request)
}

/// The request of `id`, with all that its calls have learnt.
fn load(store: &Store, id: &str) -> Result<Request> {
    let StoredWait { mut request, mut snapshot, machine, .. } = StoredWait::read(store, &find(store, id)?)?;
    for event in store.log()?.last_each(&Part::Memory.of(id))? {
        if let Ok(slot) = event.subject.last_token().parse() {
            snapshot.memories.push((slot, event.decode()?));
        }
    }
    request.restore(snapshot);
    if store.is_foreign(machine.as_deref()) { request.moved() } else { Ok(request) }
}

/// `request`, filled in from the stored wait that it resumes.
pub fn expand(store: &Store, request: Request) -> Result<Request> {
    let Some(id) = &request.resume else { return Ok(request) };
    Ok(load(store, id).map_err(|error| error.within("resume"))?.overridden_by(request))
}

/// Ends every call that is waiting on `id`. It can still be resumed. If it had ended already, gives how.
pub fn cancel(store: &Store, id: &str) -> Result<Option<Activity>> {
    find(store, id)?;
    let mut drafts = vec![Draft::marker(Part::Cancel.of(id))];
    if holders(store, id)?.is_empty() {
        match store.log()?.get::<Activity>(&Part::State.of(id))? {
            Some(ended @ Activity { status: Some(_), .. }) => return Ok(Some(ended)),
            // Its process was killed, so no other will say that it has ended.
            Some(abandoned) => {
                drafts.push(Draft::new(Part::State.of(id), &Activity { status: Some(Status::Cancelled), ..abandoned })?)
            }
            None => {}
        }
    }
    store.append(&drafts, BUSY_TIMEOUT).map(|_| None)
}
