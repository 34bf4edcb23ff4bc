//! A wait that goes on in a process of its own after its call has returned, and then wakes the agent once.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use waitfold_core::Result;
use waitfold_core::outcome::Status;
use waitfold_core::plan::Plan;
use waitfold_core::policy::Policy;
use waitfold_core::request::Request;
use waitfold_core::scope::Caller;

use super::{CANCEL, REPLY_PATIENCE, RESULT, holders, subject, wake};
use crate::Engine;
use crate::hosts::WakeRoute;
use crate::platform::relay;
use crate::store::Store;
use crate::wait::{Call, Inbox, Update, Waiter};

/// The hidden command that runs [`serve`].
pub const COMMAND: &str = "background-wait";

/// All that the process is told. It comes from the call and never from the store, which an agent can write.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub id: String,
    pub caller: Caller,
    pub policy: Policy,
    /// The host asks for the result by itself, so `route` is only for when it has stopped asking.
    pub is_task: bool,
    pub route: Option<WakeRoute>,
}

/// Stores `plan` for a process in the background, and gives its id. Nothing if it cannot be stored.
pub fn store(store: &Store, plan: &Plan) -> Option<String> {
    let (id, draft) = (!plan.holds_secret()).then(|| super::draft(store, &plan.whole_request()))?;
    store.append(&[draft], REPLY_PATIENCE).ok().map(|_| id)
}

/// Whether a process is waiting on `id` for `caller`. A second one would wake it twice.
pub fn is_running(store: &Store, id: &str, caller: &Caller) -> bool {
    matches!(standing(store, id), Ok(Standing::Waiting(known)) if known == *caller)
}

/// Starts the process if there is none, and returns once it is waiting or done.
pub fn start(engine: &Engine, order: &Order) -> Result<()> {
    if matches!(standing(&engine.store, &order.id)?, Standing::Unattended) {
        launch(engine, order)?;
    }
    match order.route {
        Some(WakeRoute::Hook) => wake::leave_to_hook(&engine.store, &order.caller, &order.id, order.is_task),
        _ => Ok(()),
    }
}

fn launch(engine: &Engine, order: &Order) -> Result<()> {
    let mut command = engine.own_command()?;
    command.arg(COMMAND);
    crate::detached::start(command, order, "the wait in the background")
}

/// The life of the process that [`start`] starts.
pub fn serve(engine: &Arc<Engine>, order: Order, inbox: Arc<Inbox>) -> Result<()> {
    let Order { id, caller, policy, is_task, route } = order;
    let call = Call { policy, inbox, holds_up_caller: false, ..Call::open(caller) };
    let mut waiter = Waiter::new(engine, Request::resuming(&id), call)?;
    waiter.run(&mut |update, _| {
        if matches!(update, Update::Stored(_)) {
            let _ = relay::close_output();
        }
    });
    drop(waiter);
    let _ = relay::close_output();
    match route {
        Some(WakeRoute::Command(argv)) => wake::by_command(engine, &id, is_task, &argv),
        _ => Ok(()),
    }
}

/// How a wait in the background stands.
pub enum Standing {
    Ended(Value),
    Cancelled,
    /// On behalf of this caller.
    Waiting(Caller),
    /// No process is waiting on it, and none has left a result.
    Unattended,
}

pub(super) fn standing(store: &Store, id: &str) -> Result<Standing> {
    // In this order, since a process stores its result before it lets go.
    let holder = holders(store, id)?.into_iter().find(|holder| holder.is_background);
    let log = store.log()?;
    let result = log.last(&subject(RESULT, id))?.and_then(|event| event.decode::<Value>());
    Ok(match (result, holder) {
        (Some(result), _) if result["status"] == json!(Status::Cancelled) => Standing::Cancelled,
        (Some(result), _) => Standing::Ended(result),
        (None, Some(holder)) => Standing::Waiting(holder.caller),
        (None, None) if log.last(&subject(CANCEL, id))?.is_some() => Standing::Cancelled,
        (None, None) => Standing::Unattended,
    })
}

/// How `id` stands. A result that this gives counts as collected.
pub fn collect(store: &Store, id: &str) -> Result<Standing> {
    let standing = standing(store, id)?;
    if matches!(standing, Standing::Ended(_)) && !wake::is_collected(store, id)? {
        let _ = store.append(&[wake::collection(id)], REPLY_PATIENCE);
    }
    Ok(standing)
}
