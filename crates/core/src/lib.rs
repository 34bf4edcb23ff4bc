//! The rules of waitfold. Nothing here reads a clock, a file, a socket or a process: time and observations are
//! passed in.

#![forbid(unsafe_code)]

pub mod agents;
pub mod argv;
pub mod audit;
pub mod awaiting;
pub mod checkpoint;
pub mod condition;
pub mod decode;
pub mod digest;
pub mod error;
pub mod hold;
pub mod jobs;
pub mod limits;
pub mod listeners;
pub mod liveness;
pub mod matcher;
pub mod observation;
pub mod outcome;
pub mod pacing;
pub mod partial_json;
pub mod plan;
pub mod policy;
pub mod record;
pub mod redact;
pub mod repo;
pub mod request;
pub mod rooms;
pub mod schema;
pub mod scope;
pub mod sentence;
pub mod shell_syntax;
pub mod signals;
pub mod span;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;
pub mod unique_keys;
pub mod wait;
pub mod wait_for_agent;

pub use error::{Error, ErrorKind, Result};
pub use record::Record;
pub use span::Span;

/// A position in the log. Positions only grow, and the first is 1.
pub type Cursor = u64;

/// For `skip_serializing_if`. Results omit defaults to save a model's tokens.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
