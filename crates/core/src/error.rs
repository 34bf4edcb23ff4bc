//! The one error type: a kind for programs, a message for a person or a model, and the field that it is about.

use std::fmt::{self, Display};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ErrorKind {
    /// Trying again later may succeed, so a wait stays pending.
    Transient,
    /// The gate refused it, and the user can allow it.
    Permission,
    /// A field that does not exist here, with those that do.
    UnknownField(&'static [&'static str]),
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
    /// What `message` was made from, if it names other fields. See [`Error::naming`].
    pub template: Option<Box<str>>,
}

/// A field that a message names, and perhaps one value of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mention<'a> {
    pub field: &'a str,
    pub value: Option<&'a str>,
}

impl Display for Mention<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.field)?;
        self.value.map_or(Ok(()), |value| write!(f, " {value}"))
    }
}

fn fill(template: &str, name: impl Fn(Mention<'_>) -> String) -> String {
    let mut filled = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('{')
        && let Some((inside, after)) = after.split_once('}')
    {
        let (field, value) = inside.split_once('=').map_or((inside, None), |(field, value)| (field, Some(value)));
        filled += before;
        filled += &name(Mention { field, value });
        rest = after;
    }
    filled + rest
}

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self { kind: ErrorKind::Other, field: String::new(), message: message.to_string(), template: None }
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

    /// An error whose message names other fields, as `{after}` or `{event=changed}`, so that the command line can put
    /// its flags in their place. The template must hold no text of the user's.
    pub fn naming(field: &str, template: &str) -> Self {
        Self { template: Some(template.into()), ..Self::at(field, fill(template, |mention| mention.to_string())) }
    }

    /// The message, with each field that it mentions called what `name` calls it.
    pub fn message_with(&self, name: impl Fn(Mention<'_>) -> String) -> String {
        self.template.as_ref().map_or_else(|| self.message.clone(), |template| fill(template, name))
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

/// As [`ensure`], with a template for [`Error::naming`].
pub fn ensure_naming(holds: bool, field: &str, template: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::naming(field, template)) }
}
