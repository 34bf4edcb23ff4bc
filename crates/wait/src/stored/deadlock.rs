//! What each blocked agent depends on, as the log has it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use waitfold_core::wait::deadlock::{self, Dependence};
use waitfold_core::{Error, ErrorKind, Record, Result};
use waitfold_store::lease;

use super::Part;
use crate::reactor::Look;

/// It counts while the lease is held.
#[derive(Serialize, Deserialize)]
pub struct Blocked {
    pub lease: String,
    pub dependence: Option<Dependence>,
}

impl Record for Blocked {}

/// The deadlock that `own` is in, if its wait was the last to join the cycle. So only one of the waits reports it.
pub fn closed_by(own: &str, look: &mut Look<'_>) -> Result<Option<Error>> {
    let mut waiting = BTreeMap::new();
    let mut blocked_at = BTreeMap::new();
    let mut to_visit = vec![own.to_owned()];
    while let Some(agent) = to_visit.pop() {
        if blocked_at.contains_key(&agent) {
            continue;
        }
        let subject = Part::Blocked.of(&agent);
        let (blocked, cursor) = look.log(&subject)?.get_with_cursor::<Blocked>(&subject)?;
        blocked_at.insert(agent.clone(), cursor);
        let current = blocked.filter(|blocked| lease::is_held(&look.app.store, &blocked.lease));
        if let Some(dependence) = current.and_then(|blocked| blocked.dependence) {
            to_visit.extend(dependence.agents().cloned());
            waiting.insert(agent, dependence);
        }
    }
    let Some(cycle) = deadlock::cycle(own, &waiting) else { return Ok(None) };
    if cycle.iter().any(|agent| blocked_at[*agent] > blocked_at[own]) {
        return Ok(None);
    }
    let names: Vec<_> = cycle.iter().filter_map(|agent| agent.rsplit(':').next()).collect();
    let message = format!("deadlock: the waits of {} can only be ended by each other", names.join(", "));
    Ok(Some(Error::new(message).of_kind(ErrorKind::Deadlock)))
}
