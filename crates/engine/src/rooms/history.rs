//! Reads a room's events, without marking them as read.

use serde::{Deserialize, Serialize};
use serde_json::json;
use waitfold_core::rooms::{Event, LoggedEvent};
use waitfold_core::{Cursor, Record, Result};
use waitfold_store::log::{self, END, Filter};
use waitfold_store::store::Store;

use super::RoomLog;

const PAGE: usize = 128;
pub const EVENTS_AT_ONCE: usize = 100;
/// Hosts cut longer results, which would lose messages.
pub const RESULT_BYTES: usize = 24 * 1024;

/// An `Entry` without its room, which is large and not needed here.
#[derive(Serialize, Deserialize)]
struct EventOnly {
    event: Option<Event>,
}

impl Record for EventOnly {}

pub(super) fn event_id(key: &str, cursor: Cursor) -> String {
    format!("{key}-{cursor}")
}

/// The events among the room's last `count` log entries, newest first, each with its entry.
pub fn recent_events(store: &Store, key: &str, count: usize) -> Result<Vec<(log::Event, Event)>> {
    let history = RoomLog::new(store, key).history();
    let mut events = Vec::new();
    for entry in store.log()?.read_back(Filter::Under(&history), END, count)? {
        if let Some(EventOnly { event: Some(event) }) = store.skip_unreadable(entry.decode())? {
            events.push((entry, event));
        }
    }
    Ok(events)
}

/// The items of one reply, limited in number and in size.
pub(crate) struct Batch<T> {
    pub items: Vec<T>,
    pub has_more: bool,
    max_items: usize,
    max_bytes: usize,
    bytes: usize,
}

impl<T: Serialize> Batch<T> {
    pub fn new(max_items: usize, max_bytes: usize) -> Self {
        Self { items: Vec::new(), has_more: false, max_items, max_bytes, bytes: 0 }
    }

    /// Returns whether `item` fitted. The first item always does.
    pub fn add(&mut self, item: T) -> bool {
        self.bytes += json!(item).to_string().len();
        let is_too_large = self.bytes > self.max_bytes && !self.items.is_empty();
        if self.items.len() >= self.max_items || is_too_large {
            self.has_more = true;
            return false;
        }
        self.items.push(item);
        true
    }
}

/// A search through a room's history, which can go on when the history has grown.
pub(crate) struct Scan {
    pub batch: Batch<LoggedEvent>,
    /// How far the history has been searched.
    pub searched: Cursor,
    /// How many entries were not wanted.
    pub skipped: usize,
}

impl Scan {
    pub fn new(after: Cursor, batch: Batch<LoggedEvent>) -> Self {
        Self { batch, searched: after, skipped: 0 }
    }

    /// Adds the wanted events to the batch, until it is full or the history ends.
    pub fn advance(&mut self, room_log: RoomLog<'_>, mut is_wanted: impl FnMut(Cursor, &Event) -> bool) -> Result<()> {
        while !self.batch.has_more {
            let page = room_log.store.log()?.read(Filter::Under(&room_log.history()), self.searched, PAGE)?;
            for entry in &page {
                match entry.decode::<EventOnly>()?.event.filter(|event| is_wanted(entry.seq, event)) {
                    Some(event) => {
                        let event_id = event_id(room_log.key, entry.seq);
                        let logged = LoggedEvent { event_seq: entry.seq, event_id, event, created_at: entry.at };
                        if !self.batch.add(logged) {
                            break;
                        }
                    }
                    None => self.skipped += 1,
                }
                self.searched = entry.seq;
            }
            if page.len() < PAGE {
                break;
            }
        }
        Ok(())
    }

    /// The cursor of the last event found.
    pub fn last(&self) -> Option<Cursor> {
        self.batch.items.last().map(|event| event.event_seq)
    }
}
