//! Which machine wrote a record in a shared store, and for which write. It is kept in a field beside the record's own.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use waitfold_core::{Record, Result, record, text};

use crate::log::{Draft, Event};
use crate::store::Store;

const FIELD: &str = "postmark";

#[derive(Serialize, Deserialize)]
pub struct Origin {
    machine: String,
    /// An idempotency key: the same for every try of one write.
    #[serde(rename = "dispatch")]
    idempotency_key: String,
    /// The time of the write, by the writer's clock.
    at: Timestamp,
}

#[derive(Deserialize)]
struct WithOrigin {
    #[serde(rename = "postmark")]
    origin: Origin,
}

impl Origin {
    /// For the events that `cause` leads to. Nothing where only this machine uses the store.
    pub fn new(store: &Store, cause: &impl Record) -> Result<Option<Self>> {
        let Some(machine) = store.machine() else { return Ok(None) };
        let idempotency_key = format!("{:x}", text::fingerprint(record::encode(cause)?.as_bytes()));
        Ok(Some(Self { machine: machine.into(), idempotency_key, at: Timestamp::now() }))
    }

    /// Nothing for an event that has none.
    fn of(event: &Event) -> Option<Self> {
        serde_json::from_str(&event.body).ok().map(|WithOrigin { origin }| origin)
    }

    /// Adds this origin to the draft's body, if that is a JSON object.
    pub fn put_on(&self, draft: Draft) -> Draft {
        let Ok(Value::Object(mut fields)) = serde_json::from_str(&draft.body) else { return draft };
        fields.insert(FIELD.into(), json!(self));
        Draft { body: Value::Object(fields).to_string(), ..draft }
    }

    /// Whether an earlier try of the same write stored `event`.
    pub fn is_on(&self, event: &Event) -> bool {
        Self::of(event).is_some_and(|theirs| theirs.idempotency_key == self.idempotency_key)
    }
}

/// The clock of another machine, by how far it is ahead of the one that stamps the events.
#[derive(Clone, Copy, Debug)]
pub struct ForeignClock(SignedDuration);

impl ForeignClock {
    /// The clock of the machine that wrote `event`. `None` if that is this machine.
    pub fn of(store: &Store, event: &Event) -> Option<Self> {
        let ours = store.machine()?;
        match Origin::of(event) {
            Some(origin) => (origin.machine != ours).then(|| Self(origin.at.duration_since(event.at))),
            None => Some(Self(SignedDuration::ZERO)),
        }
    }

    /// How far it is ahead of our own clock.
    pub fn lead(self, store: &Store) -> SignedDuration {
        self.0.saturating_add(store.clock_lead())
    }
}
