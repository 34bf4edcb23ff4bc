//! The log as people and scripts read it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use waitfold_core::outcome::Status;
use waitfold_core::wait::{Verdict, Wait};
use waitfold_core::{Cursor, Error, Result, Span, redact, text};

use crate::Engine;
use crate::log::{END, Event, Filter, Log, Subject};
use crate::store::Store;
use crate::wait::{Guard, Waiter};
use crate::watch::Look;

/// Only for advice: a family that the log has is never refused.
const FAMILIES: [&str; 8] = ["agent", "job", "room", "roomnote", "session", "signal", "squad", "wait"];

/// Small, since one event can have megabytes.
const PAGE: usize = 64;
const RETRY: Span = Span::millis(250);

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
        let mut data = event.decode().unwrap_or_else(|| Value::from(&*event.body));
        redact::event(&mut data);
        Self { seq: event.seq, at: event.at, subject: event.subject.as_str().into(), data }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Each stands for itself and all below it. None stands for everything.
    pub subjects: Vec<Subject>,
    pub after: Cursor,
    pub since: Option<Timestamp>,
    /// Leave out all but this many of the events that there are now.
    pub last: Option<usize>,
    /// Stop after this many.
    pub limit: Option<usize>,
    pub follows: bool,
}

/// The subject that a person means: each token as it is printed, or as it was given.
pub fn subject(store: &Store, typed: &str) -> Result<Subject> {
    let stored = |token: &str| if token.contains('%') { token.into() } else { Subject::new([token]).as_str().into() };
    let tokens: Vec<String> = typed.trim_end_matches('.').split('.').map(stored).collect();
    let family = tokens[0].to_lowercase();
    let is_known = FAMILIES.contains(&&*family) || !newest(store, &Subject::from_stored(family.clone()), 1)?.is_empty();
    if !is_known {
        let advice = text::suggest(&family, &FAMILIES);
        return Err(Error::new(format_args!("no subject begins with {:?}: {advice}", text::head(typed, 40))));
    }
    Ok(Subject::from_stored([&[family], &tokens[1..]].concat().join(".")))
}

/// The last `count` events under `prefix`, newest first.
pub fn newest(store: &Store, prefix: &Subject, count: usize) -> Result<Vec<Shown>> {
    Ok(store.log()?.read_back(Filter::Under(prefix), END, count)?.iter().map(Into::into).collect())
}

impl Query {
    fn wants(&self, event: &Event) -> bool {
        let is_above = |subject: &Subject| event.subject.prefixes().any(|prefix| prefix == subject.as_str());
        (self.subjects.is_empty() || self.subjects.iter().any(is_above)) && self.since.is_none_or(|at| event.at >= at)
    }

    /// The cursor after which to read.
    fn start(&self, log: &dyn Log) -> Result<Cursor> {
        let head = log.head()?;
        if self.after > head {
            return Err(Error::at("--after", format_args!("is beyond this log, whose last cursor is {head}")));
        }
        let Some(mut owed) = self.last else { return Ok(self.after) };
        let mut first = head + 1;
        while owed > 0 && first > self.after {
            let page = log.read_back(Filter::All, first, PAGE)?;
            if page.is_empty() {
                break;
            }
            for event in page {
                first = event.seq;
                owed -= usize::from(self.wants(&event));
                if owed == 0 {
                    break;
                }
            }
        }
        Ok(self.after.max(first - 1))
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
            let page = log.read(Filter::All, self.cursor, PAGE)?;
            let wanted = page.iter().filter(|event| self.query.wants(event));
            let shown: Vec<_> = wanted.take(self.query.limit.unwrap_or(PAGE)).map(Into::into).collect();
            self.query.limit = self.query.limit.map(|limit| limit - shown.len());
            if !(shown.is_empty() || (self.deliver)(&shown)) || self.query.limit == Some(0) {
                return Ok(false);
            }
            let Some(last) = page.last() else { return Ok(true) };
            (self.cursor, self.stamp) = (last.seq, Some(last.at));
        }
    }

    /// A store that was deleted and made again counts from 1.
    fn follow(&mut self, log: &dyn Log) -> Result<bool> {
        let is_another = |event: &Event| event.seq == self.cursor && self.stamp.is_some_and(|at| at != event.at);
        if log.head()? < self.cursor || log.read(Filter::All, self.cursor.saturating_sub(1), 1)?.iter().any(is_another)
        {
            (self.cursor, self.stamp) = (0, None);
        }
        self.catch_up(log)
    }
}

impl<F: FnMut(&[Shown]) -> bool + Send> Guard for Reader<F> {
    fn look(&mut self, look: &mut Look<'_>, _: &Wait) -> Result<Option<Verdict>> {
        Ok(match look.log(&Subject::root()).and_then(|log| self.follow(log)) {
            Ok(wants_more) => (!wants_more).then(|| Verdict::new(Status::Matched, "no more is wanted")),
            Err(error) if error.is_passing => {
                look.again_at(RETRY.after(look.now));
                None
            }
            Err(error) => Some(Verdict::new(Status::Error, error)),
        })
    }
}

/// Gives the events to `deliver`, oldest first and a few at a time, for as long as it says `true`.
pub fn read(engine: &Arc<Engine>, query: Query, deliver: impl FnMut(&[Shown]) -> bool + Send + 'static) -> Result<()> {
    let log = engine.store.log()?;
    let mut reader = Reader { cursor: query.start(log)?, stamp: None, query, deliver };
    if !reader.catch_up(log)? || !reader.query.follows {
        return Ok(());
    }
    match Waiter::guard(engine, reader, Arc::default())? {
        Verdict { status: Status::Error, reason } => Err(Error::new(reason)),
        _ => Ok(()),
    }
}
