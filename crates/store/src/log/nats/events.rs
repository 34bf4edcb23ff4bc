//! Events as messages: `waitfold.NAMESPACE.log.SUBJECT`. A body that is too long for one message goes first, in pieces,
//! to `waitfold.NAMESPACE.part.SUBJECT`, so the event itself still appears in one step.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::time::Instant;
use waitfold_core::{Cursor, Result};
use waitfold_sys::trace::Trace;

use super::link::Link;
use super::scan::{self, MAX_IN_FLIGHT};
use super::stream::{MARKS_SHARE, Outgoing, READ_PATIENCE, Stream, UNLIMITED};
use super::subject_lists::SubjectLists;
use super::wire::{self, Stored};
use crate::log::{Draft, END, Event, Filter, Subject};

/// Small enough to cross a slow line within one attempt.
const LONGEST_PART: usize = 256 * 1024;

#[derive(Clone)]
pub struct Events {
    pub stream: Arc<Stream>,
    prefix: String,
    parts: String,
    lists: Arc<SubjectLists>,
}

/// `work` for each item, several at once, with the results in order.
async fn each<T, R, F: Future<Output = Result<R>>>(items: Vec<T>, work: impl FnMut(T) -> F) -> Result<Vec<R>> {
    stream::iter(items).map(work).buffered(MAX_IN_FLIGHT).try_collect().await
}

impl Events {
    pub fn new(link: &Arc<Link>) -> Self {
        let namespace = &link.address.namespace;
        let (prefix, parts) = (format!("waitfold.{namespace}.log."), format!("waitfold.{namespace}.part."));
        let config = json!({
            "subjects": [format!("{prefix}>"), format!("{parts}>")],
            "storage": "file",
            "discard": "new",
            "max_bytes": link.address.max_bytes.map_or(UNLIMITED, |all| all - all / MARKS_SHARE),
            "republish": {"src": format!("{prefix}>"), "dest": link.announcements.subjects(), "headers_only": true},
        });
        Self {
            stream: Stream::new(link, format!("waitfold-log-{namespace}"), config),
            prefix,
            parts,
            lists: Arc::default(),
        }
    }

    pub fn subjects(&self, filter: Filter<'_>) -> String {
        match filter {
            Filter::All => format!("{}>", self.prefix),
            Filter::Only(subject) => format!("{}{}", self.prefix, wire::short_subject(subject)),
            Filter::Under(prefix) => format!("{}{}.>", self.prefix, wire::short_subject(prefix)),
        }
    }

    fn parts_of(&self, subject: &Subject) -> String {
        format!("{}{}", self.parts, wire::short_subject(subject))
    }

    pub fn subject_of(&self, message: &Stored) -> Subject {
        let short = message.subject.strip_prefix(&self.prefix).unwrap_or_default();
        Subject::from_stored(message.header(wire::SUBJECT).unwrap_or(short).into())
    }

    async fn open(&self, mut message: Stored) -> Result<Event> {
        for seq in message.parts() {
            let part = self.stream.get(seq).await?.filter(|part| part.subject.starts_with(&self.parts));
            message.data.extend(part.into_iter().flat_map(|part| part.data));
        }
        let body = String::from_utf8_lossy(&message.data).into();
        Ok(Event { seq: message.seq, subject: self.subject_of(&message), at: message.time, body })
    }

    pub async fn open_all(&self, messages: Vec<Stored>) -> Result<Vec<Event>> {
        each(messages, |message| self.open(message)).await
    }

    pub async fn last_each(&self, subjects: &str) -> Result<Vec<Event>> {
        self.last_of(self.lists.matching(&self.stream, subjects).await?).await
    }

    pub async fn last_of(&self, subjects: Vec<String>) -> Result<Vec<Event>> {
        let last = each(subjects, |subject| async move { self.stream.last(&subject).await }).await?;
        self.open_all(last.into_iter().flatten().collect()).await
    }

    pub async fn append(&self, draft: &Draft, until: Instant) -> Result<Option<Cursor>> {
        let subject = self.subjects(Filter::Only(&draft.subject));
        let mut message = Outgoing { expected: draft.expected, ..Outgoing::new(&subject, draft.body.as_bytes()) };
        if wire::whole_subject(&subject).is_none() {
            message.headers.insert(wire::SUBJECT, draft.subject.as_str());
        }
        // Reads return a part in base64, and that must fit the server's payload limit too.
        let part_size = LONGEST_PART.min(self.stream.connection(until).await?.client.max_payload() / 2);
        let mut parts = Vec::new();
        if message.body.len() > part_size {
            for part in std::mem::take(&mut message.body).chunks(part_size) {
                parts.extend(self.stream.publish(Outgoing::new(&self.parts_of(&draft.subject), part), until).await?);
            }
            message.headers.insert(wire::PARTS, parts.iter().map(Cursor::to_string).collect::<Vec<_>>().join(","));
        }
        let appended = self.stream.publish(message, until).await?;
        if appended.is_none() {
            each(parts, |seq| self.stream.delete(seq, until)).await.or_trace("delete the parts of an unstored event");
        }
        Ok(appended)
    }

    /// Deletes messages one by one. A server replays a purge when it restarts, and some versions then purge later
    /// messages too.
    async fn delete_before(&self, subject: &str, before: Cursor) -> Result<usize> {
        let (mut after, mut deleted) = (0, 0);
        loop {
            let page = scan::forward(&self.stream, subject, (after, before), MAX_IN_FLIGHT).await?;
            let is_last = page.len() < MAX_IN_FLIGHT;
            for message in page {
                after = message.seq;
                deleted += usize::from(self.stream.delete(after, self.stream.deadline(READ_PATIENCE)).await?);
            }
            if is_last {
                return Ok(deleted);
            }
        }
    }

    /// Parts are deleted by subject, since no event lists the parts of an interrupted write.
    async fn delete_through(&self, subject: Subject, through: Cursor) -> Result<usize> {
        let (events, before) = (self.subjects(Filter::Only(&subject)), through.min(END - 1) + 1);
        let deleted = self.delete_before(&events, before).await?;
        let next = self.stream.next(&events, before - 1).await?;
        let first_needed = next.and_then(|next| next.parts().first().copied()).unwrap_or(END);
        self.delete_before(&self.parts_of(&subject), before.min(first_needed)).await?;
        Ok(deleted)
    }

    pub async fn delete(&self, through: Vec<(Subject, Cursor)>) -> Result<usize> {
        Ok(each(through, |(subject, cursor)| self.delete_through(subject, cursor)).await?.into_iter().sum())
    }
}
