//! The `wait_for` tool.

use std::sync::Arc;

use jiff::Timestamp;
use rmcp::model::CallToolResponse;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use waitfold_core::condition::{Kind, Usage};
use waitfold_core::error::Context;
use waitfold_core::outcome::Status;
use waitfold_core::request::Request;
use waitfold_core::scope::{Caller, WakeRoute};
use waitfold_core::{ErrorKind, Result};
use waitfold_engine::jobs;
use waitfold_hosts as hosts;
use waitfold_sys::trace::Trace;
use waitfold_wait::background::{self, HostNotice, Order, WaitState};
use waitfold_wait::waiter::{self, Call, Waiter};
use waitfold_wait::{App, gate};

use super::tool::{self, Effect, Loading, Tool, ToolCall};
use super::{blocking, tasks};

const BEFORE_KINDS: &str = "\
Block until done. jobs: shell session or task ids, or `waitfold run` names. agents: ids or names. \
targets, wake_on (ends it early): [{kind,...}]";
const AFTER_KINDS: &str = "\
job, file, http, command take text|regex, fail_text|fail_regex. timeout: default 10m. \
wake: end your turn and be woken. To go on, pass continue_wait as request.";

fn description() -> String {
    let kind = |(name, usage): &(&str, Usage)| match usage.tool_fields {
        "" => (*name).to_owned(),
        fields => format!("{name}{{{fields}}}"),
    };
    format!("{BEFORE_KINDS}\n{}\n{AFTER_KINDS}", Kind::USAGES.iter().map(kind).collect::<Vec<_>>().join(" "))
}

fn properties() -> Value {
    let text = json!({"type": "string"});
    let flag = json!({"type": "boolean"});
    let texts = json!({"type": "array", "items": text});
    let conditions = json!({"type": "array", "items": {"type": "object", "additionalProperties": true}});
    json!({"request": {"type": "object", "properties": {
        "agents": texts,
        "jobs": texts,
        "targets": conditions,
        "wake_on": conditions,
        "mode": {"type": "string", "enum": ["all", "any", "quorum"]},
        "quorum": {"type": "integer"},
        "timeout": text,
        "wake": flag,
        
    }, "additionalProperties": true}})
}

pub const TOOL: Tool = Tool {
    name: "wait_for",
    description,
    properties,
    required: &["request"],
    effect: Effect::ReadOnly,
    loading: Loading::UpFront,
    is_offered: |_| true,
    call: |call| Box::pin(wait_for(call)),
};

async fn wait_for(mut call: ToolCall) -> Result<CallToolResponse> {
    let request = Request::read(std::mem::take(&mut call.arguments).into())?;
    call.require_folder_for(&request)?;
    if let Some(id) = request.unchanged_id().map(String::from)
        && let Ok(WaitState::Ended(result)) = call.off_thread(move |app| background::collect(&app.store, &id)).await
        && !result.has_open_offer()
        && (!result.may_be_outdated() || still_matches(&call, request.clone()).await?)
    {
        return Ok(tool::reply(result.into()));
    }
    call.granted.extend(request.unchanged_id().into_iter().flat_map(|id| call.server.granted.get(id)));
    let refusal = match attempt(&call, request.clone()).await {
        Err(refusal) if refusal.kind == ErrorKind::Permission => refusal,
        replied => return replied,
    };
    let asked = request.clone();
    let wait_call = call.wait_call()?;
    let unmet = call
        .off_thread(move |app| Ok(gate::unmet(&waiter::plan(app, asked, &wait_call)?, &wait_call.policy, &app.env)))
        .await?;
    let needs = unmet.into_iter().map(|(_, need)| need).collect();
    match call.ask_permission(needs, refusal).await? {
        Some(question) => Ok(question),
        None => attempt(&call, request).await,
    }
}

/// Whether one look finds the wait matched now.
async fn still_matches(call: &ToolCall, request: Request) -> Result<bool> {
    let wait_call = Call { is_stored: false, holds_up_caller: false, is_tool_call: false, ..call.wait_call()? };
    call.off_thread(move |app| {
        let waiter = Waiter::new(app, request, wait_call).or_trace("look at a saved match again");
        Ok(waiter.and_then(|mut waiter| waiter.first_look()).is_some_and(|outcome| outcome.status == Status::Matched))
    })
    .await
}

