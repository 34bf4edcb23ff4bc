//! The one ordered log. Everything that happens is an event on it, and everything else is a fold over it.

pub mod nats;
pub mod sqlite;
mod subject;

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use waitfold_core::{Cursor, Result};

pub use self::subject::Subject;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub seq: Cursor,
    pub subject: Subject,
    pub at: Timestamp,
    /// JSON.
    pub body: String,
}

impl Event {
    /// Nothing if the body is not a `T`. Others can write to the log, and one bad event must not hide the rest.
    pub fn decode<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.body).ok()
    }
}

#[derive(Clone, Debug)]
pub struct Draft {
    pub subject: Subject,
    pub body: String,
    /// Append only if the subject's last event has this cursor. 0 means that it must have none.
    pub expected: Option<Cursor>,
}

impl Draft {
    pub fn new(subject: Subject, body: &impl Serialize) -> Self {
        Self { subject, body: serde_json::to_string(body).unwrap_or_default(), expected: None }
    }

    pub fn if_last_is(self, expected: Cursor) -> Self {
        Self { expected: Some(expected), ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Filter<'a> {
    All,
    Only(&'a Subject),
    /// The subjects that have more tokens after these.
    Under(&'a Subject),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Content,
    /// What was watched appeared, went or was replaced, so its notice must be armed again.
    Moved,
}

pub type Listener = Arc<dyn Fn(Change) + Send + Sync>;

/// A standing request to be told of changes. Dropping it ends that.
pub trait Notice: Send {
    /// Starts or renews the watch, for at least these subjects and those below them. If it says `false`, changes may
    /// come unannounced, and the owner has to poll.
    fn arm(&mut self, subjects: &mut dyn Iterator<Item = &Subject>) -> bool;

    /// For an owner that polls. It costs less than a read, and `false` means no news since the last time.
    fn may_have_news(&mut self) -> bool {
        true
    }
}

/// An acknowledged event survives `kill -9`. Cursors are never reused. Reading consumes nothing.
pub trait Log: Send + Sync {
    /// Appends the drafts in order, and gives the last one's cursor. If an expectation fails it gives nothing, and the
    /// drafts before that one may or may not be stored. Past `patience` it fails with a passing error, and on a
    /// shared log any of them may be stored.
    fn append(&self, drafts: &[Draft], patience: Duration) -> Result<Option<Cursor>>;

    fn last(&self, subject: &Subject) -> Result<Option<Event>>;

    /// The last event of each subject under `prefix`.
    fn last_each(&self, prefix: &Subject) -> Result<Vec<Event>>;

    /// Oldest first.
    fn read(&self, filter: Filter<'_>, after: Cursor, limit: usize) -> Result<Vec<Event>>;

    /// Newest first.
    fn read_back(&self, filter: Filter<'_>, before: Cursor, limit: usize) -> Result<Vec<Event>>;

    /// As `read` of everything, without the bodies. It may stop short of an event whose notice is still to come.
    fn changes(&self, after: Cursor, limit: usize) -> Result<Vec<(Cursor, Subject)>>;

    /// The last cursor given out, or 0.
    fn head(&self) -> Result<Cursor>;

    /// Deletes each subject's events up to and including its cursor, and counts them.
    fn delete(&self, through: &[(Subject, Cursor)], patience: Duration) -> Result<usize>;

    fn notice(&self, listener: Listener) -> Box<dyn Notice>;

    /// Where the log is, with no secret in it.
    fn location(&self) -> String;

    /// Nothing if only this machine uses the log.
    fn shared(&self) -> Option<&dyn Shared> {
        None
    }
}

/// The latest value under a name, kept beside a shared log. It has no history and wakes nobody.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub seq: Cursor,
    pub at: Timestamp,
    pub value: u64,
}

/// What a log on a server has besides.
pub trait Shared {
    fn set_mark(&self, name: &Subject, value: u64, patience: Duration) -> Result<Cursor>;

    fn mark(&self, name: &Subject) -> Result<Option<Mark>>;

    /// Does nothing if it has been set again since.
    fn remove_mark(&self, seq: Cursor) -> Result<()>;

    /// By the clock that stamps events and marks.
    fn time(&self) -> Result<Timestamp>;

    /// How often a process should show that it lives.
    fn heartbeat(&self) -> Duration;

    /// What to allow for the network: nothing while the server is known to be away.
    fn journey(&self) -> Duration;

    /// No call goes on past `deadline`, reads included, for the rest of this process.
    fn finish_by(&self, deadline: Instant);

    /// The secret that `location` leaves out, unless a file holds it.
    fn login(&self) -> Option<&str>;
}

/// For `read_back`: later than every event.
pub const END: Cursor = i64::MAX as Cursor;

/// The last event of each of the `count` most recently changed subjects under `prefix` that are wanted, newest first.
pub fn recent(log: &dyn Log, prefix: &Subject, count: usize, is_wanted: impl Fn(&Event) -> bool) -> Result<Vec<Event>> {
    recent_within(log, std::slice::from_ref(prefix), (count, usize::MAX), is_wanted)
}

/// As `recent`, among only the newest `depth` events under any of `prefixes`.
pub fn recent_within(
    log: &dyn Log,
    prefixes: &[Subject],
    (count, depth): (usize, usize),
    is_wanted: impl Fn(&Event) -> bool,
) -> Result<Vec<Event>> {
    let read = |prefix, before| {
        log.read_back(Filter::Under(prefix), before, count + 1).map(|page| (prefix, VecDeque::from(page)))
    };
    let mut pages = prefixes.iter().map(|prefix| read(prefix, END)).collect::<Result<Vec<_>>>()?;
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    for _ in 0..depth {
        let newest = pages.iter_mut().max_by_key(|(_, page)| page.front().map(|event| event.seq));
        let Some((prefix, page)) = newest.filter(|_| found.len() < count) else { break };
        let Some(event) = page.pop_front() else { break };
        if page.is_empty() {
            *page = read(*prefix, event.seq)?.1;
        }
        if seen.insert(event.subject.clone()) && is_wanted(&event) {
            found.push(event);
        }
    }
    Ok(found)
}
