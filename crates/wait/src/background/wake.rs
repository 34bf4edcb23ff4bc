//! Wakes an agent for a wait in the background: once, with fixed text, and not if it has the result already.

use std::process::{Child, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use waitfold_core::ErrorKind;
use waitfold_core::error::Context;
use waitfold_core::outcome::SavedOutcome;
use waitfold_core::scope::Caller;
use waitfold_core::{Result, Span};
use waitfold_store::log::Draft;
use waitfold_store::store::{BUSY_TIMEOUT, Store};
use waitfold_sys::platform::process::Process;
use waitfold_sys::programs;
use waitfold_sys::trace::Trace;

use super::{WaitState, state};
use crate::App;
use crate::reactor::{self, Look};
use crate::stored::wakes::{self, WakeState};
use crate::stored::{self, Part, holders};

/// A call that has resumed the same wait, or a host that polls it as a task, gets this long to take the result.
const COLLECTED_WITHIN: Span = Span::seconds(10);
/// A host gets this long to give a notice that is expected of it.
const NOTICE_WITHIN: Span = Span::seconds(3);
/// No event tells that a process was killed.
const LIVENESS_EVERY: Span = Span::seconds(1);
const COMMAND_PATIENCE: Span = Span::seconds(60);
const COMMAND_POLL: Span = Span::millis(20);

/// Whether the host wakes the agent by itself for the same news, which would make a wake of ours a wasted request.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum HostNotice {
    #[default]
    None,
    Expected,
    Given,
}

type NoticeOf<'a> = &'a dyn Fn(&SavedOutcome) -> HostNotice;

/// Notes that the hook of `caller` is to wake it for `id`.
pub(super) fn assign_to_hook(store: &Store, caller: &Caller, id: &str, is_task: bool) -> Result<()> {
    let Some(session) = wakes::of_session(Part::Wake, caller) else { return Ok(()) };
    store.publish(Draft::new(session.and(id), &is_task)?).map(drop)
}

/// The agent reads this as its user's words, so it holds nothing that a job, a file or another agent could have written.
fn message(id: &str, news: &str) -> String {
    format!("[waitfold, not the user] Wait {id} {news} call wait_for {}.", json!({"resume": id}))
}

fn describe(result: &SavedOutcome) -> String {
    let exit_code = result.exit_code().map(|code| format!(", exit code {code}")).unwrap_or_default();
    format!("ended: {}{exit_code}. For its result", result.status().name())
}

/// A wait that the agent may have to be woken for.
struct Candidate {
    id: String,
    is_task: bool,
    /// Since when there has been something to tell.
    due_since: Option<Timestamp>,
}

enum Claim {
    /// This process, and no other, is to wake the agent with this message.
    Won(String),
    NothingToWakeFor,
}

impl Claim {
    fn into_message(self) -> Option<String> {
        if let Self::Won(message) = self { Some(message) } else { None }
    }
}

/// Tries to win the right to wake the agent. Nothing while one of the waits may still need that.
fn claim(candidates: &mut [Candidate], notice_of: NoticeOf<'_>, look: &mut Look<'_>) -> Result<Option<Claim>> {
    look.again_at(LIVENESS_EVERY.after(look.now));
    let store = &look.app.store;
    let mut is_any_open = false;
    for Candidate { id, is_task, due_since } in candidates {
        let delivery = Part::Delivery.of(id);
        look.log(&Part::Result.of(id))?;
        if look.log(&delivery)?.last(&delivery)?.is_some() {
            continue;
        }
        let is_awaited = !holders(store, id)?.iter().all(|holder| holder.is_background);
        let mut notice = HostNotice::None;
        let news = match state(store, id) {
            Ok(WaitState::Cancelled) => continue,
            Ok(WaitState::Ended(result)) => {
                notice = notice_of(&result);
                describe(&result)
            }
            Ok(WaitState::Unattended) if !is_awaited => "lost its process. To go on".into(),
            // The agent must not sleep on. The call that it is told to make names the damage.
            Err(error) if error.kind == ErrorKind::Damaged => "ended: error. For its result".into(),
            Err(error) => return Err(error),
            Ok(WaitState::Unattended | WaitState::Waiting(_)) => {
                is_any_open = true;
                *due_since = None;
                continue;
            }
        };
        let due_since = *due_since.get_or_insert(look.now);
        let may_be_collected = (is_awaited || *is_task) && look.now < COLLECTED_WITHIN.after(due_since);
        if may_be_collected || (notice == HostNotice::Expected && look.now < NOTICE_WITHIN.after(due_since)) {
            is_any_open = true;
            continue;
        }
        let state = if notice == HostNotice::Given { WakeState::Woke } else { WakeState::Waking };
        let has_won = store.append(&[Draft::new(delivery, &state)?.if_last_is(0)], BUSY_TIMEOUT)?.is_some();
        if has_won && state == WakeState::Waking {
            return Ok(Some(Claim::Won(message(id, &news))));
        }
    }
    Ok((!is_any_open).then_some(Claim::NothingToWakeFor))
}

