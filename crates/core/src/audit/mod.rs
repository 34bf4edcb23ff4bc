//! How much of an agent's work went on waiting. Each host turns its transcripts into the [`Request`]s summed here.

pub mod shell;
mod tally;

use jiff::Timestamp;
use serde::Serialize;

pub use self::tally::{CACHED_PRICE, Group, HostReport, OUTPUT_PRICE, Tally, Totals};

/// One request to the model.
#[derive(Clone, Debug)]
pub struct Request {
    /// The same for each copy of the request, in whichever transcript.
    pub id: u64,
    pub at: Timestamp,
    pub usage: Usage,
    pub calls: Calls,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// All input, with the cached part.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

/// What the tool calls of one request come to. A request waits only if all of its calls do.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Calls {
    #[default]
    None,
    Waiting(Wait),
    Working,
}

impl Calls {
    /// Adds a call, which is work unless it is a `wait`. The first wait names the request.
    pub fn add(&mut self, wait: Option<Wait>) {
        match wait {
            None => *self = Self::Working,
            Some(wait) if *self == Self::None => *self = Self::Waiting(wait),
            Some(_) => {}
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub kind: Kind,
    pub awaited: Awaited,
}

/// How a call waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    CommandPoll,
    ScriptPoll,
    TaskPoll,
    AgentWait,
    Sleep,
    Watcher,
    Waitfold,
}

impl Kind {
    pub fn on(self, awaited: impl Into<Awaited>) -> Wait {
        Wait { kind: self, awaited: awaited.into() }
    }
}

/// What a call waits for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Awaited {
    pub subject: Subject,
    /// The program and its subcommands, with no argument that could be a secret.
    pub command: Option<String>,
}

impl From<Subject> for Awaited {
    fn from(subject: Subject) -> Self {
        Self { subject, command: None }
    }
}

/// A line of several commands gets the earliest of their subjects in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Server,
    Ci,
    Agent,
    Remote,
    Container,
    Build,
    Git,
    Other,
    Time,
    #[default]
    Unknown,
}
