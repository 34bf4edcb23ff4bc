//! The log as people and scripts read it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use waitfold_core::{Cursor, Error, Result, redact, text};
use waitfold_store::log::{END, Event, Filter, Log, NewestFirst, Subject};
use waitfold_store::retention::RetentionPolicies;
use waitfold_store::store::Store;
use waitfold_wait::{App, reactor};

/// Small, since one event can have megabytes.
const PAGE: usize = 64;

/// An event, without what could be a secret.
#[derive(Clone, Debug, Serialize)]
pub struct Shown {
    pub seq: Cursor,
    pub at: Timestamp,
    pub subject: String,
    pub data: Value,
}

impl From<&Event> for Shown {
    fn from(event: &Event) -> Self {
        let mut data = serde_json::from_str(&event.body).unwrap_or_else(|_| Value::from(&*event.body));
        redact::event(&mut data);
        Self { seq: event.seq, at: event.at, subject: event.subject.as_str().into(), data }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Each subject includes all below it. An empty list selects everything.
    pub subjects: Vec<Subject>,
    pub after: Cursor,
    pub since: Option<Timestamp>,
    /// Show at most this many of the existing events, the newest ones.
    pub last: Option<usize>,
    /// Stop after this many.
    pub limit: Option<usize>,
    pub follows: bool,
}

/// The subject that a person means: each token as it is printed, or as it was given.
pub fn subject(store: &Store, retention_policies: RetentionPolicies<'_>, typed: &str) -> Result<Subject> {
    let known: Vec<_> = retention_policies.iter().flat_map(|family| family.prefixes()).copied().collect();
    let stored = |token: &str| if token.contains('%') { token.into() } else { Subject::new([token]).as_str().into() };
    let tokens: Vec<String> = typed.trim_end_matches('.').split('.').map(stored).collect();
    let family = tokens[0].to_lowercase();
    let is_known = known.contains(&&*family) || !newest(store, &Subject::from_stored(family.clone()), 1)?.is_empty();
    if !is_known {
        let advice = text::suggest(&family, &known);
        return Err(Error::new(format_args!("no subject begins with {:?}: {advice}", text::head(typed, 40))));
    }
    Ok(Subject::from_stored([&[family], &tokens[1..]].concat().join(".")))
}

/// The last `count` events under `prefix`, newest first.
pub fn newest(store: &Store, prefix: &Subject, count: usize) -> Result<Vec<Shown>> {
    Ok(store.log()?.read_back(Filter::Under(prefix), END, count)?.iter().map(Into::into).collect())
}

impl Query {
    /// Filters that do not overlap, so that no event is read twice.
    fn filters(&self) -> Vec<Filter<'_>> {
        if self.subjects.is_empty() {
            return vec![Filter::All];
        }
        let is_covered = |index: usize, subject: &Subject| {
            self.subjects[..index].contains(subject)
                || self.subjects.iter().any(|above| Filter::Under(above).accepts(subject))
        };
        let distinct = self.subjects.iter().enumerate().filter(|(index, subject)| !is_covered(*index, subject));
        distinct.flat_map(|(_, subject)| [Filter::Only(subject), Filter::Under(subject)]).collect()
    }

    fn is_recent(&self, event: &Event) -> bool {
        self.since.is_none_or(|at| event.at >= at)
    }

    /// The next events after `cursor`, oldest first.
    fn page(&self, log: &dyn Log, cursor: Cursor) -> Result<Vec<Event>> {
        // Fix the upper bound first: otherwise an event stored between two reads could be skipped.
        let head = log.head()?;
        let mut page = Vec::new();
        for filter in self.filters() {
            page.extend(log.read(filter, cursor, PAGE)?.into_iter().filter(|event| event.seq <= head));
        }
        page.sort_by_key(|event| event.seq);
        page.truncate(PAGE);
        Ok(page)
    }

    /// The cursor after which to read.
    fn start(&self, log: &dyn Log) -> Result<Cursor> {
        let head = log.head()?;
        if self.after > head {
            return Err(Error::at("--after", format_args!("is beyond this log, whose last cursor is {head}")));
        }
        let Some(count) = self.last else { return Ok(self.after) };
        let mut events = NewestFirst::new(log, self.filters(), count);
        let mut start = head;
        for _ in 0..count {
            match events.next_event()? {
                Some(event) if event.seq > self.after && self.is_recent(&event) => start = event.seq - 1,
                _ => break,
            }
        }
        Ok(start)
    }
}

struct Reader<F> {
    query: Query,
    cursor: Cursor,
    /// When the event at `cursor` was stored, if we have read it.
    stamp: Option<Timestamp>,
    deliver: F,
}

impl<F: FnMut(&[Shown]) -> bool> Reader<F> {
    /// Delivers what is new, and says whether more is wanted.
    fn catch_up(&mut self, log: &dyn Log) -> Result<bool> {
        loop {
            let page = self.query.page(log, self.cursor)?;
            let wanted = page.iter().filter(|event| self.query.is_recent(event));
            let shown: Vec<_> = wanted.take(self.query.limit.unwrap_or(PAGE)).map(Into::into).collect();
            self.query.limit = self.query.limit.map(|limit| limit - shown.len());
            if !(shown.is_empty() || (self.deliver)(&shown)) || self.query.limit == Some(0) {
                return Ok(false);
            }
            let Some(last) = page.last() else { return Ok(true) };
            self.cursor = last.seq;
            self.stamp = Some(last.at);
        }
    }

    /// Starts over if the store was deleted and recreated, since its cursors then count from 1 again.
    fn follow(&mut self, log: &dyn Log) -> Result<bool> {
        let is_another = |event: &Event| event.seq == self.cursor && self.stamp.is_some_and(|at| at != event.at);
        if log.head()? < self.cursor || log.read(Filter::All, self.cursor.saturating_sub(1), 1)?.iter().any(is_another)
        {
            self.cursor = 0;
            self.stamp = None;
        }
        self.catch_up(log)
    }
}

/// Passes the events to `deliver` in batches, oldest first, until it returns `false`.
pub fn read(app: &Arc<App>, query: Query, deliver: impl FnMut(&[Shown]) -> bool) -> Result<()> {
    let log = app.store.log()?;
    let mut reader = Reader { cursor: query.start(log)?, stamp: None, query, deliver };
    if !reader.catch_up(log)? || !reader.query.follows {
        return Ok(());
    }
    reactor::run(app, Arc::default(), |look| {
        let wants_more = reader.follow(look.log(&Subject::root())?)?;
        Ok((!wants_more).then_some(()))
    })
    .map(drop)
}
