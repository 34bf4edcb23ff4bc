//! One agent, as its hooks describe it. Each stored record is complete, so history is never replayed.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::fact::{Ending, Outcome, Profile};
use super::prompt::PromptedCommand;
use crate::Record;
use crate::{Cursor, Span, is_default, text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub id: String,
    #[serde(flatten)]
    pub profile: Profile,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// Where in the log the agent's current phase began. `None` means at this record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<Cursor>,
    pub seen_at: Timestamp,
    /// When the agent last began a turn or was given work. An ending from before this time is out of date.
    pub started_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
    #[serde(skip_serializing_if = "is_default")]
    pub endings: u32,
    /// A fingerprint of the last stop's message, to detect a duplicate of that stop. Cleared when the host announces a
    /// new turn, which may end with the same message.
    #[serde(rename = "heard", skip_serializing_if = "Option::is_none")]
    pub stop_fingerprint: Option<u64>,
    /// The turn that had ended when the agent was last restarted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent_turn: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handback: Option<String>,
    /// The report in `ending` came from a [`Fact::Handback`](super::Fact::Handback).
    #[serde(skip_serializing_if = "is_default")]
    pub has_handed_back: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompted: Option<PromptedCommand>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_resting: bool,
    /// The ending after a failed model request. It counts unless the host retries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub faltered: Option<Ending>,
    /// When the agent was found missing from the host's list of live tasks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asking: Option<Asking>,
    /// The latest call that sent the agent work. Its hook runs twice if installed for both the user and the project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_call: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued: Option<Queued>,
    /// When it was last sent a message that starts no turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mailed_at: Option<Timestamp>,
    /// When a spawn under its name was last refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claimed_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owned: Vec<Owned>,
    /// The session to which the host moved the agent. The record in that session replaces this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
    /// The agent was moved here from another session.
    #[serde(skip_serializing_if = "is_default")]
    pub is_adopted: bool,
}

impl Record for Agent {}

/// The agent's state when a call that sends it work began. Its next turn can end before that call's last hook runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asking {
    pub at: Timestamp,
    pub had_ended: bool,
    pub endings: u32,
}

/// A message that reached a busy agent. It is read in this turn, or starts another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queued {
    pub at: Timestamp,
    pub restart_within: Span,
}

/// A child or a background command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owned {
    pub handle: String,
    pub since: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    pub restarts: bool,
}

fn report_fingerprint(ending: &Ending) -> u64 {
    text::fingerprint(ending.report.as_deref().unwrap_or_default().as_bytes())
}

impl Agent {
    pub(super) fn new(id: &str, at: Timestamp) -> Self {
        Self { id: id.into(), seen_at: at, started_at: at, ..Self::default() }
    }

    /// Applies the start of a turn. The previous turn may have ended with no hook, as at a turn limit.
    pub(super) fn begin_turn(&mut self, turn: Option<&String>, at: Timestamp) {
        if self.ending.is_none() && (turn.is_none() || turn != self.turn.as_ref()) {
            self.started_at = self.started_at.max(at);
        }
        self.start(turn, at);
    }

    pub(super) fn start(&mut self, turn: Option<&String>, at: Timestamp) {
        if let Some(ending) = &self.ending {
            if at < ending.at {
                return;
            }
            // Within one turn, a start means that another hook sent the agent back to work.
            self.queued.take_if(|_| turn.is_none() || turn != ending.turn.as_ref());
            self.restart(at);
        }
        self.stop_fingerprint = None;
        self.spent_turn.take_if(|spent| Some(&*spent) == turn);
        self.turn = turn.cloned().or(self.turn.take());
        self.show_life();
    }

    pub(super) fn show_life(&mut self) {
        self.blocked_at = None;
        self.prompted = None;
        self.faltered = None;
        self.missed_at = None;
        self.is_resting = false;
    }

    fn restart(&mut self, at: Timestamp) {
        self.spent_turn = self.ending.take().and_then(|ending| ending.turn);
        self.owned.retain(|owned| owned.ended_at.is_none());
        self.started_at = at;
        self.cursor = None;
        self.turn = None;
        self.handback = None;
        self.show_life();
    }

    pub(super) fn end(&mut self, ending: &Ending) {
        if self.is_duplicate_stop(ending) {
            return;
        }
        let earlier = self.ending.take();
        if let Some(earlier) = earlier.as_ref().filter(|earlier| earlier.turn != ending.turn) {
            // A whole turn passed with no start hook, and that turn read the message queued before it.
            self.queued.take_if(|queued| queued.at <= earlier.at);
        }
        if ending.outcome != Outcome::Stopped {
            self.queued = None;
        }
        // Keep a report that was handed back before a stop that another hook refused.
        let handed_back_before =
            earlier.filter(|_| self.has_handed_back && ending.follows_refusal).and_then(|earlier| earlier.report);
        let handback = self.handback.take().or(handed_back_before).filter(|_| ending.outcome == Outcome::Stopped);
        self.has_handed_back = handback.is_some();
        self.ending = Some(Ending { report: handback.or_else(|| ending.report.clone()), ..ending.clone() });
        self.stop_fingerprint = Some(report_fingerprint(ending));
        self.cursor = None;
        self.endings += 1;
        self.show_life();
    }

    fn is_duplicate_stop(&self, ending: &Ending) -> bool {
        let is_same_message = self.stop_fingerprint == Some(report_fingerprint(ending)) && self.handback.is_none();
        is_same_message
            && match &self.ending {
                Some(known) => known.turn == ending.turn && known.outcome == ending.outcome,
                None => self.spent_turn == ending.turn && ending.outcome == Outcome::Stopped,
            }
    }

    /// Whether the agent had an earlier turn, which the host's records may still describe.
    pub(super) fn has_past(&self) -> bool {
        self.endings > u32::from(self.ending.is_some())
    }

    fn asking_at(&self, at: Timestamp) -> Asking {
        Asking { at, had_ended: self.ending.is_some(), endings: self.endings }
    }

    pub(super) fn ask(&mut self, at: Timestamp) {
        self.asking = Some(self.asking_at(at));
    }

    pub(super) fn asked(
        &mut self,
        call: Option<&String>,
        is_queued: Option<bool>,
        restart_within: Span,
        at: Timestamp,
    ) {
        if call.is_some() && call == self.last_call.as_ref() {
            return;
        }
        self.last_call = call.cloned();
        let asking = self.asking.take().unwrap_or_else(|| self.asking_at(at));
        if self.ending.is_some() && asking.endings == self.endings {
            self.restart(asking.at);
            (self.queued, self.seen_at) = (None, self.seen_at.max(at));
        } else if self.ending.is_none() && !asking.had_ended && is_queued != Some(true) {
            // An agent that is not busy has ended with no hook, or with its session, so this message restarts it.
            self.started_at = self.started_at.max(asking.at);
            self.cursor = None;
            self.missed_at = None;
        }
        if is_queued.unwrap_or(!asking.had_ended) {
            self.queued = Some(Queued { at, restart_within });
        }
    }

    pub(super) fn kill(&mut self, at: Timestamp) {
        // Closing an agent that has already stopped must not turn its success into an abort.
        if !self.ending.as_ref().is_some_and(|ending| ending.is_confirmed) {
            let turn = self.ending.as_ref().map_or(&self.turn, |ending| &ending.turn).clone();
            self.end(&Ending::new(Outcome::Aborted, at, None).in_turn(turn.as_deref()));
        }
    }
}
