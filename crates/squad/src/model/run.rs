//! A run as the log has it, and the states that it goes through.

use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waitfold_core::{Record, Result, is_default};

use super::settings::Polling;

const LONGEST_CANCEL_REASON: usize = 80;
const UNSALVAGED: &str = "Ask for the run's status, which saves each coder's patch.";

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

/// It is only ever shown. No path in it is opened, since an agent can write the log.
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
    /// The settings that it was given in vain.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
    /// Held by the supervisor.
    pub lease: String,
    /// Why someone has asked for it to end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancel: Option<String>,
    /// The SHA-256 of the patch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_applied: bool,
}

impl Record for Run {}

impl Run {
    /// The run in `state`. A final state never changes, and once a cancel has been accepted there is no other end.
    pub fn entering(&self, state: State, mut summary: Vec<String>, now: Timestamp) -> Self {
        let state = match &self.cancel {
            _ if self.state.is_final() || state < self.state => return self.clone(),
            Some(reason) if state.is_final() => {
                let headline = format!("Cancelled while in state {}: {reason}", self.state.name());
                let work = (self.state >= State::Coding).then(|| self.kept_work());
                summary = [headline].into_iter().chain(work).collect();
                State::Cancelled
            }
            Some(_) => return self.clone(),
            None => state,
        };
        Self { state, since: if state == self.state { self.since } else { now }, summary, ..self.clone() }
    }

    /// Nothing if it is too late, or has been asked already.
    pub fn asked_to_cancel(&self, reason: Option<&str>) -> Option<Self> {
        let reason = super::one_line(reason.unwrap_or("no reason given"), LONGEST_CANCEL_REASON);
        (!self.state.is_final() && self.cancel.is_none()).then(|| Self { cancel: Some(reason), ..self.clone() })
    }

    /// What a run is whose supervisor has gone.
    pub fn abandoned(self) -> Self {
        if self.state.is_final() {
            return self;
        }
        let headline = format!("The supervisor died while in state {}, and its coders with it.", self.state.name());
        let work = (self.state >= State::Coding).then(|| [self.kept_work(), UNSALVAGED.into()]);
        Self { state: State::Lost, summary: [headline].into_iter().chain(work.into_iter().flatten()).collect(), ..self }
    }

    /// For a lost run whose coders had started: has `save` make their patches, and says what came of that.
    pub fn salvage(&mut self, save: impl FnOnce() -> Result<Vec<String>>) {
        if let Some(line) = self.summary.last_mut().filter(|line| self.state == State::Lost && *line == UNSALVAGED) {
            *line = match save() {
                Ok(names) if names.is_empty() => "They had changed nothing.".into(),
                Ok(names) => format!("It is saved as {}", super::some_of(&names)),
                Err(why) => format!("Not all of it could be saved as patches: {why}"),
            };
        }
    }

    pub fn kept_work(&self) -> String {
        format!("The coders' work is kept in {}", self.worktrees.display())
    }

    /// Where its files are.
    pub fn folder(&self) -> PathBuf {
        self.checkout.join(super::FOLDER).join("runs").join(&self.id)
    }
}
