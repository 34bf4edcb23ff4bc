//! The kinds of thing that can be waited for. A new kind is one module and one line in `kinds!`.

pub mod agent;
pub mod ci;
pub mod command;
pub mod file;
pub mod http;
pub mod job;
pub mod message;
pub mod process;
pub mod signal;
pub mod squad;
pub mod tcp;
pub mod turn;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::decode::{self, Object};
use crate::matcher::Patterns;
use crate::observation::Memory;
use crate::policy::Need;
use crate::scope::Scope;
use crate::{Error, ErrorKind, Result, text};

/// A flag of `waitfold wait` that opens a condition, and puts its value in one field.
pub struct Flag {
    pub name: &'static str,
    pub value_name: &'static str,
    pub field: &'static str,
    pub help: &'static str,
}

/// How a kind is offered to people and to models.
pub struct Usage {
    pub flags: &'static [Flag],
    /// The fields that the `wait_for` tool describes. Keep it short: it is sent with every model request.
    pub tool_fields: &'static str,
}

/// What a condition is checked against.
pub struct Setting<'a> {
    pub scope: &'a Scope,
    pub patterns: &'a Patterns,
    /// The request's own `provider` and `session`.
    pub provider: Option<&'a str>,
    pub session: Option<&'a str>,
    pub is_wake: bool,
}

/// The rules of one kind.
pub trait Spec {
    /// Refuses what can never work, and fills in all that depends on the caller, so that the condition means the
    /// same wherever it is resumed.
    fn check(&mut self, setting: &Setting<'_>) -> Result<()>;

    /// The field that identifies the condition on a card, and its value with secrets removed.
    fn name(&self) -> (&'static str, Value);

    fn takes_patterns(&self) -> bool {
        false
    }

    /// What the gate must allow.
    fn needs(&self) -> Vec<Need> {
        Vec::new()
    }

    /// Whether the condition means the same on another machine.
    fn is_portable(&self) -> bool {
        false
    }

    fn holds_secret(&self) -> bool {
        false
    }
}

macro_rules! kinds {
    ($($name:literal => $variant:ident($spec:ty),)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(tag = "kind")]
        pub enum Kind {
            $(#[serde(rename = $name)] $variant($spec),)*
        }

        $(impl From<$spec> for Kind {
            fn from(spec: $spec) -> Self {
                Self::$variant(spec)
            }
        })*

        impl Kind {
            pub const NAMES: &[&str] = &[$($name),*];
            pub const USAGES: &[(&str, Usage)] = &[$(($name, <$spec>::USAGE)),*];

            pub fn name(&self) -> &'static str {
                match self { $(Self::$variant(_) => $name,)* }
            }

            pub fn spec(&self) -> &dyn Spec {
                match self { $(Self::$variant(spec) => spec,)* }
            }

            fn spec_mut(&mut self) -> &mut dyn Spec {
                match self { $(Self::$variant(spec) => spec,)* }
            }

            /// Each kind's name, and the schema of its own fields.
            pub(crate) fn schemas(generator: &mut SchemaGenerator) -> Vec<(&'static str, Schema)> {
                vec![$(($name, <$spec>::json_schema(generator)),)*]
            }

            // Dispatched by hand, because serde's tagged enums lose the path of a bad field.
            fn read(name: &str, fields: Object) -> Result<Self> {
                match name.to_ascii_lowercase().as_str() {
                    $($name => decode::from_value(fields.into()).map(Self::$variant),)*
                    _ => Err(Error::at("kind", format_args!(
                        "{:?} is not known: {}", text::head(name, 40), text::suggest(name, Self::NAMES)
                    ))),
                }
            }
        }
    };
}

kinds! {
    "agent" => Agent(agent::Agent),
    "signal" => Signal(signal::Signal),
    "file" => File(file::File),
    "job" => Job(job::Job),
    "process" => Process(process::Process),
    "tcp" => Tcp(tcp::Tcp),
    "http" => Http(http::Http),
    "command" => Command(command::Command),
    "turn" => Turn(turn::Turn),
    "message" => Message(message::Message),
    "ci" => Ci(ci::Ci),
    "squad" => Squad(squad::Squad),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Condition {
    #[serde(flatten)]
    pub kind: Kind,
    #[serde(flatten)]
    pub patterns: Patterns,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Not part of the request as written: it is stored separately.
    #[serde(skip)]
    pub memory: Memory,
}

impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl Condition {
    pub fn new(kind: impl Into<Kind>) -> Self {
        Self { kind: kind.into(), patterns: Patterns::default(), label: None, memory: Memory::default() }
    }

    pub fn read(value: Value) -> Result<Self> {
        let mut fields = decode::object(value)?;
        let name: String = decode::take(&mut fields, "kind")?
            .ok_or_else(|| Error::at("kind", format_args!("is required: use one of {}", Kind::NAMES.join(", "))))?;
        let label = decode::take(&mut fields, "label")?;
        let patterns = Patterns::take(&mut fields)?;
        let kind = Kind::read(&name, fields).map_err(|error| with_shared_fields(error, &name))?;
        Ok(Self { kind, patterns, label, memory: Memory::default() })
    }

    pub(crate) fn check(
        &mut self,
        scope: &Scope,
        (provider, session): (Option<&str>, Option<&str>),
        is_wake: bool,
    ) -> Result<()> {
        self.kind.spec_mut().check(&Setting { scope, patterns: &self.patterns, provider, session, is_wake })?;
        match self.patterns.first_field() {
            Some(field) if !self.kind.spec().takes_patterns() => {
                Err(Error::at(field, format_args!("does not apply to this {} condition", self.kind.name())))
            }
            _ => Ok(()),
        }
    }

    /// Equal for two conditions that differ only in their labels.
    pub fn identity(&self) -> String {
        format!("{:?} {:?}", self.kind, self.patterns)
    }
}

/// The fields of a condition of this kind, given the kind's `own`.
pub fn all_fields(kind: &str, own: &[&'static str]) -> Vec<&'static str> {
    let reads_lines = ["file", "job", "http", "command"].iter().any(|name| name.eq_ignore_ascii_case(kind));
    let patterns: &[_] = if reads_lines { &Patterns::FIELDS } else { &[] };
    [own, patterns, &["label"]].concat()
}

/// A kind's own list of fields lacks those that kinds share, so they are added to the advice here.
fn with_shared_fields(error: Error, kind: &str) -> Error {
    let ErrorKind::UnknownField(own) = error.kind else { return error };
    let known = all_fields(kind, own);
    // The flag for `text` is `--contains`.
    let meant = if error.field == "contains" { "text" } else { &error.field };
    Error { message: decode::not_a_field(text::likely(meant, &known), &known), ..error }
}
