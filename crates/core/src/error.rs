//! The one error type: a message for a person or a model, and the field that it is about.

use std::fmt::{self, Display};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// Such as `targets[0].path`. Empty when no field is at fault.
    pub field: String,
    /// The cause and, where there is one, the fix.
    pub message: String,
    /// Trying again later may succeed, so a wait stays pending.
    pub is_passing: bool,
}

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self { field: String::new(), message: message.to_string(), is_passing: false }
    }

    pub fn passing(self) -> Self {
        Self { is_passing: true, ..self }
    }

    pub fn at(field: &str, message: impl Display) -> Self {
        Self::new(message).within(field)
    }

    /// Puts the error inside `outer`, which is a field's name or an `[index]`.
    pub fn within(mut self, outer: &str) -> Self {
        let dot = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        self.field = format!("{outer}{dot}{}", self.field);
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.field.is_empty() { f.write_str(&self.message) } else { write!(f, "{}: {}", self.field, self.message) }
    }
}

impl std::error::Error for Error {}

/// Says what was being done when a library's error occurred.
pub trait Context<T> {
    fn context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|cause| Error::new(format_args!("{}: {cause}", doing())))
    }
}

/// Refuses with `message` about `field` unless `holds`.
pub fn ensure(holds: bool, field: &str, message: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::at(field, message)) }
}
