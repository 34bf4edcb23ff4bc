//! Holds the model request that follows a fruitless poll. No hook fires for the poll itself, but Codex waits for
//! `PreModelRequest`. That is observed and not promised, so any doubt or fault holds nothing.

mod calls;
mod notes;
mod polls;
mod processes;

use std::path::Path;
use std::time::{Duration, Instant};

use waitfold_core::hold::Release;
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

/// Tells the holds of a session of a worker's answer or message, which reaches no transcript during a hold.
pub fn notify(payload: &Payload<'_>, env: &Env) -> Option<()> {
    let session = payload.text("/session_id").filter(|_| payload.text("/transcript_path").is_some())?;
    let notes = Notes::within(&super::home(env)?);
    let tool = payload.text("/tool_name").unwrap_or_default();
    let is_message = ["send_message", "send_input", "followup_task"].iter().any(|name| tool.ends_with(name));
    match payload.event() {
        "SubagentStop" => notes.note_report(session),
        "PostToolUse" if is_message => notes.note_report(session),
        "SessionEnd" => notes.forget(session),
        _ => {}
    }
    Some(())
}

/// Returns when the request should go ahead.
pub fn run(payload: &Payload<'_>, env: &Env) -> Option<()> {
    let is_first_try = payload.json["kind"] == "sampling" && payload.json["attempt_number"] == 1;
    if payload.event() != "PreModelRequest" || !is_first_try {
        return None;
    }
    let mut polling = Polling::find(Path::new(payload.text("/transcript_path")?), payload.at)?;
    let home = super::home(env)?;
    if !records_typing(&home) {
        polling.hold.shorten();
    }
    let session = payload.text("/session_id")?;
    let mut commands = Commands::of(payload.text("/thread_id")?);
    let mut history = History::recent(session, &home);
    let notes = Notes::within(&home);
    let began = Instant::now();
    let release = loop {
        if polling.has_new_end() {
            break Release::Ended;
        }
        if history.has_new_prompt(polling.last_asked_at) {
            break Release::Typed;
        }
        if notes.has_report_since(session, polling.last_asked_at) {
            break Release::Report;
        }
        if let Some(release) = polling.hold.check(began.elapsed(), commands.look()) {
            break release;
        }
        std::thread::sleep(LOOK_EVERY);
    };
    let seconds = began.elapsed().as_secs();
    notes.note_hold(&format!("{:.0} for {seconds} s, until {}", payload.at, release.describe()));
    Some(())
}

fn records_typing(home: &Path) -> bool {
    let config = load(&home.join("config.toml"), Format::Toml).or_trace("read Codex's config");
    config.is_some_and(|config| config["history"]["persistence"] != "none")
}
