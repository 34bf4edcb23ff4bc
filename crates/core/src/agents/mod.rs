//! The lifecycle of subagents. A stop hook alone proves nothing: hosts fire it early, or fail to fire it.
//!
//! Hooks become [`Fact`]s, which a [`Roster`] folds into one [`Agent`] record each. A host's own status files become a
//! [`HostStatus`]. [`Roster::assess`] combines the two.

mod attention;
mod fact;
mod names;
mod prompt;
mod record;
mod roster;

mod assessment;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::assessment::{Assessment, HostReader, HostStatus, Record, Turn};
pub use self::attention::Message;
pub use self::fact::{DedupKey, Dispatch, Ending, Fact, Outcome, Profile, Recipient, Target};
pub use self::names::Resolved;
pub use self::prompt::PromptedCommand;
pub use self::record::{Agent, Owned};
pub use self::roster::{Roster, Session};
use crate::Span;

/// How long a handle that no hook has seen is given to appear.
pub const UNOBSERVED_AFTER: Span = Span::seconds(5);
/// How long a host may take to run an agent again, once it has a reason to. Hosts take a tenth of this or less.
pub const RESTART_WITHIN: Span = Span::seconds(2);
/// How long an agent that has answered may be idle on its own commands before its answer is shown as interim.
pub const INTERIM_AFTER: Span = Span::seconds(30);
const DEEPEST_NESTING: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    /// Its turn has ended, but its own children, background commands or queued messages are live.
    Idle,
    /// At a permission prompt.
    Blocked,
    Stalled,
    Stopped,
    Error,
    Aborted,
    Lost,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Idle => "idle",
            Self::Blocked => "blocked",
            Self::Stalled => "stalled",
            Self::Stopped => "stopped",
            Self::Error => "error",
            Self::Aborted => "aborted",
            Self::Lost => "lost",
        }
    }

    pub fn is_settled(self) -> bool {
        matches!(self, Self::Stopped | Self::Error | Self::Aborted | Self::Lost)
    }
}

impl From<Outcome> for State {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Stopped => Self::Stopped,
            Outcome::Error => Self::Error,
            Outcome::Aborted => Self::Aborted,
            Outcome::Lost => Self::Lost,
        }
    }
}
