//! Old history goes. Live state stays, however old it is.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use waitfold_core::{Cursor, Result};

use crate::log::{Event, Filter, Log, Subject};
use crate::store::{PATIENCE, Store};
use crate::{agents, jobs, live, rooms, squad, waits};

pub const KEPT_DAYS: u64 = 30;
const PAGE: usize = 256;
/// Enough to outpace the appends that trigger it, and little enough to fit in a hook.
const TIDIED_AT_ONCE: usize = 512;

/// Whether an event is about state that someone still needs.
fn is_live(store: &Store, event: &Event, cutoff: Timestamp) -> Result<bool> {
    match event.subject.prefixes().next().unwrap_or_default() {
        agents::AGENT | agents::HANDLE | agents::SESSION => agents::is_live(store, event, cutoff),
        jobs::JOB => jobs::is_live(store, event, cutoff),
        live::LIVE => live::is_live(store, &mut Default::default(), event),
        waits::WAIT => waits::forgetting::is_live(store, event),
        squad::SQUAD => squad::is_live(store, event),
        _ => Ok(false),
    }
}

/// Each event is whole, so of live state only the last is needed.
fn is_needed(log: &dyn Log, event: &Event) -> Result<bool> {
    Ok(log.last(&event.subject)?.is_some_and(|last| last.seq == event.seq))
}

/// Deletes the events older than `age`, and counts them.
pub fn prune(store: &Store, age: Duration) -> Result<usize> {
    prune_some(store, age, usize::MAX, PATIENCE)
}

/// Prunes a little, unless the store is busy.
pub fn tidy(store: &Store) {
    let _ = live::sweep(store);
    let _ = prune_some(store, Duration::from_secs(KEPT_DAYS * 86_400), TIDIED_AT_ONCE, Duration::ZERO);
    let _ = waits::forgetting::forget_finished(store);
}

fn prune_some(store: &Store, age: Duration, enough: usize, patience: Duration) -> Result<usize> {
    let log = store.log()?;
    let cutoff = store.now().checked_sub(age).unwrap_or(Timestamp::MIN);
    let (mut after, mut deleted, mut limit) = (0, 0, 1);
    while deleted < enough {
        let mut old = log.read(Filter::All, after, limit)?;
        old.retain(|event| event.at < cutoff);
        let Some(last) = old.last() else { break };
        (after, limit) = (last.seq, PAGE);
        let mut through: HashMap<Subject, Cursor> = HashMap::new();
        for event in old {
            if rooms::keeps(store, &event)? {
                continue;
            }
            let is_live = is_live(store, &event, cutoff)?;
            if is_live && is_needed(log, &event)? {
                continue;
            }
            if !is_live {
                jobs::forget(store, &event.subject);
            }
            through.insert(event.subject, event.seq);
        }
        if !through.is_empty() {
            deleted += log.delete(&through.into_iter().collect::<Vec<_>>(), patience)?;
        }
    }
    Ok(deleted)
}
