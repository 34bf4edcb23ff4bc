//! Waits that outlive their call.
//!
//! - `wait.request.ID`: the request, which never changes.
//! - `wait.state.ID`: who is waiting on it and how far that has come, or how it ended.
//! - `wait.holder.ID.LEASE`: one of the calls that have waited on it.
//! - `wait.cancel.ID`: someone asked for it to end.
//! - `wait.result.ID` and `wait.delivery.ID`: the result of a wait in the background, and who took it to the agent.
//! - `wait.blocked.AGENT`: what that agent depends on, to find deadlocks.
//! - `wait.wake.PROVIDER.SESSION.ID`: that session is to be woken by its hook. The body says if it is a task.
//! - `wait.hook.PROVIDER.SESSION`: a hook has taken over from the session's earlier ones.

pub mod background;
pub(crate) mod forgetting;
pub(crate) mod journal;
pub mod listing;
pub(crate) mod wake;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::outcome::{Progress, Status};
use waitfold_core::request::Request;
use waitfold_core::scope::Caller;
use waitfold_core::{Error, Result, decode, text};

use crate::log::{Draft, Subject};
use crate::store::{PATIENCE, Store};
use crate::{ALPHABET, lease};

pub(crate) const WAIT: &str = "wait";
const REQUEST: &str = "request";
const STATE: &str = "state";
const CANCEL: &str = "cancel";
const RESULT: &str = "result";
const DELIVERY: &str = "delivery";
const HOLDER: &str = "holder";
const BLOCKED: &str = "blocked";
const ID_LENGTH: usize = 12;
/// How long a call's reply may be held up by a busy store.
const REPLY_PATIENCE: Duration = Duration::from_millis(500);

fn subject(part: &str, id: &str) -> Subject {
    Subject::new([WAIT, part, id])
}

/// The body of a `wait.request` event.
#[derive(Serialize, Deserialize)]
struct Stored {
    request: serde_json::Value,
    /// Makes the id new, even for a request that has been stored before.
    salt: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    machine: Option<String>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// The id of its continuation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

/// The body of a `wait.holder` event.
#[derive(Serialize, Deserialize)]
struct Holder {
    caller: Caller,
    is_background: bool,
}

/// The calls that are waiting on `id` now. There can be several, and the state tells only of the last to write.
fn holders(store: &Store, id: &str) -> Result<Vec<Holder>> {
    let mut events = store.log()?.last_each(&subject(HOLDER, id))?;
    events.retain(|event| event.subject.tokens().last().is_some_and(|name| lease::is_held(store, name)));
    Ok(events.iter().filter_map(|event| event.decode()).collect())
}

/// An id is a hash of what it names. A sandboxed agent can write the store, and must not be able to change what
/// someone else resumes.
fn id_of(body: &str) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, body.as_bytes());
    hash.as_ref()[..ID_LENGTH].iter().map(|byte| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()])).collect()
}

/// A new id for `request`, and the event that stores it.
fn draft(store: &Store, request: &Request) -> (String, Draft) {
    let stored = Stored {
        request: serde_json::json!(request),
        salt: crate::random_id(8),
        machine: store.machine().map(Into::into),
    };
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
    let (stored, at) = find(store, id)?;
    Ok((decode::from_value(stored.request)?, at))
}

fn find(store: &Store, id: &str) -> Result<(Stored, Timestamp)> {
    let shown = text::head(id, 40);
    let unknown =
        || Error::new(format_args!("there is no wait {shown:?}, or it has been pruned: waitfold waits lists them"));
    let event = store.log()?.last(&subject(REQUEST, &shown))?.ok_or_else(unknown)?;
    let stored = event.decode::<Stored>().filter(|_| id_of(&event.body) == id);
    let stored = stored.ok_or_else(|| Error::new(format_args!("the stored wait {shown:?} has been altered")))?;
    Ok((stored, event.at))
}

/// `request`, filled in from the stored wait that it resumes.
pub(crate) fn expand(store: &Store, request: Request) -> Result<Request> {
    let Some(id) = &request.resume else { return Ok(request) };
    let stored = find(store, id).and_then(|(Stored { request, machine, .. }, _)| {
        let request: Request = decode::from_value(request)?;
        if store.is_foreign(machine.as_deref()) { request.moved() } else { Ok(request) }
    });
    Ok(stored.map_err(|error| error.within("resume"))?.overridden_by(request))
}

/// Ends every call that is waiting on `id`. It can still be resumed. If it had ended already, gives how.
pub fn cancel(store: &Store, id: &str) -> Result<Option<Activity>> {
    load(store, id)?;
    let mut drafts = vec![Draft::new(subject(CANCEL, id), &())];
    if holders(store, id)?.is_empty() {
        match last::<Activity>(store, STATE, id)? {
            Some(ended @ Activity { status: Some(_), .. }) => return Ok(Some(ended)),
            // Its process was killed, so nobody else will say that it has ended.
            Some(abandoned) => {
                drafts.push(Draft::new(subject(STATE, id), &Activity { status: Some(Status::Cancelled), ..abandoned }))
            }
            None => {}
        }
    }
    store.append(&drafts, PATIENCE).map(|_| None)
}
