//! The rules of waitfold. Nothing here reads a clock, a file, a socket or a process: time and observations are
//! passed in.

pub mod decode;
pub mod error;
pub mod limits;
pub mod span;
pub mod text;

pub use error::{Error, Result};
pub use span::Span;
