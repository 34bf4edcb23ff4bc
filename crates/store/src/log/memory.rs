//! The log in memory, for tests that simulate time.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use waitfold_core::{Cursor, Error, Result};
use waitfold_sys::clock::Clock;
use waitfold_sys::lock;

use super::{Change, Draft, END, Event, Filter, Listener, Log, Notice, Subject};

/// A clone is another handle on the same log.
#[derive(Clone)]
pub struct MemoryLog {
    clock: Arc<dyn Clock>,
    contents: Arc<Mutex<Contents>>,
    listeners: Arc<Mutex<Vec<Weak<Listener>>>>,
}

#[derive(Default)]
struct Contents {
    events: Vec<Event>,
    head: Cursor,
    refused: Option<Subject>,
}

struct Subscription {
    _listener: Arc<Listener>,
}

impl Notice for Subscription {
    fn arm(&mut self, _: &mut dyn Iterator<Item = &Subject>) -> bool {
        true
    }
}

impl MemoryLog {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, contents: Arc::default(), listeners: Arc::default() }
    }

    /// Makes every append under `prefix` fail, as on a full disk. `None` allows them again.
    pub fn refuse_appends(&self, prefix: Option<Subject>) {
        lock(&self.contents).refused = prefix;
    }
}

impl Log for MemoryLog {
    fn append(&self, drafts: &[Draft], _: Duration) -> Result<Option<Cursor>> {
        let mut contents = lock(&self.contents);
        if let Some(prefix) = &contents.refused
            && drafts.iter().any(|draft| Filter::Under(prefix).accepts(&draft.subject))
        {
            return Err(Error::new("the log cannot be written"));
        }
        let mut is_whole = true;
        for Draft { subject, body, expected } in drafts {
            let last = contents.events.iter().rfind(|event| event.subject == *subject).map_or(0, |event| event.seq);
            if expected.is_some_and(|expected| expected != last) {
                is_whole = false;
                break;
            }
            contents.head += 1;
            let event =
                Event { seq: contents.head, subject: subject.clone(), at: self.clock.now(), body: body.clone() };
            contents.events.push(event);
        }
        let head = contents.head;
        drop(contents);
        for listener in lock(&self.listeners).iter().filter_map(Weak::upgrade) {
            listener(Change::Content);
        }
        Ok(is_whole.then_some(head))
    }

    fn last(&self, subject: &Subject) -> Result<Option<Event>> {
        Ok(self.read_back(Filter::Only(subject), END, 1)?.pop())
    }

    fn last_each(&self, prefix: &Subject) -> Result<Vec<Event>> {
        let events = self.read(Filter::Under(prefix), 0, usize::MAX)?;
        let by_subject: BTreeMap<_, _> = events.into_iter().map(|event| (event.subject.clone(), event)).collect();
        Ok(by_subject.into_values().collect())
    }

    fn read(&self, filter: Filter<'_>, after: Cursor, limit: usize) -> Result<Vec<Event>> {
        let is_wanted = |event: &&Event| event.seq > after && filter.accepts(&event.subject);
        Ok(lock(&self.contents).events.iter().filter(is_wanted).take(limit).cloned().collect())
    }

    fn read_back(&self, filter: Filter<'_>, before: Cursor, limit: usize) -> Result<Vec<Event>> {
        let is_wanted = |event: &&Event| event.seq < before && filter.accepts(&event.subject);
        Ok(lock(&self.contents).events.iter().rev().filter(is_wanted).take(limit).cloned().collect())
    }

    fn changes(&self, after: Cursor, limit: usize) -> Result<Vec<(Cursor, Subject)>> {
        Ok(self.read(Filter::All, after, limit)?.into_iter().map(|event| (event.seq, event.subject)).collect())
    }

    fn head(&self) -> Result<Cursor> {
        Ok(lock(&self.contents).head)
    }

    fn delete(&self, through: &[(Subject, Cursor)], _: Duration) -> Result<usize> {
        let events = &mut lock(&self.contents).events;
        let before = events.len();
        events.retain(|event| !through.iter().any(|(subject, last)| event.subject == *subject && event.seq <= *last));
        Ok(before - events.len())
    }

    fn notice(&self, listener: Listener) -> Box<dyn Notice> {
        let listener = Arc::new(listener);
        let mut listeners = lock(&self.listeners);
        listeners.retain(|known| known.strong_count() > 0);
        listeners.push(Arc::downgrade(&listener));
        Box::new(Subscription { _listener: listener })
    }

    fn location(&self) -> String {
        "memory".into()
    }
}
