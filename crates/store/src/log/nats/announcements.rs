//! The server announces each event once it has stored it. An announcement can be lost, so it only saves time: what
//! counts is the cursor.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use async_nats::Message;
use futures_util::StreamExt;
use waitfold_core::Cursor;
use waitfold_sys::lock;

use super::connect::Connection;
use super::wire;
use crate::log::{Change, Listener, Subject};

const REMEMBERED: usize = 4096;

pub struct Notifications {
    prefix: String,
    listeners: Mutex<Vec<Weak<Listener>>>,
    followed: Mutex<Weak<Connection>>,
    /// The latest announced events, whose cursors are consecutive.
    latest: Mutex<VecDeque<(Cursor, Subject)>>,
}

impl Notifications {
    pub fn new(namespace: &str) -> Self {
        let prefix = format!("waitfold.{namespace}.news.");
        Self { prefix, listeners: Mutex::default(), followed: Mutex::default(), latest: Mutex::default() }
    }

    pub fn subjects(&self) -> String {
        format!("{}>", self.prefix)
    }

    /// `listener` is told for as long as it exists.
    pub fn add(&self, listener: &Arc<Listener>) {
        let mut listeners = lock(&self.listeners);
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Arc::downgrade(listener));
    }

    fn tell(&self, change: Change) {
        let listeners: Vec<_> = lock(&self.listeners).iter().filter_map(Weak::upgrade).collect();
        listeners.iter().for_each(|listener| listener(change));
    }

    /// Subscribes on `connection`, if anyone listens and that has not been done.
    pub async fn follow(self: &Arc<Self>, connection: &Arc<Connection>) {
        if lock(&self.listeners).is_empty() || lock(&self.followed).as_ptr() == Arc::as_ptr(connection) {
            return;
        }
        let Ok(mut messages) = connection.client.subscribe(self.subjects()).await else { return };
        *lock(&self.followed) = Arc::downgrade(connection);
        let (announcements, mut failure) = (self.clone(), connection.has_failed.subscribe());
        tokio::spawn(async move {
            // Events can be missed before a subscription starts and after it ends, so listeners are woken at both
            // times.
            announcements.tell(Change::Content);
            while let Some(message) = tokio::select! {
                message = messages.next() => message,
                _ = failure.wait_for(|has_failed| *has_failed) => None,
            } {
                announcements.tell(announcements.note(&message));
            }
            lock(&announcements.latest).clear();
            announcements.tell(Change::Content);
        });
    }

    fn note(&self, message: &Message) -> Change {
        let seq = message.headers.as_ref().and_then(|headers| headers.get("Nats-Sequence")?.as_str().parse().ok());
        let subject = message.subject.strip_prefix(&self.prefix).and_then(wire::whole_subject);
        let mut latest = lock(&self.latest);
        let (Some(seq), last) = (seq, latest.back().map_or(0, |(last, _)| *last)) else { return Change::Content };
        if seq != last + 1 {
            latest.clear();
        }
        if latest.len() == REMEMBERED {
            latest.pop_front();
        }
        latest.extend(subject.map(|subject| (seq, subject)));
        // A cursor that does not advance means that the stream was recreated.
        if seq <= last { Change::Moved } else { Change::Content }
    }

    /// The announced events that directly follow `after`.
    pub fn after(&self, after: Cursor, limit: usize) -> Vec<(Cursor, Subject)> {
        let latest = lock(&self.latest);
        let known = latest.front().and_then(|(first, _)| after.saturating_add(1).checked_sub(*first));
        known.map_or(Vec::new(), |known| latest.iter().skip(known as usize).take(limit).cloned().collect())
    }
}
