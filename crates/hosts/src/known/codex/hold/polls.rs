//! Finds the polls at the end of a transcript. Whatever is not recognised counts as other work, and is not held.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;
use waitfold_core::hold::{Hold, Polls};

use super::calls::{Call, printed};
use crate::lines::Transcript;

/// A request that is not held pays for reading the first of these that reaches back far enough to show that.
const GLANCE_BYTES: [u64; 2] = [32 << 10, 256 << 10];
/// A command that began further back is not held, since it may have been typed into.
const HISTORY_BYTES: u64 = 8 << 20;
const RECORDS: &[&str] = &["\"response_item\"", "\"world_state\"", "\"CommandExecution\""];

pub struct Polling {
    pub hold: Hold,
    pub last_asked_at: Timestamp,
    transcript: Transcript,
}

impl Polling {
    /// Nothing if the next request is not to be held.
    pub fn find(path: &Path, now: Timestamp) -> Option<Self> {
        let mut glance = History::default();
        for bytes in GLANCE_BYTES {
            glance = History { is_glance: true, ..History::read(&mut Transcript::near_end(path, bytes))? };
            if glance.shows_all_polls() {
                break;
            }
        }
        Hold::after(&glance.polls(now)?)?;
        let mut transcript = Transcript::near_end(path, HISTORY_BYTES);
        let history = History::read(&mut transcript)?;
        let last_asked_at = history.rounds.last()?.at?;
        Some(Self { hold: Hold::after(&history.polls(now)?)?, last_asked_at, transcript })
    }

    /// Whether a command has ended since the last look.
    pub fn has_new_end(&mut self) -> bool {
        let mut is_found = false;
        self.transcript.read(&["\"CommandExecution\""], |record| is_found |= ended(&record).is_some());
        is_found
    }
}

fn ended(record: &Value) -> Option<&str> {
    let item = &record["payload"]["item"];
    let is_end = item["type"] == "CommandExecution" && item["status"] != "in_progress";
    is_end.then(|| item["process_id"].as_str().unwrap_or_default())
}

/// One response of the model: its calls, and what they returned.
#[derive(Default)]
struct Round {
    at: Option<Timestamp>,
    calls: Vec<Call>,
    outputs: Vec<String>,
    saw_an_end: bool,
}

#[derive(Default)]
struct History {
    /// Since the last message to the model.
    rounds: Vec<Round>,
    /// Whether each command still runs, by its session number.
    commands: HashMap<String, bool>,
    typed_into: HashSet<String>,
    /// A message to the model was read, so no earlier round matters.
    has_message: bool,
    /// So little was read that a command of which it says nothing may well be running.
    is_glance: bool,
}

impl History {
    fn read(transcript: &mut Transcript) -> Option<Self> {
        let mut history = Self::default();
        transcript.read(RECORDS, |record| history.add(&record))?;
        Some(history)
    }

    fn shows_all_polls(&self) -> bool {
        self.has_message || self.rounds.iter().any(|round| !round.calls.iter().all(Call::is_poll))
    }

    fn add_message(&mut self) {
        self.rounds.clear();
        self.has_message = true;
    }

    fn add(&mut self, record: &Value) {
        let item = &record["payload"];
        if let Some(id) = ended(record) {
            self.commands.insert(id.into(), false);
            if let Some(round) = self.rounds.last_mut() {
                round.saw_an_end = true;
            }
        }
        for (id, session) in item["state"]["command_sessions"]["sessions"].as_object().into_iter().flatten() {
            // A change names only the fields that changed, and a removed session is null.
            if session["status"] == "Running" {
                self.commands.entry(id.clone()).or_insert(true);
            } else if session.is_null() || session.get("status").is_some() {
                self.commands.insert(id.clone(), false);
            }
        }
        match item["type"].as_str().filter(|_| record["type"] == "response_item").unwrap_or_default() {
            "agent_message" => self.add_message(),
            "message" if item["role"] == "user" => self.add_message(),
            kind if kind.ends_with("_call") => self.add_call(Call::of(item), record),
            kind if kind.ends_with("_call_output") => {
                if let Some(round) = self.rounds.last_mut() {
                    round.outputs.push(printed(&item["output"]));
                }
            }
            _ => {}
        }
    }

    fn add_call(&mut self, call: Call, record: &Value) {
        match &call {
            Call::Input(Some(id)) => self.typed_into.extend([id.clone()]),
            Call::Input(None) => self.typed_into.extend(self.commands.keys().cloned()),
            _ => {}
        }
        match self.rounds.last_mut().filter(|round| round.outputs.is_empty()) {
            Some(round) => round.calls.push(call),
            None => {
                let at = record["timestamp"].as_str().and_then(|time| time.parse().ok());
                self.rounds.push(Round { at, calls: vec![call], ..Round::default() });
            }
        }
    }

    fn polls(&self, now: Timestamp) -> Option<Polls> {
        let count = self.rounds.iter().rev().take_while(|round| round.calls.iter().all(Call::is_poll)).count();
        let (earlier, polls) = self.rounds.split_at(self.rounds.len() - count);
        let start = earlier.last().filter(|round| round.calls.iter().all(|call| *call == Call::Start));
        let last = polls.last()?;
        let is_running = |id: &String| self.commands.get(id).copied().unwrap_or(self.is_glance);
        let is_quiet = |id: &String| is_running(id) && !self.typed_into.contains(id);
        let is_fruitless = |call: &Call| match call {
            Call::Poll(id) => is_quiet(id),
            // A cell may be waiting for anything, unless it is known to poll a command.
            _ => {
                let mut calls = polls.iter().flat_map(|round| &round.calls);
                match calls.rfind(|call| **call != Call::CellWait) {
                    Some(Call::Poll(id)) => is_quiet(id) && last.outputs.concat().is_empty(),
                    _ => false,
                }
            }
        };
        if last.saw_an_end || last.outputs.len() != last.calls.len() || !last.calls.iter().all(is_fruitless) {
            return None;
        }
        Some(Polls {
            start: start.map(|round| round.outputs.concat()),
            outputs: polls.iter().map(|round| round.outputs.concat()).collect(),
            waited: now.duration_since(start.or(polls.first())?.at?).try_into().ok()?,
        })
    }
}
