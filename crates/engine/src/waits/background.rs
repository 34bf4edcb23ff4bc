//! A wait that goes on in a process of its own after its call has returned, and then wakes the agent once.

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use waitfold_core::error::{Context, ensure};
use waitfold_core::outcome::{Outcome, Status};
use waitfold_core::plan::Plan;
use waitfold_core::policy::Policy;
use waitfold_core::request::Request;
use waitfold_core::scope::Caller;
use waitfold_core::wait::{Verdict, Wait};
use waitfold_core::{Result, Span, limits};

use super::{Activity, DELIVERY, RESULT, STATE, WAIT, subject};
use crate::Engine;
use crate::hosts::WakeRoute;
use crate::log::{Draft, Subject};
use crate::platform::relay;
use crate::store::{PATIENCE, Store};
use crate::wait::{Call, Guard, Inbox, Update, Waiter};
use crate::watch::Look;

/// The hidden command that runs [`serve`].
pub const COMMAND: &str = "background-wait";
/// A call that resumed the same wait ends at about the same moment, and its agent then needs no waking.
const COLLECTED_WITHIN: Duration = Duration::from_millis(150);

/// All that the process is told. It comes from the call and never from the store, which an agent can write.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub id: String,
    pub caller: Caller,
    pub policy: Policy,
    /// Unset for an MCP task, whose host asks for the result by itself.
    pub route: Option<WakeRoute>,
}

/// The body of a `wait.delivery` event. Only who appends the first one may wake the agent.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Delivery {
    Collected,
    Waking,
    Woke,
    CouldNotWake(String),
}

/// Stores `plan` for a process in the background, and gives its id. Nothing if it cannot be stored.
pub fn store(store: &Store, plan: &Plan) -> Option<String> {
    let (id, draft) = (!plan.holds_secret()).then(|| super::draft(&plan.whole_request()))?;
    store.publish(draft).ok().map(|_| id)
}

/// Starts the process, and returns once it is waiting or done.
pub fn start(engine: &Engine, order: &Order) -> Result<()> {
    if let (Some(WakeRoute::Hook), Some(wakes)) = (&order.route, wakes_of(&order.caller)) {
        engine.store.publish(Draft::new(wakes.and(&order.id), &()))?;
    }
    let mut command = engine.own_command()?;
    relay::detach(command.arg(COMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()));
    let mut complaint = String::new();
    let mut launch = || -> std::io::Result<()> {
        let mut child = command.spawn()?;
        child.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(json!(order).to_string().as_bytes()))?;
        child.stdout.take().map_or(Ok(0), |mut stdout| stdout.read_to_string(&mut complaint))?;
        std::thread::Builder::new().spawn(move || child.wait()).map(drop)
    };
    launch().context(|| "cannot start the wait in the background")?;
    ensure(complaint.is_empty(), "", format_args!("cannot start the wait in the background: {}", complaint.trim()))
}

/// The life of the process that [`start`] starts.
pub fn serve(engine: &Arc<Engine>, order: Order, inbox: Arc<Inbox>) -> Result<()> {
    let Order { id, caller, policy, route } = order;
    let call = Call { policy, inbox, holds_up_caller: false, ..Call::open(caller) };
    let mut waiter = Waiter::new(engine, Request::resuming(&id), call)?;
    let outcome = waiter.run(&mut |update, _| {
        if matches!(update, Update::Stored(_)) {
            let _ = relay::close_output();
        }
    });
    drop(waiter);
    let _ = relay::close_output();
    let Some(WakeRoute::Command(argv)) = route.filter(|_| outcome.status.is_conclusive()) else { return Ok(()) };
    std::thread::sleep(COLLECTED_WITHIN);
    if let (true, [program, arguments @ ..]) = (claim_wake(&engine.store, &id)?, &argv[..]) {
        let ran =
            Command::new(program).args(arguments).arg(message(&id, &json!(outcome))).stdin(Stdio::null()).status();
        let delivery = match ran {
            Ok(status) if status.success() => Delivery::Woke,
            Ok(status) => Delivery::CouldNotWake(status.to_string()),
            Err(cause) => Delivery::CouldNotWake(cause.to_string()),
        };
        engine.store.publish(Draft::new(subject(DELIVERY, &id), &delivery))?;
    }
    Ok(())
}

fn claim_wake(store: &Store, id: &str) -> Result<bool> {
    Ok(store.append(&[Draft::new(subject(DELIVERY, id), &Delivery::Waking).if_last_is(0)], PATIENCE)?.is_some())
}

