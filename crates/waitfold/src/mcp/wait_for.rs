//! The `wait_for` tool.

use std::sync::Arc;

use jiff::Timestamp;
use rmcp::model::CallToolResponse;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use waitfold_core::Result;
use waitfold_core::error::Context;
use waitfold_core::outcome::{self, Status};
use waitfold_core::request::Request;
use waitfold_engine::gate;
use waitfold_engine::hosts::{self, WakeRoute};
use waitfold_engine::wait::{self, Waiter};
use waitfold_engine::waits::background::{self, Order, Standing};

use super::tool::{self, Effect, Tool, ToolCall};
use super::{blocking, tasks};

const DESCRIPTION: &str = "\
Block until conditions hold, at no cost meanwhile. agents: subagent ids or names. \
jobs: names of commands started in a background shell as `waitfold run --name N -- CMD`. \
targets, and wake_on (ends the wait early), list {kind,...}:
agent{id,states,stall} job{name,stall} signal{key,state} file{path,event:exists|missing|changed,new_only,settle} \
http{url,status,json} tcp{address} process{pid|match} command{argv,cwd} ci{commit|pr|run,checks} turn message squad{run_id}
job, file, http and command take text|regex to wait for a line, and fail_text|fail_regex. \
timeout: 90, 4m30s, 2h; default 10m. wake: return now and be woken after ending your turn. \
On status pending, or to wait for the rest, pass continue_wait as request.";

fn properties() -> Value {
    let (text, flag) = (json!({"type": "string"}), json!({"type": "boolean"}));
    let texts = json!({"type": "array", "items": text});
    let conditions = json!({"type": "array", "items": {"type": "object", "properties": {"kind": text}, "additionalProperties": true}});
    json!({"request": {"type": "object", "properties": {
        "agents": texts,
        "jobs": texts,
        "targets": conditions,
        "wake_on": conditions,
        "mode": {"type": "string", "enum": ["all", "any", "quorum"]},
        "quorum": {"type": "integer"},
        "timeout": text,
        "wake": flag,
        "details": flag,
        "resume": text,
    }, "additionalProperties": true}})
}

pub const TOOL: Tool = Tool {
    name: "wait_for",
    description: DESCRIPTION,
    properties,
    required: &["request"],
    effect: Effect::ReadOnly,
    is_offered: |_| true,
    call: |call| Box::pin(wait_for(call)),
};

async fn wait_for(mut call: ToolCall) -> Result<CallToolResponse> {
    let request = Request::read(std::mem::take(&mut call.arguments).into())?;
    if let Some(id) = request.unchanged_id().map(String::from)
        && let Ok(Standing::Ended(result)) =
            call.off_thread(move |engine| background::collect(&engine.store, &id)).await
        && !outcome::has_open_offer(&result)
    {
        return Ok(tool::reply(result));
    }
    call.granted.extend(request.unchanged_id().into_iter().flat_map(|id| call.server.granted.get(id)));
    let refusal = match attempt(&call, request.clone()).await {
        Err(refusal) => refusal,
        replied => return replied,
    };
    let (asked, caller, policy) = (request.clone(), call.caller.clone(), call.policy()?);
    let unmet = call
        .off_thread(move |engine| {
            Ok(gate::unmet(&wait::plan(engine, asked, &engine.scope(caller))?, &policy, &engine.env))
        })
        .await?;
    let needs = unmet.into_iter().map(|(_, need)| need).collect();
    match call.ask_leave(needs, refusal).await? {
        Some(question) => Ok(question),
        None => attempt(&call, request).await,
    }
}

async fn attempt(call: &ToolCall, request: Request) -> Result<CallToolResponse> {
    if request.wake == Some(true)
        && let Some(reply) = in_background(call, request.clone()).await?
    {
        return Ok(reply);
    }
    let outcome = blocking::wait(call, request).await?;
    // Leave given once is for the whole wait, however many calls that takes.
    outcome
        .continue_wait
        .iter()
        .filter_map(|next| next.resume.as_deref())
        .for_each(|id| call.server.granted.put(id, &call.granted));
    Ok(tool::reply(json!(outcome)))
}

fn will_wake(id: &str, deadline: Timestamp) -> CallToolResponse {
    let reason = "waiting in the background: end your turn, and you will be woken";
    let next = Request::resuming(id);
    tool::reply(json!({"status": Status::Pending, "reason": reason, "deadline": deadline, "continue_wait": next}))
}

/// Nothing if the caller could not be woken, or the wait cannot go to the background. The call then blocks instead.
async fn in_background(call: &ToolCall, request: Request) -> Result<Option<CallToolResponse>> {
    // A subagent that ends its turn has given its answer.
    let is_task = call.caller.subagent.is_none()
        && call.context.client_capabilities().is_some_and(|capabilities| capabilities.supports_tasks());
    let host = call.caller.provider.as_deref().and_then(|name| hosts::find(name).ok());
    let route = host.and_then(|host| host.wake_route(&call.caller, &call.context.meta, &call.server.engine.env));
    if !is_task && route.is_none() {
        return Ok(None);
    }
    let (wait_call, server, granted) = (call.wait_call()?, call.server.clone(), call.granted.clone());
    let stake = Arc::downgrade(&call.stake);
    let (done, reply) = oneshot::channel();
    // A send fails only if the call has been dropped, and then nobody wants its reply.
    tokio::task::spawn_blocking(move || {
        let engine = &server.engine;
        let caller = wait_call.caller.clone();
        let policy = wait_call.policy.clone();
        let running =
            request.unchanged_id().filter(|id| background::is_running(&engine.store, id, &caller)).map(String::from);
        let mut waiter = match Waiter::new(engine, request, wait_call) {
            Ok(waiter) => waiter,
            Err(error) => return drop(done.send(Err(error))),
        };
        if let Some(outcome) = waiter.first_look() {
            let send = || done.send(Ok(Some(tool::reply(json!(outcome))))).is_ok();
            return blocking::deliver(&mut waiter, &stake, false, send);
        }
        let start = || {
            // The host gives a hook as long as it gives a call.
            let deadline = waiter.plan().deadline;
            let outlasts_hook = server.call_limit.is_some_and(|limit| limit.after(Timestamp::now()) < deadline);
            if outlasts_hook && !is_task && matches!(route, Some(WakeRoute::Hook)) {
                return None;
            }
            let id = running.or_else(|| background::store(&engine.store, waiter.plan()))?;
            server.granted.put(&id, &granted);
            background::start(engine, &Order { id: id.clone(), caller, policy, is_task, route }).ok()?;
            Some(if is_task { tasks::created(&id) } else { will_wake(&id, deadline) })
        };
        let started = start();
        // The blocking wait that may follow must not meet this one in a room's queue.
        drop(waiter);
        drop(done.send(Ok(started)));
    });
    reply.await.context(|| "the wait was lost")?
}
