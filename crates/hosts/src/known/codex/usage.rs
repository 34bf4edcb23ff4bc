//! The requests in a rollout, and their tokens.

use std::borrow::Cow;
use std::mem;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use waitfold_core::audit::{Calls, Request, Usage};
use waitfold_core::text;

use super::Codex;
use super::waits::{Call, Waits};
use crate::usage::{UsageFormat, UsageReader};

/// A fork's copy of its parent is written with no pause as long as this, and no model answers sooner.
const PAUSE: SignedDuration = SignedDuration::from_millis(500);

/// What every line has. Most lines are parsed no further.
#[derive(Deserialize)]
struct Line<'a> {
    timestamp: Timestamp,
    ordinal: Option<u64>,
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    payload: Item<'a>,
}

#[derive(Deserialize)]
struct Item<'a> {
    #[serde(rename = "type", default, borrow)]
    kind: Cow<'a, str>,
    call_id: Option<String>,
}

#[derive(Deserialize)]
struct Meta {
    id: String,
    forked_from_id: Option<String>,
    subagent_history_start_ordinal: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Tokens {
    input_tokens: u64,
    cached_input_tokens: u64,
    output_tokens: u64,
}

#[derive(Deserialize)]
struct UsageRecord {
    thread_id: Option<String>,
    usage: Tokens,
}

#[derive(Deserialize)]
struct TokenCount {
    info: Option<TokenInfo>,
}

#[derive(Deserialize)]
struct TokenInfo {
    total_token_usage: Tokens,
    last_token_usage: Tokens,
}

fn payload<T: DeserializeOwned>(line: &[u8]) -> serde_json::Result<T> {
    #[derive(Deserialize)]
    struct Whole<T> {
        payload: T,
    }
    serde_json::from_slice::<Whole<T>>(line).map(|whole| whole.payload)
}

impl UsageFormat for Codex {
    fn folders(&self) -> &'static [&'static str] {
        &["sessions", "archived_sessions"]
    }

    fn recognises(&self, line: &[u8]) -> bool {
        let kinds = ["session_meta", "response_item", "event_msg", "turn_context"];
        serde_json::from_slice::<Line<'_>>(line).is_ok_and(|line| kinds.contains(&&*line.kind))
    }

    fn reader(&self) -> Box<dyn UsageReader> {
        Box::<Reader>::default()
    }
}

/// A fork begins with its parent's records, under new timestamps.
#[derive(Default)]
enum Inherited {
    #[default]
    Nothing,
    BeforeOrdinal(u64),
    UntilPause {
        latest: Timestamp,
    },
}

#[derive(Default)]
struct Reader {
    thread: Option<String>,
    inherited: Inherited,
    /// Newer versions write a usage record and then a token count for the same request.
    has_usage_records: bool,
    total: Tokens,
    requests: u64,
    calls: Calls,
    waits: Waits,
}

impl Reader {
    fn is_inherited(&mut self, line: &Line<'_>) -> bool {
        self.inherited = match self.inherited {
            Inherited::BeforeOrdinal(own) if line.ordinal.is_some_and(|ordinal| ordinal < own) => return true,
            Inherited::UntilPause { latest } if line.timestamp.duration_since(latest) < PAUSE => {
                Inherited::UntilPause { latest: line.timestamp }
            }
            _ => Inherited::Nothing,
        };
        !matches!(self.inherited, Inherited::Nothing)
    }

    fn begin(&mut self, meta: Meta, at: Timestamp) {
        self.thread = Some(meta.id);
        self.inherited = match (meta.subagent_history_start_ordinal, meta.forked_from_id) {
            (Some(own), _) => Inherited::BeforeOrdinal(own),
            (None, Some(_)) => Inherited::UntilPause { latest: at },
            (None, None) => Inherited::Nothing,
        };
    }

    /// Ends the request that made the calls since the last one.
    fn end_request(&mut self, tokens: Tokens, at: Timestamp, is_inherited: bool) -> Option<Request> {
        let calls = mem::take(&mut self.calls);
        self.requests += 1;
        let id = text::fingerprint(format!("{:?} {} {at}", self.thread, self.requests).as_bytes());
        let usage =
            Usage { input: tokens.input_tokens, cached: tokens.cached_input_tokens, output: tokens.output_tokens };
        (!is_inherited).then_some(Request { id, at, usage, calls })
    }
}

impl UsageReader for Reader {
    fn read(&mut self, bytes: &[u8]) -> serde_json::Result<Option<Request>> {
        let line: Line<'_> = serde_json::from_slice(bytes)?;
        let is_inherited = self.is_inherited(&line);
        let call_id = line.payload.call_id.as_deref().unwrap_or_default();
        match (&*line.kind, &*line.payload.kind) {
            ("session_meta", _) if self.thread.is_none() => self.begin(payload(bytes)?, line.timestamp),
            ("token_usage_record", _) => {
                let UsageRecord { thread_id, usage } = payload(bytes)?;
                self.has_usage_records = true;
                // The record's own word is better than a guess from pauses.
                let is_guess = matches!(self.inherited, Inherited::UntilPause { .. });
                let is_inherited = is_inherited && !(is_guess && thread_id == self.thread);
                return Ok(self.end_request(usage, line.timestamp, is_inherited));
            }
            ("event_msg", "token_count") if !self.has_usage_records => {
                let Some(info) = payload::<TokenCount>(bytes)?.info else { return Ok(None) };
                // A count is written again when only the rate limits have changed.
                let is_repeat = mem::replace(&mut self.total, info.total_token_usage) == info.total_token_usage;
                if !is_repeat && info.last_token_usage.input_tokens > 0 {
                    return Ok(self.end_request(info.last_token_usage, line.timestamp, is_inherited));
                }
            }
            // An interrupted request leaves calls with no count.
            ("event_msg", "task_started") => self.calls = Calls::None,
            ("response_item", "function_call" | "custom_tool_call") => {
                self.waits.add_call(call_id, &payload::<Call>(bytes)?, &mut self.calls);
            }
            ("response_item", "function_call_output" | "custom_tool_call_output") => {
                self.waits.add_output(call_id, bytes);
            }
            ("response_item", kind) if kind.ends_with("_call") => self.calls.add(None),
            _ => {}
        }
        Ok(None)
    }
}