async fn attempt(call: &ToolCall, request: Request) -> Result<CallToolResponse> {
    if request.wake == Some(true)
        && let Some(reply) = in_background(call, request.clone()).await?
    {
        return Ok(reply);
    }
    let outcome = blocking::wait(call, request).await?;
    // A permission granted once covers the whole wait, however many calls that takes.
    if let Some(id) = outcome.continue_wait.as_ref().and_then(|next| next.resume.as_deref()) {
        call.server.granted.put(id, &call.granted);
    }
    Ok(tool::reply(json!(outcome)))
}

fn will_wake(id: &str, deadline: Timestamp, is_by_host: bool) -> CallToolResponse {
    let reason = match is_by_host {
        true => {
            "end your turn: the notice that this command has ended will wake you, and continue_wait then has the result"
        }
        false => "waiting in the background: end your turn, and you will be woken",
    };
    let next = Request::resuming(id);
    tool::reply(json!({"status": Status::Pending, "reason": reason, "deadline": deadline, "continue_wait": next}))
}

/// Whether the wait is only for a command whose end the host announces by itself.
fn host_will_wake(waiter: &mut Waiter, app: &App, caller: &Caller) -> bool {
    let is_announced = |id: &str| jobs::host_notice(&app.store, caller, id) == HostNotice::Expected;
    waiter.plan().awaits_only_a_jobs_end() && waiter.observation(0).seen.id.as_deref().is_some_and(is_announced)
}

/// `None` if the caller could not be woken, or the wait cannot go to the background. The call then blocks instead.
async fn in_background(call: &ToolCall, request: Request) -> Result<Option<CallToolResponse>> {
    // A subagent that ends its turn has given its answer. Before rounds, the protocol had no such tasks.
    let is_task = call.caller.subagent.is_none()
        && tool::has_rounds(&call.context)
        && call.context.client_capabilities().is_some_and(|capabilities| capabilities.supports_tasks());
    let host = call.caller.provider.as_deref().and_then(|name| hosts::find(name).ok());
    let route = host.and_then(|host| host.wake_route(&call.caller, &call.context.meta, &call.server.app.env));
    if !is_task && route.is_none() {
        return Ok(None);
    }
    let wait_call = call.wait_call()?;
    let server = call.server.clone();
    let granted = call.granted.clone();
    let handover = Arc::downgrade(&call.handover);
    let (done, reply) = oneshot::channel();
    // A send fails only if the call has been dropped, and then nobody wants its reply.
    tokio::task::spawn_blocking(move || {
        let app = &server.app;
        let caller = wait_call.caller.clone();
        let policy = wait_call.policy.clone();
        let running =
            request.unchanged_id().filter(|id| background::is_running(&app.store, id, &caller)).map(String::from);
        let mut waiter = match Waiter::new(app, request, wait_call) {
            Ok(waiter) => waiter,
            Err(error) => return drop(done.send(Err(error))),
        };
        if let Some(outcome) = waiter.first_look() {
            let send = || done.send(Ok(Some(tool::reply(json!(outcome))))).is_ok();
            return blocking::deliver(&mut waiter, &handover, false, send);
        }
        let start = || {
            // The host gives a hook as long as it gives a call.
            let deadline = waiter.plan().deadline;
            let outlasts_hook = server.call_limit.is_some_and(|limit| limit.after(Timestamp::now()) < deadline);
            if outlasts_hook && !is_task && matches!(route, Some(WakeRoute::Hook)) {
                return None;
            }
            // A task's end always wakes the agent, while the hook keeps quiet if the host has woken it.
            let is_by_host =
                !outlasts_hook && matches!(route, Some(WakeRoute::Hook)) && host_will_wake(&mut waiter, app, &caller);
            let is_task = is_task && !is_by_host;
            let id = running.or_else(|| background::store(&app.store, waiter.plan()).or_trace("store the wait"))?;
            server.granted.put(&id, &granted);
            background::start(app, &Order { id: id.clone(), caller, policy, is_task, route })
                .or_trace("start the wait in the background")?;
            Some(if is_task { tasks::created(&id) } else { will_wake(&id, deadline, is_by_host) })
        };
        let started = start();
        // Drop this waiter first, or the blocking wait that may follow would meet it in a room's queue.
        drop(waiter);
        drop(done.send(Ok(started)));
    });
    reply.await.context(|| "the wait was lost")?
}
