//! One run of a hook. It opens the store only for a payload that matters.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use waitfold_core::Result;
use waitfold_core::agents::Dispatch;
use waitfold_core::scope::Caller;

use super::aftermath::Aftermath;
use super::{recorder, spool};
use crate::hosts::{self, HOSTS, Host, Payload, moments};
use crate::waits::wake;
use crate::{Engine, courier, rooms};

/// Hosts give some hooks one second, and every hook delays an agent's step.
const PATIENCE: Duration = Duration::from_millis(400);

/// For a hook that the host runs in the background: the message to wake the main agent with, once there is one.
pub fn await_wake(engine: &Arc<Engine>, route: &'static dyn Host, json: &Value) -> Result<Option<String>> {
    let payload = Payload { json, at: Timestamp::now(), route: route.name() };
    let is_own_payload = !HOSTS.iter().any(|host| host.claims(&payload));
    let session = payload.name("/session_id").filter(|_| is_own_payload);
    let caller = Caller { provider: Some(route.name().into()), session, ..Caller::default() };
    wake::by_hook(engine, &caller, hosts::process_of(route, &engine.env))
}

/// The reply that lets the host go on, from a hook that lost its arguments and so does not know its store.
pub fn neutral_reply(json: &Value) -> Value {
    let payload = Payload { json, at: Timestamp::now(), route: "" };
    let host = HOSTS.iter().find(|host| host.claims(&payload));
    host.map_or_else(|| json!({}), |host| host.reply(&payload))
}

/// Records what `json` says. Gives the reply that the host must get, whether or not that succeeded.
pub fn run(engine: &Engine, route: &'static dyn Host, json: &Value, at: Timestamp) -> (Value, Result<()>) {
    engine.store.shared().inspect(|shared| shared.finish_by(Instant::now() + PATIENCE));
    let payload = Payload { json, at, route: route.name() };
    let host = HOSTS.iter().copied().find(|host| host.claims(&payload)).unwrap_or(route);
    let recorded = host.hear(&payload).filter(|heard| !heard.facts.is_empty()).map_or(Ok(()), |heard| {
        let (process, provider) = (hosts::process_of(host, &engine.env), host.name().into());
        let identity = process.as_ref().map(|process| process.identity());
        let mut dispatch = Dispatch { provider, session: heard.session, at, host: identity, facts: heard.facts };
        let aftermath = host.unrecorded_stop(&payload).and_then(|agent| Aftermath::new(&dispatch, agent, process?));
        dispatch.facts.extend(aftermath.as_ref().map(Aftermath::beginning));
        submit(engine, &dispatch)?;
        aftermath.map_or(Ok(()), |aftermath| aftermath.leave_behind(engine))
    });
    let objection = host.moment(&payload).and_then(|(caller, moment)| {
        // Whatever goes wrong with a room, the agent goes on.
        let reason = rooms::hook::attend(engine, host, &caller, &moment, PATIENCE).ok()??;
        Some(moments::objection(&moment, &reason))
    });
    (objection.unwrap_or_else(|| host.reply(&payload)), recorded)
}

/// Stores it, or else spools it.
pub(super) fn submit(engine: &Engine, dispatch: &Dispatch) -> Result<()> {
    let store = &engine.store;
    // Through the spool, one process at a time delivers, and so can tell what an earlier one got through.
    if store.shared().is_some() && spool::add(store, dispatch).is_ok() {
        return if spool::drain(store, PATIENCE) { Ok(()) } else { courier::send(engine) };
    }
    // What is already spooled happened first.
    let is_stored = spool::drain(store, PATIENCE) && recorder::record(store, dispatch, PATIENCE).is_ok();
    if is_stored { Ok(()) } else { spool::add(store, dispatch) }
}
