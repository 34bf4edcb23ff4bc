//! An index of what may still be at work, so that a listing finds it behind any amount of newer history.
//!
//! `live.SUBJECT` says that the job, agent or waiting call on `SUBJECT` has begun. Its end costs no write: maintenance removes the entry.

use std::cmp::Reverse;
use std::collections::HashSet;

use waitfold_core::Result;

use crate::log::{Draft, Event, Log, Subject};
use crate::retention::{self, Budget, LIVE};
use crate::store::Store;

fn entry_of(record: &Subject) -> Subject {
    Subject::from_stored(format!("{LIVE}.{}", record.as_str()))
}

fn record_of(entry: &Event) -> Option<Subject> {
    Some(Subject::from_stored(entry.subject.as_str().split_once('.')?.1.into()))
}

/// The index entry for `record`. Append it after the record, or a sweep could take it for stale.
pub fn entry(record: &Subject) -> Draft {
    Draft::marker(entry_of(record))
}

/// The records under `prefixes` that may be live and are not among `listed`, newest first.
pub fn besides(log: &dyn Log, prefixes: &[Subject], listed: &[Event]) -> Result<Vec<Event>> {
    let (listed, mut records) = (listed.iter().map(|event| &event.subject).collect::<HashSet<_>>(), Vec::new());
    for prefix in prefixes {
        let entries = log.last_each(&entry_of(prefix))?;
        let subjects: Vec<_> =
            entries.iter().filter_map(record_of).filter(|subject| !listed.contains(subject)).collect();
        records.extend(log.last_of(&subjects)?);
    }
    records.sort_by_key(|record| Reverse(record.seq));
    Ok(records)
}

/// The record that `entry` stands for, unless it has been pruned.
fn record(log: &dyn Log, entry: &Event) -> Result<Option<Event>> {
    record_of(entry).map_or(Ok(None), |subject| log.last(&subject))
}

/// Removes the entries of the records under `prefix` that are not live. What has begun again since has a newer entry,
/// which stays.
pub fn sweep(
    store: &Store,
    prefix: &Subject,
    budget: Budget,
    mut is_live: impl FnMut(&Event) -> Result<bool>,
) -> Result<()> {
    let log = store.log()?;
    let mut stale = Vec::new();
    for entry in log.last_each(&entry_of(prefix))?.into_iter().take_while(|_| budget.has_time()) {
        let judged = record(log, &entry)?.map_or(Ok(false), |record| is_live(&record));
        if store.skip_unreadable(judged)? == Some(false) {
            stale.push((entry.subject, entry.seq));
        }
    }
    retention::delete(store, &stale).map(drop)
}
