//! The open waits, and those that ended last.

use std::cmp::Reverse;
use std::collections::HashSet;

use jiff::Timestamp;
use serde::Serialize;
use waitfold_core::outcome::{Progress, Status};
use waitfold_core::scope::Caller;
use waitfold_core::{Result, redact};

use super::{Activity, HOLDER, STATE, WAIT, holders};
use crate::log::{Log, Subject};
use crate::store::Store;

const ENDED_LISTED: usize = 50;

#[derive(Debug, Serialize)]
pub struct Listed {
    pub id: String,
    /// `waiting`; `abandoned` if its process died; else the status that its last call ended with.
    pub state: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub awaits: Vec<String>,
    pub progress: Progress,
    pub deadline: Timestamp,
    #[serde(skip_serializing_if = "waitfold_core::is_default")]
    pub caller: Caller,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continued_as: Option<String>,
}

fn is_waiting(store: &Store, id: &str) -> bool {
    holders(store, id).is_ok_and(|holders| !holders.is_empty())
}

fn listed(store: &Store, id: String, activity: Activity) -> Listed {
    let is_waiting = is_waiting(store, &id);
    let state = if is_waiting { "waiting".into() } else { activity.status.map_or("abandoned".into(), Status::name) };
    let Activity { caller, awaits, progress, deadline, next, .. } = activity;
    let awaits = awaits.iter().map(|description| redact::awaited(description)).collect();
    Listed { id, state, awaits, progress, deadline, caller, continued_as: next.filter(|_| !is_waiting) }
}

/// The waits that several calls have taken up. One may still be waiting, though another has written an ending.
fn shared(log: &dyn Log) -> Result<HashSet<String>> {
    let (holders, mut seen) = (log.last_each(&Subject::new([WAIT, HOLDER]))?, HashSet::new());
    let ids = holders.iter().filter_map(|event| event.subject.tokens().into_iter().nth(2));
    Ok(ids.filter(|id| !seen.insert(id.clone())).collect())
}

/// All that have not ended, and then the latest of the others, each newest first.
pub fn list(store: &Store) -> Result<Vec<Listed>> {
    let (log, now) = (store.log()?, Timestamp::now());
    let (mut states, shared) = (log.last_each(&Subject::new([WAIT, STATE]))?, shared(log)?);
    states.sort_by_key(|event| Reverse(event.seq));
    let waits = states.iter().filter_map(|event| Some((event.subject.tokens().pop()?, event.decode::<Activity>()?)));
    let (open, ended): (Vec<_>, Vec<_>) = waits.partition(|(id, activity)| {
        (activity.status.is_none() && activity.deadline > now) || (shared.contains(id) && is_waiting(store, id))
    });
    let waits = open.into_iter().chain(ended.into_iter().take(ENDED_LISTED));
    Ok(waits.map(|(id, activity)| listed(store, id, activity)).collect())
}
