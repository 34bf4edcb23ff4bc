//! Reading a room's events. That consumes nothing.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use waitfold_core::rooms::{Event, compact};
use waitfold_core::{Cursor, Record, Result};
use waitfold_store::log::Filter;

use super::Ledger;

const PAGE: usize = 128;
pub const EVENTS_AT_ONCE: usize = 100;
/// Hosts cut longer results, which would lose messages.
pub const RESULT_BYTES: usize = 24 * 1024;

/// An entry without its room, which is most of it.
#[derive(Serialize, Deserialize)]
struct Told {
    event: Option<Event>,
}

impl Record for Told {}

pub(super) fn event_id(key: &str, cursor: Cursor) -> String {
    format!("{key}-{cursor}")
}

/// Events in order, and how far the history has been searched for them.
#[derive(Default)]
pub(crate) struct Batch {
    pub events: Vec<Value>,
    pub searched: Cursor,
    /// The entries that have been passed over.
    pub skipped: usize,
    pub has_more: bool,
    bytes: usize,
}

impl Batch {
    pub fn after(cursor: Cursor) -> Self {
        Self { searched: cursor, ..Self::default() }
    }

    /// Says whether there was room for it. There is always room for one.
    pub fn add(&mut self, shown: Value, (most, most_bytes): (usize, usize)) -> bool {
        self.bytes += shown.to_string().len();
        self.has_more = self.events.len() >= most || (self.bytes > most_bytes && !self.events.is_empty());
        self.events.extend((!self.has_more).then_some(shown));
        !self.has_more
    }

    /// The items as the field `name`, and `has_more` if that is so.
    pub fn into_result(self, name: &str) -> Value {
        compact(json!({name: self.events, "has_more": self.has_more.then_some(true)}))
    }

    /// Adds the new events that are wanted, while there is room for so many events and bytes.
    pub fn fill(
        &mut self,
        ledger: Ledger<'_>,
        room_for: (usize, usize),
        mut is_wanted: impl FnMut(Cursor, &Event) -> bool,
    ) -> Result<()> {
        while !self.has_more {
            let page = ledger.store.log()?.read(Filter::Under(&ledger.history()), self.searched, PAGE)?;
            for entry in &page {
                match entry.decode::<Told>()?.event.filter(|event| is_wanted(entry.seq, event)) {
                    Some(event) => {
                        let mut shown = json!({"event_seq": entry.seq, "event_id": event_id(ledger.key, entry.seq)});
                        super::verbs::extend(&mut shown, json!(event));
                        shown["created_at"] = json!(entry.at);
                        if !self.add(shown, room_for) {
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

    pub fn last(&self) -> Option<Cursor> {
        self.events.last()?["event_seq"].as_u64()
    }
}
