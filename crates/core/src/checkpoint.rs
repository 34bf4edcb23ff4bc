//! How far a condition has been observed, so that a later call of the same wait can go on from there.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Context;
use crate::{ErrorKind, Result};

/// Opaque here. Each kind of condition has its own checkpoint type, which only its source reads and writes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint(Value);

impl Checkpoint {
    pub fn of(state: &impl Serialize) -> Result<Self> {
        serde_json::to_value(state).map(Self).context(|| "cannot save how far the wait has come")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_null()
    }

    /// `None` in a wait's first call.
    pub fn read<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let state = Option::<T>::deserialize(&self.0).context(|| "cannot read how far the wait had come");
        state.map_err(|error| error.of_kind(ErrorKind::Damaged))
    }
}
