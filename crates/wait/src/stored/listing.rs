//! The open waits, and those that ended last.

use std::cmp::Reverse;
use std::collections::HashSet;

use jiff::Timestamp;
use serde::Serialize;
use waitfold_core::outcome::{Progress, Status};
use waitfold_core::scope::Caller;
use waitfold_core::{Result, redact};
use waitfold_store::log::Log;
use waitfold_store::store::Store;

use super::{Activity, Part, holders};

const ENDED_LISTED: usize = 50;

#[derive(Debug, Serialize)]
pub struct Listed {
    pub id: String,
    /// `waiting`; `abandoned` if its process died; else the status that its last call ended with.
    pub state: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub awaits: Vec<String>,
    pub progress: Progress,
    pub deadline: Timestamp,
    #[serde(skip_serializing_if = "waitfold_core::is_default")]
    pub caller: Caller,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continued_as: Option<String>,
}

fn is_waiting(store: &Store, id: &str) -> Result<bool> {
    Ok(store.skip_unreadable(holders(store, id))?.is_some_and(|holders| !holders.is_empty()))
}

fn listed(store: &Store, id: String, activity: Activity) -> Result<Listed> {
    let is_waiting = is_waiting(store, &id)?;
    let state = if is_waiting { "waiting" } else { activity.status.map_or("abandoned", Status::name) };
    let Activity { caller, awaits, progress, deadline, next, .. } = activity;
    let awaits = awaits.iter().map(|description| redact::awaited(description)).collect();
    Ok(Listed { id, state, awaits, progress, deadline, caller, continued_as: next.filter(|_| !is_waiting) })
}

/// The waits that several calls have taken up. One may still be waiting, though another has written an ending.
fn shared(log: &dyn Log) -> Result<HashSet<String>> {
    let (holders, mut seen) = (log.last_each(&Part::Holder.all())?, HashSet::new());
    let ids = holders.iter().filter_map(|event| event.subject.tokens().into_iter().nth(2));
    Ok(ids.filter(|id| !seen.insert(id.clone())).collect())
}

/// All that have not ended, and then the latest of the others, each newest first.
pub fn list(store: &Store) -> Result<Vec<Listed>> {
    let log = store.log()?;
    let now = Timestamp::now();
    let shared = shared(log)?;
    let mut states = log.last_each(&Part::State.all())?;
    states.sort_by_key(|event| Reverse(event.seq));
    let mut open = Vec::new();
    let mut ended = Vec::new();
    for event in states {
        let Some(activity) = store.skip_unreadable(event.decode::<Activity>())? else { continue };
        let id = event.subject.last_token();
        if (activity.status.is_none() && activity.deadline > now) || (shared.contains(&id) && is_waiting(store, &id)?) {
            open.push(listed(store, id, activity)?);
        } else if ended.len() < ENDED_LISTED {
            ended.push(listed(store, id, activity)?);
        }
    }
    open.append(&mut ended);
    Ok(open)
}
