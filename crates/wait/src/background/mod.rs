//! A wait that goes on in a process of its own after its call has returned, and then wakes the agent once.

mod wake;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use waitfold_core::Result;
use waitfold_core::error::ensure;
use waitfold_core::outcome::{SavedOutcome, Status};
use waitfold_core::plan::Plan;
use waitfold_core::policy::Policy;
use waitfold_core::request::Request;
use waitfold_core::scope::{Caller, WakeRoute};
use waitfold_store::store::Store;
use waitfold_sys::helper;
use waitfold_sys::platform::relay;
use waitfold_sys::trace::Trace;

pub use self::wake::{HostNotice, by_hook as wake_by_hook};
use crate::App;
use crate::reactor::Inbox;
use crate::source::Features;
use crate::stored::{self, Part, REPLY_PATIENCE, holders, wakes};
use crate::waiter::{Call, Update, Waiter};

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

/// Stores `plan` for a process in the background, and gives its id.
pub fn store(store: &Store, plan: &Plan) -> Result<String> {
    ensure(!plan.holds_secret(), "", "a wait that holds a secret is not stored")?;
    let (id, draft) = stored::draft(store, &plan.whole_request())?;
    store.append(&[draft], REPLY_PATIENCE).map(|_| id)
}

/// Whether a process is waiting on `id` for `caller`. A second one would wake it twice.
pub fn is_running(store: &Store, id: &str, caller: &Caller) -> bool {
    matches!(state(store, id).or_trace("look for a wait in the background"), Some(WaitState::Waiting(known)) if known.id(|| None) == caller.id(|| None))
}

/// Starts the process if there is none, and returns once it is waiting or done.
pub fn start(app: &App, order: &Order) -> Result<()> {
    if matches!(state(&app.store, &order.id)?, WaitState::Unattended) {
        launch(app, order)?;
    }
    match order.route {
        Some(WakeRoute::Hook) => wake::assign_to_hook(&app.store, &order.caller, &order.id, order.is_task),
        _ => Ok(()),
    }
}

fn launch(app: &App, order: &Order) -> Result<()> {
    let mut command = app.helper_command()?;
    command.arg(COMMAND);
    helper::start(command, Some(order), "the wait in the background")
}

/// The life of the process that [`start`] starts.
pub fn serve(app: &Arc<App>, features: &'static Features, order: Order, inbox: Arc<Inbox>) -> Result<()> {
    let Order { id, caller, policy, is_task, route } = order;
    let call = Call { policy, inbox, holds_up_caller: false, ..Call::open(features, caller) };
    let mut waiter = Waiter::new(app, Request::resuming(&id), call)?;
    waiter.run(&mut |update, _| {
        if matches!(update, Update::Stored(_)) {
            relay::close_output().or_trace("close the output");
        }
    });
    drop(waiter);
    relay::close_output().or_trace("close the output");
    match route {
        Some(WakeRoute::Command(argv)) => wake::by_command(app, &id, is_task, &argv),
        _ => Ok(()),
    }
}

/// How a wait in the background stands.
pub enum WaitState {
    Ended(SavedOutcome),
    Cancelled,
    /// On behalf of this caller.
    Waiting(Caller),
    /// No process is waiting on it, and none has left a result.
    Unattended,
}

fn state(store: &Store, id: &str) -> Result<WaitState> {
    // In this order, since a process stores its result before it lets go.
    let holder = holders(store, id)?.into_iter().find(|holder| holder.is_background);
    let log = store.log()?;
    let result = log.get::<SavedOutcome>(&Part::Result.of(id))?;
    Ok(match (result, holder) {
        (Some(result), _) if result.status() == Status::Cancelled => WaitState::Cancelled,
        (Some(result), _) => WaitState::Ended(result),
        (None, Some(holder)) => WaitState::Waiting(holder.caller),
        (None, None) if log.last(&Part::Cancel.of(id))?.is_some() => WaitState::Cancelled,
        (None, None) => WaitState::Unattended,
    })
}

/// How `id` stands. A result that this gives counts as collected.
pub fn collect(store: &Store, id: &str) -> Result<WaitState> {
    let state = state(store, id)?;
    if matches!(state, WaitState::Ended(_)) && !wakes::is_collected(store, id)? {
        store.append(&[wakes::collection(id)?], REPLY_PATIENCE).or_trace("note that a result was collected");
    }
    Ok(state)
}
