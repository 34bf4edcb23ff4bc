//! A run as the log has it, and the states that it goes through.

use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waitfold_core::{Record, Result, is_default};

use super::settings::Polling;

const LONGEST_CANCEL_REASON: usize = 80;

/// In the order in which they can follow each other. All from `Done` on are final.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Planning,
    Review,
    Coding,
    Merging,
    Verifying,
    /// There is a patch.
    Done,
    NoChanges,
    Failed,
    /// A coder ran too long, or was silent too long.
    TimedOut,
    Conflict,
    Cancelled,
    /// The supervisor died.
    Lost,
}

impl State {
    pub fn is_final(self) -> bool {
        self >= Self::Done
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Done | Self::NoChanges)
    }

    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }
}

/// Whether the coders' work still has to be saved as patches, because their supervisor died first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Recovery {
    #[default]
    NotNeeded,
    Pending,
    Attempted,
}

/// A run's record. Its paths are only ever shown.  None is opened, since an agent can write the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub checkout: PathBuf,
    /// Holds the coders' worktrees.
    pub worktrees: PathBuf,
    /// The start of the request.
    pub title: String,
    pub started_at: Timestamp,
    pub state: State,
    /// When it entered its state.
    pub since: Timestamp,
    pub summary: Vec<String>,
    pub polling: Polling,
    /// The settings that were given but have no effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
    /// The name of the lease that the supervisor holds while it lives.
    pub lease: String,
    /// The session or shell that began it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starter: Option<String>,
    /// Why someone has asked for it to end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancel: Option<String>,
    /// The SHA-256 of the patch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_applied: bool,
    /// Not stored: like [`State::Lost`], it is derived from the lease on each read.
    #[serde(skip)]
    pub recovery: Recovery,
}

impl Record for Run {}

impl Run {
    /// The run in `state`. A final state never changes, and once a cancel has been accepted there is no other end.
    pub fn entering(&self, state: State, mut summary: Vec<String>, now: Timestamp) -> Self {
        let state = match &self.cancel {
            _ if self.state.is_final() || state < self.state => return self.clone(),
            Some(reason) if state.is_final() => {
                let headline = format!("Cancelled while in state {}: {reason}", self.state.name());
                let work = (self.state >= State::Coding).then(|| self.work_note());
                summary = [headline].into_iter().chain(work).collect();
                State::Cancelled
            }
            Some(_) => return self.clone(),
            None => state,
        };
        Self { state, since: if state == self.state { self.since } else { now }, summary, ..self.clone() }
    }

    /// The run with a cancel request. `None` if it has ended or already has one.
    pub fn asked_to_cancel(&self, reason: Option<&str>) -> Option<Self> {
        let reason = super::one_line(reason.unwrap_or("no reason given"), LONGEST_CANCEL_REASON);
        (!self.state.is_final() && self.cancel.is_none()).then(|| Self { cancel: Some(reason), ..self.clone() })
    }

    /// The run after its supervisor has died: lost, unless it had already ended.
    pub fn abandoned(self) -> Self {
        if self.state.is_final() {
            return self;
        }
        let headline = format!("The supervisor died while in state {}, and its coders with it.", self.state.name());
        let mut summary = vec![headline];
        let mut recovery = Recovery::NotNeeded;
        if self.state >= State::Coding {
            summary.push(format!("The coders' work is kept in {}", self.worktrees.display()));
            summary.push("Ask for the run's status, which saves each coder's patch.".into());
            recovery = Recovery::Pending;
        }
        Self { state: State::Lost, summary, recovery, ..self }
    }

    /// If recovery is pending, calls `save` to make the coders' patches, and puts the outcome in the summary.
    pub fn recover_patches(&mut self, save: impl FnOnce() -> Result<Vec<String>>) {
        if self.recovery != Recovery::Pending {
            return;
        }
        self.recovery = Recovery::Attempted;
        // The outcome replaces the last line, which told the caller to ask for the status.
        self.summary.pop();
        self.summary.push(match save() {
            Ok(names) if names.is_empty() => "They had changed nothing.".into(),
            Ok(names) => format!("It is saved as {}", super::some_of(&names)),
            Err(why) => format!("Not all of it could be saved as patches: {why}"),
        });
    }

    /// Whether it has ended with merged work that has not passed `verify`.
    pub fn has_unverified_patch(&self) -> bool {
        self.state.is_final() && !self.state.is_success() && self.digest.is_some()
    }

    pub fn work_note(&self) -> String {
        format!("Any work of the coders is kept as patches in {}", self.folder().display())
    }

    /// The folder of the run's plan, report and patches.
    pub fn folder(&self) -> PathBuf {
        self.checkout.join(super::FOLDER).join("runs").join(&self.id)
    }
}
