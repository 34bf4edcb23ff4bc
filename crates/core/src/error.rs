//! The one error type: a kind for programs, a message for a person or a model, and the field that it is about.

use std::fmt::{self, Display};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ErrorKind {
    /// Trying again later may succeed, so a wait stays pending.
    Transient,
    /// The gate refused it, and the user can allow it.
    Permission,
    /// A field that no condition of this kind has.
    UnknownField,
    /// Waits that can only be ended by each other.
    Deadlock,
    /// A stored record that no release can read.
    Damaged,
    /// A stored record that a newer release wrote.
    NewerFormat,
    #[default]
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    /// Such as `targets[0].path`. Empty when no field is at fault.
    pub field: String,
    /// The cause and, where there is one, the fix.
    pub message: String,
}

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self { kind: ErrorKind::Other, field: String::new(), message: message.to_string() }
    }

    pub fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub fn transient(self) -> Self {
        self.of_kind(ErrorKind::Transient)
    }

    pub fn transient_if(self, is_transient: bool) -> Self {
        self.of_kind(if is_transient { ErrorKind::Transient } else { ErrorKind::Other })
    }

    pub fn is_transient(&self) -> bool {
        self.kind == ErrorKind::Transient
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
