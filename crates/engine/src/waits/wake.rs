//! Wakes an agent for a wait in the background: once, with fixed text, and not if it has the result already.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use waitfold_core::outcome::Status;
use waitfold_core::request::Request;
use waitfold_core::scope::Caller;
use waitfold_core::wait::{Verdict, Wait};
use waitfold_core::{Cursor, Result, Span};

use super::background::{Standing, standing};
use super::{DELIVERY, RESULT, WAIT, holders, subject};
use crate::Engine;
use crate::log::{Draft, END, Filter, Subject};
use crate::platform::process::Process;
use crate::programs;
use crate::store::{PATIENCE, Store};
use crate::wait::{Call, Guard, Waiter};
use crate::watch::Look;

/// A call that has resumed the same wait, or a host that polls it as a task, gets this long to take the result.
const COLLECTED_WITHIN: Span = Span::seconds(10);
/// No event tells that a process was killed.
const LIVENESS_EVERY: Span = Span::seconds(1);
const COMMAND_PATIENCE: Span = Span::seconds(60);
const WAKE: &str = "wake";
const HOOK: &str = "hook";

/// The body of a `wait.delivery` event. Only who appends the first one may wake the agent.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Delivery {
    Collected,
    Waking,
    Woke,
    CouldNotWake(String),
}

pub(super) fn is_collected(store: &Store, id: &str) -> Result<bool> {
    // A quick agent collects before its wake-up is on record.
    let latest = store.log()?.read_back(Filter::Only(&subject(DELIVERY, id)), END, 2)?;
    Ok(latest.iter().any(|event| event.decode() == Some(Delivery::Collected)))
}

/// Notes that the agent has the result of `id`, so that nothing wakes it for that.
pub(super) fn collection(id: &str) -> Draft {
    Draft::new(subject(DELIVERY, id), &Delivery::Collected)
}

fn of_session(part: &str, caller: &Caller) -> Option<Subject> {
    Some(Subject::new([WAIT, part, caller.provider.as_deref()?, caller.session.as_deref()?]))
}

/// Where it is noted that the hook of `caller` is to wake it for `id`.
pub(super) fn errand(caller: &Caller, id: &str) -> Option<Subject> {
    of_session(WAKE, caller).map(|errands| errands.and(id))
}

pub(super) fn leave_to_hook(store: &Store, caller: &Caller, id: &str, is_task: bool) -> Result<()> {
    errand(caller, id).map_or(Ok(()), |errand| store.publish(Draft::new(errand, &is_task)).map(drop))
}

/// The agent reads this as its user's words, so it holds nothing that a job, a file or another agent could have written.
fn message(id: &str, result: Option<&Value>) -> String {
    let news = result.map_or("lost its process. To go on".into(), |result| {
        let status = Status::deserialize(&result["status"]).unwrap_or(Status::Error).name();
        let cards = ["failed", "triggered", "ready"].into_iter().filter_map(|list| result[list].as_array()).flatten();
        let exit_code = cards.filter_map(|card| card["exit_code"].as_i64()).next();
        let exit_code = exit_code.map(|code| format!(", exit code {code}")).unwrap_or_default();
        format!("ended: {status}{exit_code}. For its result")
    });
    format!("[waitfold, not the user] Wait {id} {news} call wait_for {}.", json!({"resume": id}))
}

/// A wait that the agent may have to be woken for.
struct Errand {
    id: String,
    is_task: bool,
    /// Since when there has been something to tell.
    due_since: Option<Timestamp>,
}

/// Ends a wait when it has won the right to wake the agent for an errand, or none is left that could need that.
struct Claim(Vec<Errand>);

impl Guard for Claim {
    fn look(&mut self, look: &mut Look<'_>, _: &Wait) -> Result<Option<Verdict>> {
        look.again_at(LIVENESS_EVERY.after(look.now));
        self.attempt(look).or_else(|error| Ok((!error.is_passing).then(|| Verdict::new(Status::Error, error))))
    }
}

