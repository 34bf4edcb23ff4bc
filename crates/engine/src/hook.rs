//! One run of a hook. It opens the store only for a payload that matters.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use waitfold_core::agents::Dispatch;
use waitfold_core::outcome::SavedOutcome;
use waitfold_core::scope::Caller;
use waitfold_core::{Error, Result};
use waitfold_hosts as hosts;
use waitfold_hosts::{HOSTS, Host, Payload, hook_phase};
use waitfold_sys::trace::Trace;
use waitfold_wait::{App, background};

use crate::agents::unconfirmed_stop::UnconfirmedStop;
use crate::callers;
use crate::jobs;
use crate::{agents, rooms};

/// Hosts give some hooks one second, and every hook delays an agent's step.
const STORE_TIMEOUT: Duration = Duration::from_millis(400);

/// For a hook that the host runs in the background: the message to wake the main agent with, once there is one.
pub fn await_wake(app: &Arc<App>, route: &'static dyn Host, json: &Value) -> Result<Option<String>> {
    let payload = Payload { json, at: Timestamp::now(), route: route.name() };
    let is_own_payload = !HOSTS.iter().any(|host| host.claims(&payload));
    let session = payload.name("/session_id").filter(|_| is_own_payload);
    let caller = Caller { provider: Some(route.name().into()), session, ..Caller::default() };
    let notice_of = |result: &SavedOutcome| {
        result.only_exited_job().map(|id| jobs::host_notice(&app.store, &caller, id)).unwrap_or_default()
    };
    background::wake_by_hook(app, &caller, hosts::process_of(route, &app.env), &notice_of)
}

/// The reply that lets the host go on, from a hook that lost its arguments and so does not know its store.
pub fn neutral_reply(json: &Value) -> Value {
    let payload = Payload { json, at: Timestamp::now(), route: "" };
    let host = HOSTS.iter().find(|host| host.claims(&payload));
    host.map_or_else(|| json!({}), |host| host.reply(&payload))
}

/// Records the payload `json`. Returns the reply that the host must get, whether or not recording succeeded.
pub fn run(app: &App, route: &'static dyn Host, json: &Value, at: Timestamp) -> (Value, Result<()>) {
    let payload = Payload { json, at, route: route.name() };
    let host = HOSTS.iter().copied().find(|host| host.claims(&payload)).unwrap_or(route);
    host.notify_holds(&payload, &app.env);
    if let Some(reason) = host.refusal(&payload, &app.env) {
        return (hook_phase::denying_reply(&reason), Ok(()));
    }
    // Asking the host may have taken a while, so the store's time starts only now.
    app.store.finish_by(Instant::now() + STORE_TIMEOUT);
    let recorded = record(app, host, &payload)
        .and(record_session_start(app, host, &payload))
        .and(jobs::native::record(app, host, &payload, STORE_TIMEOUT))
        .and(jobs::starts::announce(&app.store, host, &payload, STORE_TIMEOUT));
    let blocking_reply = host.phase(&payload).and_then(|(caller, phase)| {
        // An error in a room must not block the agent.
        let reason = rooms::hook::handle(app, host, &caller, &phase, STORE_TIMEOUT)
            .map_err(Error::from)
            .or_trace("handle a hook for a room")??;
        Some(hook_phase::blocking_reply(&phase, &reason))
    });
    (blocking_reply.unwrap_or_else(|| host.reply(&payload)), recorded)
}

fn record(app: &App, host: &dyn Host, payload: &Payload<'_>) -> Result<()> {
    let Some(parsed) = host.parse_hook(payload).filter(|parsed| !parsed.facts.is_empty()) else { return Ok(()) };
    let process = hosts::process_of(host, &app.env);
    let mut dispatch = Dispatch {
        provider: host.name().into(),
        session: parsed.session,
        at: payload.at,
        host: process.as_ref().map(|process| process.identity()),
        facts: parsed.facts,
    };
    let stop = host.unrecorded_stop(payload).and_then(|agent| UnconfirmedStop::new(&dispatch, agent, process?));
    dispatch.facts.extend(stop.as_ref().map(UnconfirmedStop::beginning));
    agents::submit(app, &dispatch, STORE_TIMEOUT)?;
    stop.map_or(Ok(()), |stop| stop.start_helper(app, STORE_TIMEOUT))
}

fn record_session_start(app: &App, host: &dyn Host, payload: &Payload<'_>) -> Result<()> {
    let Some(session) = host.started_session(payload) else { return Ok(()) };
    callers::record_session_start(&app.store, host.name(), &session, STORE_TIMEOUT)
}
