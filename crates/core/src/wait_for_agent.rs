//! `wait_for_agent`: one agent and one short answer, as a plain wait.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agents::State;
use crate::condition::Condition;
use crate::condition::agent::Agent;
use crate::error::ensure;
use crate::outcome::{Outcome, Status};
use crate::request::Request;
use crate::{Error, Result, Span, limits};

const DEFAULT_TIMEOUT_MS: u64 = 30_000;
const LONGEST_TIMEOUT_MS: u64 = 300_000;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub agent_id: String,
    pub timeout_ms: Option<u64>,
    /// Gives the whole report, even where the host hands it over too.
    pub details: Option<bool>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Answer {
    pub settled: bool,
    /// `settled`; `running` or `idle` at the timeout; or `ready`: it has not finished, and can be resumed.
    pub status: &'static str,
    pub agent_id: String,
    /// `error` or `aborted`, where it settled badly.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Question {
    pub fn request(&self) -> Result<Request> {
        limits::check_name("agent_id", &self.agent_id)?;
        let millis = self.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS);
        ensure(
            (1..=LONGEST_TIMEOUT_MS).contains(&millis),
            "timeout_ms",
            format_args!("must be from 1 to {LONGEST_TIMEOUT_MS}"),
        )?;
        let states = Some(vec![State::Stopped, State::Error, State::Aborted]);
        let target = Condition::new(Agent { id: self.agent_id.clone(), states, ..Agent::default() });
        let timeout = Some(Span::millis(millis));
        Ok(Request { targets: vec![target], timeout, details: self.details, ..Request::default() })
    }

    pub fn answer(self, outcome: Outcome) -> Result<Answer> {
        let Outcome { status, reason, error, ready, failed, pending, .. } = outcome;
        let card = [ready, failed, pending].into_iter().flatten().next().filter(|_| status != Status::Error);
        let card = card.ok_or_else(|| Error::at("agent_id", error.map_or(reason, |error| error.message)))?;
        let settled = status == Status::Matched;
        let status = match &*card.state {
            _ if settled => "settled",
            "idle" => "idle",
            // The agent's host has exited but saved it, so a message would start it again.
            "lost" => "ready",
            "unknown" => return Err(Error::at("agent_id", "no such agent has been seen")),
            _ => "running",
        };
        let outcome = (settled && card.state != "stopped").then(|| card.state.into());
        Ok(Answer { settled, status, agent_id: self.agent_id, outcome, report: card.seen.result, note: card.seen.note })
    }
}
