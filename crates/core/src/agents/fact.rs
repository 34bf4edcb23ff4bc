//! The facts that a hook can report, in a form that is the same for every host.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::prompt::PromptedCommand;
use crate::Record;
use crate::{Span, is_default, limits};

/// The facts from one run of a hook.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    pub provider: String,
    pub session: String,
    pub at: Timestamp,
    /// The host's process, if it could be identified.
    pub host: Option<String>,
    pub facts: Vec<Fact>,
}

impl Record for Dispatch {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "snake_case")]
pub enum Fact {
    /// The agent exists. If it is new to us, it is running.
    Known {
        id: String,
        profile: Profile,
    },
    Started {
        id: String,
        turn: Option<String>,
    },
    Active {
        id: String,
    },
    Blocked {
        id: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        command: Option<PromptedCommand>,
    },
    /// The agent's turn is over, and the host will report separately when it has settled.
    Resting {
        id: String,
    },
    /// A model request failed, and the host does not say whether it will try again.
    Faltered {
        id: String,
        error: String,
    },
    /// The agent delivered its report before the end of its turn.
    Handback {
        id: String,
        report: String,
    },
    Ended {
        id: String,
        ending: Ending,
    },
    /// The host accepted the last stop: no other hook sent the agent back to work.
    Confirmed {
        id: String,
    },
    /// An agent whose task has this fingerprint ended. The host does not say which.
    EndedUnnamed {
        task: u64,
        ending: Ending,
        #[serde(rename = "receipt")]
        dedup_key: DedupKey,
    },
    /// `id` started a child or a background command. `restarts`: the host runs `id` again when that ends.
    Owns {
        id: String,
        handle: String,
        restarts: bool,
    },
    /// A spawn call by `parent` began.
    Spawning {
        parent: Option<String>,
    },
    /// A spawn call returned a task path, and no id.
    Spawned {
        parent: Option<String>,
        path: String,
    },
    /// A call that sends the agent more work began. It may yet be rejected.
    Asking {
        target: Target,
    },
    /// A spawn call asks for this name, and the host refuses a name that a child of the caller has had.
    Claiming {
        target: Target,
    },
    /// The agent was sent a message that starts no turn.
    Mailed {
        target: Target,
    },
    /// The call that sent the agent more work succeeded. `is_queued`: whether the agent was busy, if the host says.
    Asked {
        target: Target,
        call: Option<String>,
        is_queued: Option<bool>,
        restart_within: Span,
    },
    Killed {
        target: Target,
    },
    /// The session's background tasks. With `by_main`, no agent runs in the main agent's foreground.
    LiveTasks {
        ids: Vec<String>,
        by_main: bool,
    },
    SessionEnded,
    /// The host is switching from this session to another, and takes the running agents with it.
    SessionLeft,
    /// The host has switched to this session.
    SessionEntered {
        records: Option<PathBuf>,
    },
    /// A person typed to the main agent.
    Typed,
    /// The host moved the main agent's call of one of our tools to the background, and the agent goes on.
    Backgrounded,
    /// `from`, or the main agent, sent a message that the host holds until the recipient's current call has ended.
    Messaged {
        from: Option<String>,
        to: Recipient,
        needs_new_turn: bool,
    },
    /// `reader`, or the main agent, knows of the messages that it has been sent so far.
    MessagesNoticed {
        reader: Option<String>,
    },
}

impl Fact {
    /// Whether applying this fact needs every agent of the session to be loaded.
    pub fn needs_roster(&self) -> bool {
        match self {
            Self::Known { profile, .. } => profile.born.is_some(),
            Self::Spawning { .. } | Self::SessionEnded | Self::SessionLeft | Self::Typed => false,
            Self::Backgrounded | Self::MessagesNoticed { .. } => false,
            _ => self.id().is_none(),
        }
    }

    pub fn id(&self) -> Option<&str> {
        match self {
            Self::Known { id, .. }
            | Self::Started { id, .. }
            | Self::Active { id }
            | Self::Blocked { id, .. }
            | Self::Resting { id }
            | Self::Faltered { id, .. }
            | Self::Handback { id, .. }
            | Self::Ended { id, .. }
            | Self::Confirmed { id }
            | Self::Owns { id, .. } => Some(id),
            _ => None,
        }
    }
}

/// An agent as another agent named it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub handle: String,
    /// The subagent that used the name, or `None` for the main agent.
    pub from: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recipient {
    Main,
    /// A subagent, as the sender named it.
    Agent(String),
}

/// Tells one event that reached us twice from two events that look alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DedupKey {
    pub fingerprint: u64,
    /// The hook that the event came through. `None` if the payload is distinctive enough that any repeat is a
    /// duplicate.
    pub route: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    /// Task paths and names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// A fingerprint of its task, for hosts that name agents only by that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<u64>,
    /// Where the host keeps its own records of the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<PathBuf>,
    /// When the agent was created. Set only where this is the one way to find the spawn call that named it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub born: Option<Timestamp>,
    /// When the agent was given its name, in a host that gives a name out again once its holder has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub named_at: Option<Timestamp>,
    /// The host's list of live tasks has this agent under another id, or not at all.
    #[serde(skip_serializing_if = "is_default")]
    pub is_unlisted: bool,
}

impl Profile {
    pub(super) fn merge(&mut self, more: &Self) {
        let new_aliases: Vec<_> = more.aliases.iter().filter(|alias| !self.aliases.contains(alias)).cloned().collect();
        self.aliases.extend(new_aliases);
        self.agent_type = self.agent_type.take().or_else(|| more.agent_type.clone());
        self.parent = self.parent.take().or_else(|| more.parent.clone());
        self.project = self.project.take().or_else(|| more.project.clone());
        self.records = more.records.clone().or(self.records.take());
        self.task = self.task.or(more.task);
        self.born = self.born.or(more.born);
        self.named_at = self.named_at.or(more.named_at);
        self.is_unlisted |= more.is_unlisted;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Stopped,
    Error,
    Aborted,
    Lost,
}

/// How a turn ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    pub at: Timestamp,
    /// The final message, or the error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<String>,
    /// The source of this ending, if it was not a hook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_confirmed: bool,
    /// The host does not pass this report to the parent, although it normally passes reports on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_undelivered: bool,
    /// The host says that a hook refused an earlier stop of this turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follows_refusal: bool,
}

impl Ending {
    pub fn new(outcome: Outcome, at: Timestamp, report: Option<&str>) -> Self {
        let report = report.filter(|report| !report.is_empty()).map(within_limit);
        Self {
            outcome,
            at,
            report,
            turn: None,
            evidence: None,
            is_confirmed: false,
            is_undelivered: false,
            follows_refusal: false,
        }
    }

    pub fn in_turn(self, turn: Option<&str>) -> Self {
        Self { turn: turn.map(Into::into), ..self }
    }

    pub fn known_from(self, evidence: &str) -> Self {
        Self { evidence: Some(evidence.into()), ..self }
    }
}

/// Cuts the middle out of a long report, since its conclusion tends to be at the start or the end.
pub(super) fn within_limit(report: &str) -> String {
    if report.len() <= limits::REPORT_BYTES {
        return report.into();
    }
    let half = limits::REPORT_BYTES / 2 - 64;
    let head = report.floor_char_boundary(half);
    let tail = report.ceil_char_boundary(report.len() - half);
    format!("{}\n[{} bytes cut: the limit for a report is 1 MiB]\n{}", &report[..head], tail - head, &report[tail..])
}
