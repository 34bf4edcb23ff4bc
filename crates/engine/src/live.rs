//! An index of what may still be at work, so that a listing finds it behind any amount of newer history.
//!
//! `live.SUBJECT` says that the job or agent on `SUBJECT` has begun. Its end costs no write: tidying removes the entry.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use waitfold_core::Result;

use crate::agents::{self, Views};
use crate::jobs;
use crate::log::{Draft, Event, Log, Subject};
use crate::store::Store;

pub(crate) const LIVE: &str = "live";

fn entry_of(record: &Subject) -> Subject {
    Subject::from_stored(format!("{LIVE}.{}", record.as_str()))
}

fn record_of(entry: &Event) -> Option<Subject> {
    Some(Subject::from_stored(entry.subject.as_str().split_once('.')?.1.into()))
}

/// It must be appended after the record, or a sweep could take it for a stale one.
pub(crate) fn entry(record: &Subject) -> Draft {
    Draft::new(entry_of(record), &())
}

/// The records under `prefixes` that may be live and are not among `listed`, newest first.
pub(crate) fn besides(log: &dyn Log, prefixes: &[Subject], listed: &[Event]) -> Result<Vec<Event>> {
    let (listed, mut records) = (listed.iter().map(|event| &event.subject).collect::<HashSet<_>>(), Vec::new());
    for prefix in prefixes {
        let entries = log.last_each(&entry_of(prefix))?;
        for subject in entries.iter().filter_map(record_of).filter(|subject| !listed.contains(subject)) {
            records.extend(log.last(&subject)?);
        }
    }
    records.sort_by_key(|record| Reverse(record.seq));
    Ok(records)
}

pub(crate) fn is_live(store: &Store, views: &mut Views, entry: &Event) -> Result<bool> {
    let Some(record) = record_of(entry).map_or(Ok(None), |subject| store.log()?.last(&subject))? else {
        return Ok(false);
    };
    if record.subject.prefixes().next() == Some(jobs::JOB) {
        return jobs::is_live(store, &record, Timestamp::MAX);
    }
    // One that seems lost with no ending may yet show life, and would get no new entry for that.
    Ok(agents::is_live(store, &record, Timestamp::MAX)?
        || views.judge_record(store, &record, Timestamp::now())?.is_some_and(|(.., it)| !it.state.is_settled()))
}

/// Removes the entries of what has ended. What has begun again since has a newer one, which stays.
pub(crate) fn sweep(store: &Store) -> Result<()> {
    let (log, mut views, mut stale) = (store.log()?, Views::default(), Vec::new());
    for entry in log.last_each(&Subject::new([LIVE]))? {
        if !is_live(store, &mut views, &entry)? {
            stale.push((entry.subject, entry.seq));
        }
    }
    if stale.is_empty() { Ok(()) } else { log.delete(&stale, Duration::ZERO).map(drop) }
}
