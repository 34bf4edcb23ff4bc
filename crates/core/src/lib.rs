//! The rules of waitfold. Nothing here reads a clock, a file, a socket or a process: time and observations are
//! passed in.

pub mod agents;
pub mod awaiting;
pub mod condition;
pub mod decode;
pub mod error;
pub mod jobs;
pub mod limits;
pub mod liveness;
pub mod matcher;
pub mod observation;
pub mod outcome;
pub mod pacing;
pub mod plan;
pub mod policy;
pub mod redact;
pub mod request;
pub mod rooms;
pub mod salvage;
pub mod schema;
pub mod scope;
pub mod span;
pub mod squad;
#[cfg(test)]
mod testing;
pub mod text;
pub mod wait;

pub use error::{Error, Result};
pub use span::Span;

/// A position in the log. Positions only grow, and the first is 1.
pub type Cursor = u64;

/// For `skip_serializing_if`: every byte of a result is a token that someone pays for.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
