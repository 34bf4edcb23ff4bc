//! Waits that outlive their call.
//!
//! - `wait.request.ID`: the request, which never changes.
//! - `wait.state.ID`: who is waiting on it and how far that has come, or how it ended.
//! - `wait.cancel.ID`: someone asked for it to end.
//! - `wait.result.ID` and `wait.delivery.ID`: the result of a wait in the background, and who took it to the agent.
//! - `wait.blocked.AGENT`: what that agent depends on, to find deadlocks.
//! - `wait.wake.PROVIDER.SESSION.ID`: that session is to be woken by its hook.

pub mod background;
pub(crate) mod journal;
pub mod listing;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::outcome::{Progress, Status};
use waitfold_core::request::Request;
use waitfold_core::scope::Caller;
use waitfold_core::{Cursor, Error, Result, Span, decode, text};

use crate::log::{Draft, Event, Filter, Subject};
use crate::store::Store;
use crate::{ALPHABET, lease};

pub(crate) const WAIT: &str = "wait";
const REQUEST: &str = "request";
const STATE: &str = "state";
const CANCEL: &str = "cancel";
const RESULT: &str = "result";
const DELIVERY: &str = "delivery";
const ID_LENGTH: usize = 12;
/// A wait that nobody can need any more stays until this many events have come after it.
const FINISHED_KEPT_FOR: Cursor = 10_000;
const KEPT_PAST_DEADLINE: Span = Span::seconds(86_400);
const FORGOTTEN_AT_ONCE: usize = 128;

fn subject(part: &str, id: &str) -> Subject {
    Subject::new([WAIT, part, id])
}

/// The body of a `wait.request` event.
#[derive(Serialize, Deserialize)]
struct Stored {
    request: serde_json::Value,
    /// Makes the id new, even for a request that has been stored before.
    salt: String,
}

/// The body of a `wait.state` event.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Activity {
    /// Only for showing: no wake-up or permission ever rests on it.
    #[serde(default, skip_serializing_if = "waitfold_core::is_default")]
    pub caller: Caller,
    /// The first conditions that are pending.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaits: Vec<String>,
    pub progress: Progress,
    pub deadline: Timestamp,
    /// Held while the call lasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// The id of its continuation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

impl Activity {
    pub fn is_waiting(&self, store: &Store) -> bool {
        self.lease.as_deref().is_some_and(|name| lease::is_held(store, name))
    }
}

/// An id is a hash of what it names. A sandboxed agent can write the store, and must not be able to change what
/// someone else resumes.
fn id_of(body: &str) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, body.as_bytes());
    hash.as_ref()[..ID_LENGTH].iter().map(|byte| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()])).collect()
}

/// A new id for `request`, and the event that stores it.
fn draft(request: &Request) -> (String, Draft) {
    let stored = Stored { request: serde_json::json!(request), salt: crate::random_id(8) };
    let mut draft = Draft::new(Subject::new([]), &stored);
    let id = id_of(&draft.body);
    draft.subject = subject(REQUEST, &id);
    (id, draft)
}

fn last<T: serde::de::DeserializeOwned>(store: &Store, part: &str, id: &str) -> Result<Option<T>> {
    Ok(store.log()?.last(&subject(part, id))?.and_then(|event| event.decode()))
}

/// The request, and when it was stored.
pub fn load(store: &Store, id: &str) -> Result<(Request, Timestamp)> {
    let shown = text::head(id, 40);
    let unknown =
        || Error::new(format_args!("there is no wait {shown:?}, or it has been pruned: waitfold waits lists them"));
    let event = store.log()?.last(&subject(REQUEST, &shown))?.ok_or_else(unknown)?;
    let stored = event.decode::<Stored>().filter(|_| id_of(&event.body) == id);
    let stored = stored.ok_or_else(|| Error::new(format_args!("the stored wait {shown:?} has been altered")))?;
    Ok((decode::from_value(stored.request)?, event.at))
}

/// `request`, filled in from the stored wait that it resumes.
pub(crate) fn expand(store: &Store, request: Request) -> Result<Request> {
    match &request.resume {
        Some(id) => Ok(load(store, id).map_err(|error| error.within("resume"))?.0.overridden_by(request)),
        None => Ok(request),
    }
}

/// Ends every call that is waiting on `id`. It can still be resumed.
pub fn cancel(store: &Store, id: &str) -> Result<()> {
    load(store, id)?;
    store.publish(Draft::new(subject(CANCEL, id), &())).map(drop)
}

/// Whether someone may still resume the wait, or collect its result.
fn is_needed(store: &Store, id: &str, now: Timestamp) -> Result<bool> {
    let Some(deadline) =
        last::<Stored>(store, REQUEST, id)?.and_then(|stored| stored.request["deadline"].as_str()?.parse().ok())
    else {
        return Ok(false);
    };
    let activity = last::<Activity>(store, STATE, id)?;
    let is_over =
        activity.as_ref().is_some_and(|activity| activity.status.is_some_and(|status| status != Status::Cancelled));
    let is_uncollected =
        || Ok(store.log()?.last(&subject(RESULT, id))?.is_some() && !background::is_collected(store, id)?);
    Ok(now < KEPT_PAST_DEADLINE.after(deadline) && (!is_over || is_uncollected()?))
}

pub(crate) fn is_live(store: &Store, event: &Event) -> Result<bool> {
    is_needed(store, &event.subject.tokens().pop().unwrap_or_default(), Timestamp::now())
}

/// Waits are many and short-lived, so they go long before other history does.
pub(crate) fn forget_finished(store: &Store) -> Result<()> {
    let (log, now) = (store.log()?, Timestamp::now());
    let (head, mut after, mut through) = (log.head()?, 0, Vec::new());
    let old_before = head.saturating_sub(FINISHED_KEPT_FOR);
    while after < old_before && through.is_empty() {
        let page = log.read(Filter::Under(&Subject::new([WAIT, REQUEST])), after, FORGOTTEN_AT_ONCE)?;
        after = page.last().map_or(old_before, |event| event.seq);
        for id in page.iter().filter(|event| event.seq < old_before).filter_map(|event| event.subject.tokens().pop()) {
            if !is_needed(store, &id, now)? {
                last::<Activity>(store, STATE, &id)?
                    .and_then(|activity| activity.lease)
                    .inspect(|name| lease::forget(store, name));
                through.extend([REQUEST, STATE, CANCEL, RESULT, DELIVERY].map(|part| (subject(part, &id), head)));
            }
        }
    }
    if through.is_empty() { Ok(()) } else { log.delete(&through, std::time::Duration::ZERO).map(drop) }
}