/// The agent reads this as its user's words, so it holds nothing that a job, a file or another agent could have written.
fn message(id: &str, result: &Value) -> String {
    let status = Status::deserialize(&result["status"]).unwrap_or(Status::Error).name();
    let cards = ["failed", "triggered", "ready"].into_iter().filter_map(|group| result[group].as_array()).flatten();
    let exit_code =
        cards.filter_map(|card| card["exit_code"].as_i64()).next().map(|code| format!(", exit code {code}"));
    let call = json!({"resume": id});
    format!(
        "[waitfold, not the user] Wait {id} ended: {status}{}. For its result call wait_for {call}.",
        exit_code.unwrap_or_default()
    )
}

pub(super) fn is_collected(store: &Store, id: &str) -> Result<bool> {
    Ok(matches!(super::last(store, DELIVERY, id)?, Some(Delivery::Collected)))
}

/// Notes that the agent has the result of `id`, so that nothing wakes it for that.
pub(crate) fn collection(id: &str) -> Draft {
    Draft::new(subject(DELIVERY, id), &Delivery::Collected)
}

/// How a wait in the background stands.
pub enum Standing {
    Ended(Value),
    Waiting,
    /// No process is waiting on it, and none has left a result.
    Unattended,
}

/// How `id` stands. A result that this gives counts as collected.
pub fn collect(store: &Store, id: &str) -> Result<Standing> {
    // In this order, since a result is stored before the state that says that the wait has ended.
    let activity = super::last::<Activity>(store, STATE, id)?;
    let is_waiting = activity.is_some_and(|activity| activity.is_waiting(store));
    match super::last::<Value>(store, RESULT, id)? {
        Some(result) => {
            if !is_collected(store, id)? {
                let _ = store.publish(collection(id));
            }
            Ok(Standing::Ended(result))
        }
        None => Ok(if is_waiting { Standing::Waiting } else { Standing::Unattended }),
    }
}

fn wakes_of(caller: &Caller) -> Option<Subject> {
    Some(Subject::new([WAIT, "wake", caller.provider.as_deref()?, caller.session.as_deref()?]))
}

/// Ends a hook's wait when there is something to wake its session for, or nothing left that could be.
struct Rewake(Subject);

impl Rewake {
    fn undelivered(&self, store: &Store) -> Result<Vec<String>> {
        let ids = store.log()?.last_each(&self.0)?.into_iter().filter_map(|event| event.subject.tokens().pop());
        let is_open = |id: &String| {
            super::load(store, id).is_ok() && matches!(super::last::<Delivery>(store, DELIVERY, id), Ok(None))
        };
        Ok(ids.filter(is_open).collect())
    }
}

impl Guard for Rewake {
    fn look(&mut self, look: &mut Look<'_>, _: &Wait) -> Result<Option<Verdict>> {
        let (store, mut is_any_waiting) = (&look.engine.store, false);
        for id in self.undelivered(store)? {
            look.log(&subject(RESULT, &id))?;
            look.log(&subject(DELIVERY, &id))?;
            is_any_waiting |=
                super::last::<Activity>(store, STATE, &id)?.is_some_and(|activity| activity.is_waiting(store));
            let result = super::last::<Value>(store, RESULT, &id)?.filter(|result| result["status"] != "cancelled");
            if let Some(result) = result
                && claim_wake(store, &id)?
            {
                return Ok(Some(Verdict::new(Status::Interrupted, message(&id, &result))));
            }
        }
        Ok((!is_any_waiting).then(|| Verdict::new(Status::Cancelled, "nothing is waiting")))
    }
}

/// For a host's background hook: blocks until one of the session's waits ends, and gives the message to wake it with.
pub fn next_wake(engine: &Arc<Engine>, caller: Caller) -> Result<Option<String>> {
    let Some(rewake) = wakes_of(&caller).map(Rewake) else { return Ok(None) };
    if rewake.undelivered(&engine.store)?.is_empty() {
        return Ok(None);
    }
    let never = json!({"kind": "signal", "key": crate::random_id(16)});
    let deadline = Span::seconds(limits::WAIT_DAYS * 86_400 - 1).after(Timestamp::now());
    let request = Request { targets: vec![never], deadline: Some(deadline), ..Request::default() };
    let Outcome { status, reason, .. } =
        Waiter::new(engine, request, Call::inner(vec![Box::new(rewake)]))?.run(&mut |_, _| {});
    Ok((status == Status::Interrupted).then_some(reason))
}
