//! Reading a room's events. That consumes nothing.

use serde::Deserialize;
use serde_json::{Value, json};
use waitfold_core::rooms::Event;
use waitfold_core::{Cursor, Result};

use super::Ledger;
use crate::log::Filter;

const PAGE: usize = 128;

/// An entry without its room, which is most of it.
#[derive(Deserialize)]
struct Told {
    event: Option<Event>,
}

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

    /// Adds the new events that are wanted, until there are `most` of them or they fill `most_bytes`.
    pub fn fill(
        &mut self,
        ledger: Ledger<'_>,
        (most, most_bytes): (usize, usize),
        mut is_wanted: impl FnMut(Cursor, &Event) -> bool,
    ) -> Result<()> {
        while !self.has_more {
            let page = ledger.store.log()?.read(Filter::Under(&ledger.history()), self.searched, PAGE)?;
            for entry in &page {
                match entry.decode::<Told>().and_then(|told| told.event).filter(|event| is_wanted(entry.seq, event)) {
                    Some(event) => {
                        let mut shown = json!({"event_seq": entry.seq, "event_id": event_id(ledger.key, entry.seq)});
                        super::verbs::extend(&mut shown, json!(event));
                        shown["created_at"] = json!(entry.at);
                        self.bytes += shown.to_string().len();
                        self.has_more =
                            self.events.len() >= most || (self.bytes > most_bytes && !self.events.is_empty());
                        if self.has_more {
                            break;
                        }
                        self.events.push(shown);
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
