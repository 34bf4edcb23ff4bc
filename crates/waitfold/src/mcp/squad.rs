//! The squad tools.

use rmcp::model::CallToolResponse;
use serde_json::{Value, json};
use waitfold_core::policy::Need;
use waitfold_core::{Cursor, Result};
use waitfold_squad as squad;
use waitfold_squad::model::options::{ApplyOptions, OnRun, Start, StatusOptions};
use waitfold_squad::{apply, start};

use super::blocking;
use super::tool::{self, Effect, Loading, Tool, ToolCall};

const START_DESCRIPTION: &str = "\
Hand a coding request to background coders, each in its own git worktree, and get one patch. \
The checkout is untouched until squad_apply. Coders start after review_window (default 15s, 0 for none). \
wait: block until the run ends. tasks: run in parallel; scope: paths or globs from the repository's top. \
report: what you already know. verify: argv that must pass on the merged work. \
coder: {program:codex|claude,model,timeout}. All options: .codex/supervisor-squad/contract.json";

fn typed(name: &str) -> Value {
    json!({"type": name})
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn start_properties() -> Value {
    let (text, words) = (typed("string"), json!({"type": "array", "items": typed("string")}));
    let mut options = object(json!({
        "wait": typed("boolean"),
        "tasks": {"type": "array", "items": object(json!({"name": text, "query": text, "scope": words}))},
        "mode": {"type": "string", "enum": ["auto", "force_single", "force_dual"]},
        "report": text,
        "verify": words,
        "review_window": text,
        "coder": {"type": "object", "additionalProperties": true},
    }));
    options["additionalProperties"] = true.into();
    json!({"cwd": text, "query": text, "options": options})
}

pub const START: Tool = Tool {
    name: "squad_start",
    description: || START_DESCRIPTION.into(),
    properties: start_properties,
    required: &["cwd", "query"],
    effect: Effect::Unbounded,
    loading: Loading::OnDemand("Start coders."),
    is_offered: |_| true,
    call: |call| Box::pin(start(call)),
};

pub const STATUS: Tool = Tool {
    name: "squad_status",
    description: || {
        "A squad's state. Do not poll: wait blocks until it ends. cancel stops it and keeps its work. \
                  after: the last event_id seen."
            .into()
    },
    properties: || {
        let options = json!({"wait": typed("boolean"), "cancel": typed("boolean"), "cancel_reason": typed("string"), "after": typed("integer")});
        json!({"run_id": typed("string"), "options": object(options)})
    },
    required: &["run_id"],
    effect: Effect::Additive,
    loading: Loading::OnDemand("A squad's state."),
    is_offered: |_| true,
    call: |call| Box::pin(status(call)),
};

pub const APPLY: Tool = Tool {
    name: "squad_apply",
    description: || {
        "Apply a done squad's patch to the checkout at cwd, all or nothing. Only a check unless dry_run is false."
            .into()
    },
    properties: || json!({"run_id": typed("string"), "options": object(json!({"cwd": typed("string"), "dry_run": typed("boolean")}))}),
    required: &["run_id"],
    effect: Effect::Unbounded,
    loading: Loading::OnDemand("Apply a squad's patch."),
    is_offered: |_| true,
    call: |call| Box::pin(apply(call)),
};

/// Passes the gate, or gives the question that the host is to ask first.
async fn pass(call: &mut ToolCall, mut needs: Vec<Need>) -> Result<Option<CallToolResponse>> {
    let policy = call.policy()?;
    needs.retain(|need| !policy.allows(need));
    match needs.first().map(Need::refusal) {
        Some(refusal) => call.ask_permission(needs, refusal).await,
        None => Ok(None),
    }
}

async fn status_reply(call: &ToolCall, id: String, after: Cursor) -> Result<CallToolResponse> {
    call.off_thread(move |app| Ok(tool::reply(json!(squad::status(app, &id, after)?)))).await
}

async fn start(mut call: ToolCall) -> Result<CallToolResponse> {
    let asked: Start = call.take_arguments()?;
    let caller = call.caller.clone();
    let policy = call.policy()?;
    let waits = asked.options.wait;
    let prepared = call.off_thread(move |app| {
        let place = Need::Folder(squad::checkout_of(app, &asked.cwd)?);
        // What is wrong in a folder is no business of a caller who may not work there.
        start::prepare(app, &caller, asked).or_else(|error| policy.check(&place).and(Err(error)))
    });
    let prepared = prepared.await?;
    if let Some(question) = pass(&mut call, prepared.needs.iter().map(|(_, need)| need.clone()).collect()).await? {
        return Ok(question);
    }
    let found = call.off_thread(|app| prepared.launch(app)).await?;
    // The run goes on whatever becomes of the wait, so its id must reach the caller.
    if waits && blocking::wait(&call, squad::end_of(&found.run.id, false)).await.is_ok() {
        return status_reply(&call, found.run.id.clone(), 0).await.or_else(|_| Ok(tool::reply(json!(found.reply(0)))));
    }
    Ok(tool::reply(json!(found.reply(0))))
}

async fn status(mut call: ToolCall) -> Result<CallToolResponse> {
    let OnRun::<StatusOptions> { run_id, options } = call.take_arguments()?;
    waitfold_squad::model::check_id(&run_id)?;
    if options.cancel {
        let (id, reason) = (run_id.clone(), options.cancel_reason);
        call.off_thread(move |app| squad::cancel(&app.store, &id, reason.as_deref())).await?;
    }
    if options.wait || options.cancel {
        blocking::wait(&call, squad::end_of(&run_id, !options.wait)).await?;
    }
    status_reply(&call, run_id, options.after).await
}

async fn apply(mut call: ToolCall) -> Result<CallToolResponse> {
    let OnRun { run_id, options: ApplyOptions { cwd, dry_run } } = call.take_arguments()?;
    waitfold_squad::model::check_id(&run_id)?;
    let checkout = call.off_thread(move |app| squad::checkout_of(app, &cwd)).await?;
    if let Some(question) = pass(&mut call, vec![Need::Folder(checkout.clone())]).await? {
        return Ok(question);
    }
    call.off_thread(move |app| Ok(tool::reply(json!(apply::apply(app, &run_id, &checkout, dry_run, || Ok(()))?)))).await
}
