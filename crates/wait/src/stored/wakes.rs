//! The records of who is to be woken for a wait in the background, and of who has been.

use serde::{Deserialize, Serialize};
use waitfold_core::scope::Caller;
use waitfold_core::{Record, Result};
use waitfold_store::log::{Draft, END, Filter, Subject};
use waitfold_store::store::Store;

use super::Part;

/// The record of [`Part::Delivery`]. Only the process that appends the first may wake the agent.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WakeState {
    Collected,
    Waking,
    Woke,
    CouldNotWake(String),
}

impl Record for WakeState {}

/// Whether the agent has the result of `id`.
pub fn is_collected(store: &Store, id: &str) -> Result<bool> {
    // A quick agent collects the result before its wake-up is on record.
    for event in store.log()?.read_back(Filter::Only(&Part::Delivery.of(id)), END, 2)? {
        if event.decode::<WakeState>()? == WakeState::Collected {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Notes that the agent has the result of `id`, so that it is not woken for it.
pub fn collection(id: &str) -> Result<Draft> {
    Draft::new(Part::Delivery.of(id), &WakeState::Collected)
}

/// The subject of [`Part::Wake`] or [`Part::Hook`] for the session of `caller`, if that is known.
pub fn of_session(part: Part, caller: &Caller) -> Option<Subject> {
    Some(part.of(caller.provider.as_deref()?).and(caller.session.as_deref()?))
}