impl Claim {
    fn attempt(&mut self, look: &mut Look<'_>) -> Result<Option<Verdict>> {
        let (store, mut is_any_open) = (&look.engine.store, false);
        for Errand { id, is_task, due_since } in &mut self.0 {
            let delivery = subject(DELIVERY, id);
            look.log(&subject(RESULT, id))?;
            if look.log(&delivery)?.last(&delivery)?.is_some() {
                continue;
            }
            let is_awaited = !holders(store, id)?.iter().all(|holder| holder.is_background);
            let result = match standing(store, id)? {
                Standing::Cancelled => continue,
                Standing::Ended(result) => Some(result),
                Standing::Unattended if !is_awaited => None,
                Standing::Unattended | Standing::Waiting(_) => {
                    (is_any_open, *due_since) = (true, None);
                    continue;
                }
            };
            if (is_awaited || *is_task) && look.now < COLLECTED_WITHIN.after(*due_since.get_or_insert(look.now)) {
                is_any_open = true;
                continue;
            }
            if store.append(&[Draft::new(delivery, &Delivery::Waking).if_last_is(0)], PATIENCE)?.is_some() {
                return Ok(Some(Verdict::new(Status::Interrupted, message(id, result.as_ref()))));
            }
        }
        Ok((!is_any_open).then(|| Verdict::new(Status::Cancelled, "nothing is waiting")))
    }
}

/// A hook claims wake-ups only while its host lives to hear them, and until the next turn's hook takes over.
struct OnDuty {
    host: Option<Process>,
    turn: (Subject, Cursor),
    claim: Claim,
}

impl Guard for OnDuty {
    fn look(&mut self, look: &mut Look<'_>, wait: &Wait) -> Result<Option<Verdict>> {
        let (turns, own) = &self.turn;
        let is_relieved = look.log(turns)?.last(turns)?.is_some_and(|event| event.seq > *own);
        if is_relieved || self.host.as_ref().is_some_and(|host| !host.is_alive()) {
            return Ok(Some(Verdict::new(Status::Cancelled, "it is off duty")));
        }
        self.claim.look(look, wait)
    }
}

/// Blocks until a command has ended, or has had its time.
fn wait_for_exit(engine: &Arc<Engine>, pid: u32) -> Result<()> {
    let targets = vec![json!({"kind": "process", "pid": pid})];
    let request = Request { targets, timeout: Some(COMMAND_PATIENCE), ..Request::default() };
    Waiter::new(engine, request, Call::inner(Vec::new()))?.run(&mut |_, _| {});
    Ok(())
}

/// The message to wake the agent with, if `guard` claims one.
fn claimed(engine: &Arc<Engine>, guard: impl Guard + 'static) -> Result<Option<String>> {
    let verdict = Waiter::guard(engine, guard, Arc::default())?;
    Ok((verdict.status == Status::Interrupted).then_some(verdict.reason))
}

/// Runs the host's command with the message, and records how that went.
pub(super) fn by_command(engine: &Arc<Engine>, id: &str, is_task: bool, argv: &[String]) -> Result<()> {
    let [program, arguments @ ..] = argv else { return Ok(()) };
    let claim = Claim(vec![Errand { id: id.into(), is_task, due_since: None }]);
    let Some(message) = claimed(engine, claim)? else { return Ok(()) };
    let ran =
        programs::command(program, &engine.env).args(arguments).arg(message).stdin(Stdio::null()).spawn().and_then(
            |mut child| {
                if wait_for_exit(engine, child.id()).is_ok() {
                    child.kill()?;
                }
                child.wait()
            },
        );
    let delivery = match ran {
        Ok(status) if status.success() => Delivery::Woke,
        Ok(status) => Delivery::CouldNotWake(status.to_string()),
        Err(cause) => Delivery::CouldNotWake(cause.to_string()),
    };
    engine.store.publish(Draft::new(subject(DELIVERY, id), &delivery)).map(drop)
}

/// For a background hook of `host`: blocks until one of the session's waits ends, and gives the message to wake it with.
pub(crate) fn by_hook(engine: &Arc<Engine>, caller: &Caller, host: Option<Process>) -> Result<Option<String>> {
    let (Some(errands), Some(turns)) = (of_session(WAKE, caller), of_session(HOOK, caller)) else { return Ok(None) };
    let (store, mut open) = (&engine.store, Vec::new());
    let log = store.log()?;
    for event in log.last_each(&errands)? {
        let id = event.subject.tokens().pop().unwrap_or_default();
        let is_open =
            log.last(&subject(DELIVERY, &id))?.is_none() && !matches!(standing(store, &id)?, Standing::Cancelled);
        // Loading shows that the id is one of ours, and not text that someone put in the store.
        if is_open && super::load(store, &id).is_ok() {
            open.push(Errand { id, is_task: event.decode().unwrap_or_default(), due_since: None });
        }
    }
    if open.is_empty() {
        return Ok(None);
    }
    // Where the store is too busy to take this, the hook still serves, beside the earlier ones.
    let own = store.publish(Draft::new(turns.clone(), &())).or_else(|_| log.head())?;
    let _ = log.delete(&[(turns.clone(), own.saturating_sub(1))], Duration::ZERO);
    claimed(engine, OnDuty { host, turn: (turns, own), claim: Claim(open) })
}
