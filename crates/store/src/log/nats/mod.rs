//! The log on NATS JetStream, which several machines can share.

mod address;
mod announcements;
mod connect;
mod events;
mod link;
mod scan;
mod stream;
mod subject_lists;
mod wire;

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;
use waitfold_core::{Cursor, Error, Result};

pub use self::address::{Address, LOGIN_VARIABLE};
use self::events::Events;
use self::link::{Driver, Link};
use self::stream::{MARKS_SHARE, Outgoing, READ_PATIENCE, Stream, UNLIMITED};
use super::{Draft, END, Event, Filter, Listener, Log, Mark, Notice, Shared, Subject};

/// How long the server keeps marks. Only a killed process leaves one behind.
const MARKS_KEPT: Duration = Duration::from_secs(90 * 86_400);
const JOURNEY: Duration = Duration::from_secs(2);

pub struct Nats {
    driver: Arc<Driver>,
    link: Arc<Link>,
    events: Events,
    /// Marks have their own stream, so that heartbeats wake no waiter and leave no history.
    marks: Arc<Stream>,
}

impl Nats {
    /// Nothing is started until it is needed, and nothing is created until something is appended.
    pub fn new(address: Address) -> Self {
        let link = Arc::new(Link::new(address));
        let namespace = &link.address.namespace;
        let config = json!({
            "subjects": [format!("waitfold.{namespace}.mark.>")],
            "storage": "file",
            "max_msgs_per_subject": 1,
            "max_bytes": link.address.max_bytes.map_or(UNLIMITED, |all| all / MARKS_SHARE),
            "max_age": MARKS_KEPT.as_nanos() as u64,
        });
        let marks = Stream::new(&link, format!("waitfold-marks-{namespace}"), config);
        Self { driver: Arc::default(), events: Events::new(&link), marks, link }
    }

    fn mark_subject(&self, name: &Subject) -> String {
        format!("waitfold.{}.mark.{}", self.link.address.namespace, wire::short_subject(name))
    }
}

impl Log for Nats {
    fn append(&self, drafts: &[Draft], patience: Duration) -> Result<Option<Cursor>> {
        let (events, drafts, until) = (self.events.clone(), drafts.to_vec(), self.events.stream.deadline(patience));
        self.driver.run(async move {
            let mut last = 0;
            for draft in &drafts {
                let Some(cursor) = events.append(draft, until).await? else { return Ok(None) };
                last = cursor;
            }
            Ok(Some(last))
        })
    }

    fn last(&self, subject: &Subject) -> Result<Option<Event>> {
        Ok(self.read_back(Filter::Only(subject), END, 1)?.pop())
    }

    fn last_of(&self, subjects: &[Subject]) -> Result<Vec<Event>> {
        let events = self.events.clone();
        let subjects = subjects.iter().map(|subject| events.subjects(Filter::Only(subject))).collect();
        self.driver.run(async move { events.last_of(subjects).await })
    }

    fn last_each(&self, prefix: &Subject) -> Result<Vec<Event>> {
        let (events, subjects) = (self.events.clone(), self.events.subjects(Filter::Under(prefix)));
        self.driver.run(async move { events.last_each(&subjects).await })
    }

    fn read(&self, filter: Filter<'_>, after: Cursor, limit: usize) -> Result<Vec<Event>> {
        let (events, subjects) = (self.events.clone(), self.events.subjects(filter));
        self.driver.run(async move {
            events.open_all(scan::forward(&events.stream, &subjects, (after, END), limit).await?).await
        })
    }

    fn read_back(&self, filter: Filter<'_>, before: Cursor, limit: usize) -> Result<Vec<Event>> {
        let (events, subjects) = (self.events.clone(), self.events.subjects(filter));
        self.driver
            .run(async move { events.open_all(scan::backward(&events.stream, &subjects, before, limit).await?).await })
    }

    fn changes(&self, after: Cursor, limit: usize) -> Result<Vec<(Cursor, Subject)>> {
        let announced = self.link.announcements.after(after, limit);
        if !announced.is_empty() {
            return Ok(announced);
        }
        let events = self.events.clone();
        self.driver.run(async move {
            let messages = scan::forward(&events.stream, &events.subjects(Filter::All), (after, END), limit).await?;
            Ok(messages.iter().map(|message| (message.seq, events.subject_of(message))).collect())
        })
    }

    fn head(&self) -> Result<Cursor> {
        let stream = self.events.stream.clone();
        self.driver.run(async move { stream.head().await })
    }

    fn delete(&self, through: &[(Subject, Cursor)], _: Duration) -> Result<usize> {
        let (events, through) = (self.events.clone(), through.to_vec());
        self.driver.run(async move { events.delete(through).await })
    }

    fn notice(&self, listener: Listener) -> Box<dyn Notice> {
        let listener = Arc::new(listener);
        self.link.announcements.add(&listener);
        Box::new(Subscription { driver: self.driver.clone(), link: self.link.clone(), _listener: listener })
    }

    fn location(&self) -> String {
        self.link.address.to_string()
    }

    fn shared(&self) -> Option<&dyn Shared> {
        Some(self)
    }
}

struct Subscription {
    driver: Arc<Driver>,
    link: Arc<Link>,
    _listener: Arc<Listener>,
}

impl Notice for Subscription {
    /// Every connection subscribes from now on, and gives notice once it has.
    fn arm(&mut self, _: &mut dyn Iterator<Item = &Subject>) -> bool {
        let link = self.link.clone();
        let connect = async move { link.connection((Instant::now() + READ_PATIENCE).into()).await.is_ok() };
        self.driver.handle().map(|runtime| runtime.spawn(connect)).is_ok()
    }
}

impl Shared for Nats {
    fn set_mark(&self, name: &Subject, value: u64, patience: Duration) -> Result<Cursor> {
        let (marks, subject) = (self.marks.clone(), self.mark_subject(name));
        self.driver.run(async move {
            let body = value.to_string();
            let stored = marks.publish(Outgoing::new(&subject, body.as_bytes()), marks.deadline(patience)).await?;
            Ok(stored.unwrap_or_default())
        })
    }

    fn mark(&self, name: &Subject) -> Result<Option<Mark>> {
        let (marks, subject) = (self.marks.clone(), self.mark_subject(name));
        let last = self.driver.run(async move { marks.last(&subject).await })?;
        Ok(last.and_then(|it| Some(Mark { seq: it.seq, at: it.time, value: serde_json::from_slice(&it.data).ok()? })))
    }

    fn remove_mark(&self, seq: Cursor) -> Result<()> {
        let marks = self.marks.clone();
        self.driver.run(async move { marks.delete(seq, marks.deadline(JOURNEY)).await.map(drop) })
    }

    /// No API gives the server's time, so this stores a message and reads its timestamp.
    fn time(&self) -> Result<Timestamp> {
        let clock = Subject::new(["clock"]);
        self.marks.outage().map_or(Ok(()), Err)?;
        self.set_mark(&clock, 0, READ_PATIENCE)?;
        Ok(self.mark(&clock)?.ok_or_else(|| Error::new("the server's time is not known").transient())?.at)
    }

    fn heartbeat(&self) -> Duration {
        self.link.address.heartbeat().duration()
    }

    fn network_allowance(&self) -> Duration {
        if self.events.stream.outage().is_some() { Duration::ZERO } else { JOURNEY }
    }

    fn finish_by(&self, deadline: Instant) {
        for stream in [&self.events.stream, &self.marks] {
            // The first deadline stands.
            let _ = stream.finish_by.set(deadline.into());
        }
    }

    fn login(&self) -> Option<&str> {
        self.link.address.login.as_deref()
    }
}
