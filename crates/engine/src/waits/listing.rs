//! The most recent waits.

use jiff::Timestamp;
use serde::Serialize;
use waitfold_core::Result;
use waitfold_core::outcome::{Progress, Status};
use waitfold_core::scope::Caller;

use super::{Activity, STATE, WAIT, holders};
use crate::log::{self, Subject};
use crate::store::Store;

pub const LIMIT: usize = 50;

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

fn listed(store: &Store, id: String, activity: Activity) -> Listed {
    let is_waiting = holders(store, &id).is_ok_and(|holders| !holders.is_empty());
    let state = if is_waiting { "waiting".into() } else { activity.status.map_or("abandoned".into(), Status::name) };
    let Activity { caller, awaits, progress, deadline, next, .. } = activity;
    Listed { id, state, awaits, progress, deadline, caller, continued_as: next.filter(|_| !is_waiting) }
}

/// Those that have not ended, and then the others, each newest first.
pub fn list(store: &Store) -> Result<Vec<Listed>> {
    let now = Timestamp::now();
    let is_open = |activity: &Activity| activity.status.is_none() && activity.deadline > now;
    let mut waits = Vec::new();
    for wants_open in [true, false] {
        let is_wanted = |event: &log::Event| event.decode().is_some_and(|activity| is_open(&activity) == wants_open);
        let events = log::recent(store.log()?, &Subject::new([WAIT, STATE]), LIMIT - waits.len(), is_wanted)?;
        waits.extend(
            events.iter().filter_map(|event| Some(listed(store, event.subject.tokens().pop()?, event.decode()?))),
        );
    }
    Ok(waits)
}