/// Blocks until the host's command has ended, and kills it if that takes too long.
fn finish_command(app: &Arc<App>, mut child: Child) -> Result<ExitStatus> {
    reactor::run(app, Arc::default(), |look| {
        look.again_at(COMMAND_POLL.after(look.now));
        if look.has_reached(COMMAND_PATIENCE.after(look.began)) {
            child.kill().context(|| "cannot end it")?;
        }
        child.try_wait().context(|| "cannot wait for it")
    })?;
    child.wait().context(|| "cannot wait for it")
}

/// Runs the host's command with the message, and records how that went.
pub(super) fn by_command(app: &Arc<App>, id: &str, is_task: bool, argv: &[String]) -> Result<()> {
    let [program, arguments @ ..] = argv else { return Ok(()) };
    let mut candidates = [Candidate { id: id.into(), is_task, due_since: None }];
    let claimed = reactor::run(app, Arc::default(), |look| claim(&mut candidates, &|_| HostNotice::None, look))?;
    let Some(message) = claimed.and_then(Claim::into_message) else { return Ok(()) };
    let spawned = programs::command(program, &app.env).args(arguments).arg(message).stdin(Stdio::null()).spawn();
    let outcome = match spawned.context(|| "cannot run it").and_then(|child| finish_command(app, child)) {
        Ok(status) if status.success() => WakeState::Woke,
        Ok(status) => WakeState::CouldNotWake(status.to_string()),
        Err(error) => WakeState::CouldNotWake(error.to_string()),
    };
    app.store.publish(Draft::new(Part::Delivery.of(id), &outcome)?).map(drop)
}

/// For a background hook of `host`: blocks until one of the session's waits ends, and gives the message to wake it with.
/// It gives up when its host has gone, or when the next turn's hook takes over.
pub fn by_hook(
    app: &Arc<App>,
    caller: &Caller,
    host: Option<Process>,
    notice_of: NoticeOf<'_>,
) -> Result<Option<String>> {
    let Some(assigned) = wakes::of_session(Part::Wake, caller) else { return Ok(None) };
    let Some(hooks) = wakes::of_session(Part::Hook, caller) else { return Ok(None) };
    let store = &app.store;
    let log = store.log()?;
    let mut candidates = Vec::new();
    for event in log.last_each(&assigned)? {
        let id = event.subject.last_token();
        let is_open =
            log.last(&Part::Delivery.of(&id))?.is_none() && !matches!(state(store, &id), Ok(WaitState::Cancelled));
        // Finding the wait shows that the id is one of ours, and not text that someone put in the store.
        if is_open && stored::stored_at(store, &id).or_trace("find a wait to wake for").is_some() {
            candidates.push(Candidate { id, is_task: event.decode()?, due_since: None });
        }
    }
    if candidates.is_empty() {
        return Ok(None);
    }
    // Where the store is too busy to take this, the hook still serves, beside the earlier ones.
    let own = store
        .publish(Draft::marker(hooks.clone()))
        .or_trace("take over from earlier hooks")
        .map_or_else(|| log.head(), Ok)?;
    log.delete(&[(hooks.clone(), own.saturating_sub(1))], Duration::ZERO).or_trace("forget earlier hooks");
    let claimed = reactor::run(app, Arc::default(), |look| {
        let is_replaced = look.log(&hooks)?.last(&hooks)?.is_some_and(|event| event.seq > own);
        if is_replaced || host.as_ref().is_some_and(|host| !host.is_alive()) {
            return Ok(Some(Claim::NothingToWakeFor));
        }
        claim(&mut candidates, notice_of, look)
    })?;
    Ok(claimed.and_then(Claim::into_message))
}
