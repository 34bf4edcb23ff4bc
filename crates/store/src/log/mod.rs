//! The one ordered log. Everything that happens is an event on it, and everything else is a fold over it.

pub mod memory;
pub mod nats;
pub mod sqlite;
mod subject;

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use waitfold_core::{Cursor, Error, Record, Result, record};

pub use self::subject::Subject;
pub use waitfold_sys::file_events::{Change, Listener};

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub seq: Cursor,
    pub subject: Subject,
    pub at: Timestamp,
    /// JSON.
    pub body: String,
}

impl Event {
    pub fn decode<R: Record>(&self) -> Result<R> {
        record::decode(&self.body).map_err(|error| {
            let message = format!("cannot read event {} on {}: {error}", self.seq, self.subject.as_str());
            Error::new(message).of_kind(error.kind)
        })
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
    pub fn new(subject: Subject, record: &impl Record) -> Result<Self> {
        Ok(Self { subject, body: record::encode(record)?, expected: None })
    }

    /// An event with no data beyond its subject.
    pub fn marker(subject: Subject) -> Self {
        Self { subject, body: "null".into(), expected: None }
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

/// A subscription to changes of the log. Dropping it unsubscribes.
pub trait Notice: Send {
    /// Starts or renews the watch, for at least these subjects and those below them. If it says `false`, changes may
    /// come unannounced, and the owner has to poll.
    fn arm(&mut self, subjects: &mut dyn Iterator<Item = &Subject>) -> bool;

    /// A check for pollers that is cheaper than a read. `false` means no change since the last call.
    fn may_have_news(&mut self) -> bool {
        true
    }
}

/// An acknowledged event survives `kill -9`. Cursors are never reused. Reading consumes nothing.
pub trait Log: Send + Sync {
    /// Appends the drafts in order, and gives the last one's cursor. If an expectation fails it gives nothing, and the
    /// drafts before that one may or may not be stored. Past `patience` it fails with a transient error, and on a
    /// shared log any of them may be stored.
    fn append(&self, drafts: &[Draft], patience: Duration) -> Result<Option<Cursor>>;

    fn last(&self, subject: &Subject) -> Result<Option<Event>>;

    /// The last event of each of these subjects that has one, in their order.
    fn last_of(&self, subjects: &[Subject]) -> Result<Vec<Event>> {
        subjects.iter().filter_map(|subject| self.last(subject).transpose()).collect()
    }

    /// How many events are under `prefix`, up to `limit`.
    fn count(&self, prefix: &Subject, limit: usize) -> Result<usize> {
        Ok(self.read_back(Filter::Under(prefix), END, limit)?.len())
    }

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

impl dyn Log + '_ {
    /// The record on `subject`.
    pub fn get<R: Record>(&self, subject: &Subject) -> Result<Option<R>> {
        Ok(self.get_with_cursor(subject)?.0)
    }

    /// The record on `subject`, and the cursor that a draft must expect in order to replace it.
    pub fn get_with_cursor<R: Record>(&self, subject: &Subject) -> Result<(Option<R>, Cursor)> {
        match self.last(subject)? {
            Some(event) => Ok((Some(event.decode()?), event.seq)),
            None => Ok((None, 0)),
        }
    }
}

/// The latest value under a name, kept beside a shared log. It has no history and wakes nobody.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub seq: Cursor,
    pub at: Timestamp,
    pub value: u64,
}

/// The extra operations of a log that several machines share.
pub trait Shared {
    fn set_mark(&self, name: &Subject, value: u64, patience: Duration) -> Result<Cursor>;

    fn mark(&self, name: &Subject) -> Result<Option<Mark>>;

    /// Removes the mark stored at `seq`. A newer value of that mark stays.
    fn remove_mark(&self, seq: Cursor) -> Result<()>;

    /// The server's time, which stamps events and marks.
    fn time(&self) -> Result<Timestamp>;

    /// How often a process should show that it lives.
    fn heartbeat(&self) -> Duration;

    /// Extra time to allow for the network. Zero while the server is known to be unreachable.
    fn network_allowance(&self) -> Duration;

    /// No call goes on past `deadline`, reads included, for the rest of this process.
    fn finish_by(&self, deadline: Instant);

    /// The secret that `location` leaves out, unless a file holds it.
    fn login(&self) -> Option<&str>;
}

/// For `read_back`: later than every event.
pub const END: Cursor = i64::MAX as Cursor;

impl Filter<'_> {
    pub fn accepts(&self, subject: &Subject) -> bool {
        match self {
            Self::All => true,
            Self::Only(wanted) => subject == *wanted,
            Self::Under(prefix) => {
                subject.as_str().strip_prefix(prefix.as_str()).is_some_and(|rest| rest.starts_with('.'))
            }
        }
    }
}

/// The events that some filters accept, newest first, read a page at a time.
pub struct NewestFirst<'a> {
    log: &'a dyn Log,
    pages: Vec<Page<'a>>,
}

struct Page<'a> {
    filter: Filter<'a>,
    events: VecDeque<Event>,
    /// Where the next page ends. Nothing if there is none.
    before: Option<Cursor>,
    size: usize,
}

impl<'a> NewestFirst<'a> {
    /// Pages begin with `expected` events, and grow to this many.
    const LONGEST_PAGE: usize = 256;

    pub fn new(log: &'a dyn Log, filters: impl IntoIterator<Item = Filter<'a>>, expected: usize) -> Self {
        let size = expected.clamp(1, Self::LONGEST_PAGE);
        let page = |filter| Page { filter, events: VecDeque::new(), before: Some(END), size };
        Self { log, pages: filters.into_iter().map(page).collect() }
    }

    pub fn next_event(&mut self) -> Result<Option<Event>> {
        for page in self.pages.iter_mut().filter(|page| page.events.is_empty()) {
            let Some(before) = page.before else { continue };
            page.events = self.log.read_back(page.filter, before, page.size)?.into();
            page.before = page.events.back().map(|event| event.seq).filter(|_| page.events.len() == page.size);
            page.size = Self::LONGEST_PAGE.min(2 * page.size);
        }
        let newest = self.pages.iter_mut().max_by_key(|page| page.events.front().map(|event| event.seq));
        Ok(newest.and_then(|page| page.events.pop_front()))
    }
}

/// The last event of each of the `count` most recently changed subjects that are wanted, newest first. Only the newest
/// `depth` events under `prefixes` are searched.
pub fn recent(
    log: &dyn Log,
    prefixes: &[Subject],
    count: usize,
    depth: usize,
    is_wanted: impl Fn(&Event) -> bool,
) -> Result<Vec<Event>> {
    let mut events = NewestFirst::new(log, prefixes.iter().map(Filter::Under), count + 1);
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    for _ in 0..depth {
        if found.len() == count {
            break;
        }
        let Some(event) = events.next_event()? else { break };
        if seen.insert(event.subject.clone()) && is_wanted(&event) {
            found.push(event);
        }
    }
    Ok(found)
}
