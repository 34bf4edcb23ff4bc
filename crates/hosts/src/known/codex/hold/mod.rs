//! Holds the model request that follows a fruitless poll. No hook fires for the poll itself, but Codex waits for
//! `PreModelRequest`. That is observed and not promised, so any doubt or fault holds nothing.
//!
//! A `wait_agent` that timed out is held in its `PostToolUse`. The next request is built after that hook, so it has
//! the report that ended the hold.

mod calls;
mod notes;
mod polls;
mod processes;

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;
use waitfold_core::hold::{Look, Release};
use waitfold_sys::Env;
use waitfold_sys::trace::Trace;

pub use self::notes::Notes;
use self::polls::Polling;
use self::processes::Commands;
use super::history::History;
use crate::host::PromptHistory;
use crate::payload::Payload;
use crate::setup::{Format, load};

/// Nothing announces what a process does, so a hold looks again and again.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Codex passes a worker's answer on only after the worker's hooks have ended.
const DELIVERY: Duration = Duration::from_millis(500);

/// Tells the holds of a session what its workers do, which reaches no transcript during a hold.
pub fn notify(payload: &Payload<'_>, env: &Env) -> Option<()> {
    let session = payload.text("/session_id").filter(|_| payload.text("/transcript_path").is_some())?;
    let notes = Notes::within(&super::home(env)?);
    let tool = payload.text("/tool_name").unwrap_or_default();
    let is_message = ["send_message", "send_input", "followup_task"].iter().any(|name| tool.ends_with(name));
    let is_halt = ["interrupt_agent", "close_agent"].iter().any(|name| tool.ends_with(name));
    // A worker that fails or is interrupted has no `SubagentStop`.
    let has_broken_off = matches!(payload.text("/status"), Some("failed" | "cancelled"));
    match (payload.event(), payload.text("/agent_id")) {
        ("SubagentStart" | "PreModelRequest", Some(id)) => notes.note_work(session, id),
        ("SubagentStop", id) => notes.note_stop(session, id.unwrap_or_default()),
        ("PostModelRequest", Some(id)) if has_broken_off => notes.note_stop(session, id),
        ("PostToolUse", _) if is_message => notes.note_report(session),
        // The call may name its target by a path. The other workers are noted again at their next request.
        ("PostToolUse", _) if is_halt => notes.forget_workers(session),
        ("SessionEnd", _) => notes.forget(session),
        _ => {}
    }
    Some(())
}

/// Returns when the request should go ahead.
pub fn run(payload: &Payload<'_>, env: &Env) -> Option<()> {
    let transcript = Path::new(payload.text("/transcript_path")?);
    let is_first_try = payload.json["kind"] == "sampling" && payload.json["attempt_number"] == 1;
    let mut polling = match payload.event() {
        "PreModelRequest" if is_first_try => Polling::of_command(transcript, payload.at)?,
        "PostToolUse" if has_timed_out(payload) => Polling::of_workers(transcript, payload.at)?,
        _ => return None,
    };
    let home = super::home(env)?;
    if !records_typing(&home) {
        polling.hold.shorten();
    }
    let session = payload.text("/session_id")?;
    let mut commands = match polling.roster.take() {
        Some(roster) => Some(Commands::of(payload.text("/thread_id")?, roster)),
        None => None,
    };
    let mut history = History::recent(session, &home);
    let notes = Notes::within(&home);
    let began = Instant::now();
    let mut has_held = false;
    let release = loop {
        if polling.has_new_end() {
            break Release::Ended;
        }
        if history.has_new_prompt(polling.informed_at) {
            break Release::Typed;
        }
        let has_no_worker = commands.is_none() && !notes.has_workers(session, payload.text("/agent_id"));
        if has_no_worker || notes.has_report_since(session, polling.informed_at) {
            break Release::Report;
        }
        let look = commands.as_mut().map_or(Some(Look::new()), Commands::look);
        if let Some(release) = polling.hold.check(began.elapsed(), look) {
            break release;
        }
        has_held = true;
        std::thread::sleep(LOOK_EVERY);
    };
    // Letting go at the first look is no proof that holds work.
    if !has_held {
        return None;
    }
    if release == Release::Report && commands.is_none() {
        std::thread::sleep(DELIVERY);
    }
    let seconds = began.elapsed().as_secs().max(1);
    notes.note_hold(&format!("{:.0} for {seconds} s, until {}", payload.at, release.describe()));
    Some(())
}

fn has_timed_out(payload: &Payload<'_>) -> bool {
    let response = payload.text("/tool_response").and_then(|text| serde_json::from_str::<Value>(text).ok());
    payload.text("/tool_name").is_some_and(|tool| tool.ends_with("wait_agent"))
        && response.is_some_and(|response| response["timed_out"] == true)
}

fn records_typing(home: &Path) -> bool {
    let config = load(&home.join("config.toml"), Format::Toml).or_trace("read Codex's config");
    config.is_some_and(|config| config["history"]["persistence"] != "none")
}
