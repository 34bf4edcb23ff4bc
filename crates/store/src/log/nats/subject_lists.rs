//! The subjects under a prefix. nats-server 2.9 goes through all of a stream's subjects to list any, and a wait asks
//! for the same list at every look. So a list is kept for a while, and brought up to date from the newer messages.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use waitfold_core::Result;
use waitfold_sys::lock;

use super::scan::{self, MAX_IN_FLIGHT};
use super::stream::{Standing, Stream};

/// In a stream with fewer subjects, a new list costs no more than the requests that update an old one.
const KEPT_FROM_SUBJECTS: usize = 2000;
const KEPT_FOR: Duration = Duration::from_secs(60);

#[derive(Clone)]
struct List {
    made_at: Instant,
    /// It has the subject of every message up to this head.
    standing: Standing,
    subjects: BTreeSet<String>,
}

#[derive(Default)]
pub struct SubjectLists(Mutex<HashMap<String, List>>);

impl SubjectLists {
    /// Every subject that matches and has a message, and perhaps some whose messages have been deleted.
    pub async fn matching(&self, stream: &Arc<Stream>, filter: &str) -> Result<Vec<String>> {
        let kept = lock(&self.0).get(filter).filter(|list| list.made_at.elapsed() < KEPT_FOR).cloned();
        if let Some(kept) = kept
            && let Some(list) = updated(stream, filter, kept).await?
        {
            lock(&self.0).insert(filter.into(), list.clone());
            return Ok(list.subjects.into_iter().collect());
        }
        let (subjects, standing) = stream.subjects(filter).await?;
        let mut lists = lock(&self.0);
        lists.retain(|known, list| known != filter && list.made_at.elapsed() < KEPT_FOR);
        if standing.subject_count >= KEPT_FROM_SUBJECTS {
            let list = List { made_at: Instant::now(), standing, subjects: subjects.iter().cloned().collect() };
            lists.insert(filter.into(), list);
        }
        Ok(subjects)
    }
}

/// Nothing if the stream has been replaced, or has too many newer messages to read.
async fn updated(stream: &Arc<Stream>, filter: &str, mut list: List) -> Result<Option<List>> {
    let standing = stream.standing().await?;
    if standing.created != list.standing.created || standing.head < list.standing.head {
        return Ok(None);
    }
    let newer = scan::forward(stream, filter, (list.standing.head, standing.head + 1), MAX_IN_FLIGHT).await?;
    if newer.len() == MAX_IN_FLIGHT {
        return Ok(None);
    }
    list.subjects.extend(newer.into_iter().map(|message| message.subject));
    Ok(Some(List { standing, ..list }))
}
