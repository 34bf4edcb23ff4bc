//! What a record in a shared store says of its own writing, in a field beside its others.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use waitfold_core::agents::Dispatch;
use waitfold_core::text;

use crate::log::{Draft, Event};
use crate::store::Store;

#[derive(Serialize, Deserialize)]
pub(super) struct Postmark {
    machine: String,
    /// The hook that caused it.
    dispatch: String,
    /// By that machine's clock.
    at: Timestamp,
}

#[derive(Deserialize)]
struct Marked {
    postmark: Postmark,
}

impl Postmark {
    /// Nothing where the store is not shared.
    pub fn new(store: &Store, dispatch: &Dispatch) -> Option<Self> {
        let machine = store.machine()?.into();
        let dispatch = format!("{:x}", text::fingerprint(&serde_json::to_vec(dispatch).ok()?));
        Some(Self { machine, dispatch, at: Timestamp::now() })
    }

    fn of(event: &Event) -> Option<Self> {
        event.decode().map(|Marked { postmark }| postmark)
    }

    pub fn put_on(&self, draft: Draft) -> Draft {
        let Ok(Value::Object(mut record)) = serde_json::from_str(&draft.body) else { return draft };
        record.insert("postmark".into(), json!(self));
        Draft { body: Value::Object(record).to_string(), ..draft }
    }

    /// Whether an earlier delivery of the same hook wrote `event`.
    pub fn is_on(&self, event: &Event) -> bool {
        Self::of(event).is_some_and(|theirs| theirs.dispatch == self.dispatch)
    }
}

/// If another machine wrote `event`: how far its clock is ahead of the server's.
pub(super) fn foreign_clock(store: &Store, event: &Event) -> Option<SignedDuration> {
    let ours = store.machine()?;
    match Postmark::of(event) {
        Some(postmark) => (postmark.machine != ours).then(|| postmark.at.duration_since(event.at)),
        None => Some(SignedDuration::ZERO),
    }
}
