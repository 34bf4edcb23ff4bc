//! The squad tools.

use std::path::PathBuf;

use rmcp::model::CallToolResponse;
use serde_json::{Value, json};
use waitfold_core::policy::Need;
use waitfold_core::{Cursor, Result};
use waitfold_squad as squad;
use waitfold_squad::model::options::{ApplyOptions, OnRun, Start, StatusOptions};
use waitfold_squad::model::reply::{Next, Reply};
use waitfold_squad::{apply, start};

use super::blocking;
use super::tool::{self, Effect, Loading, Tool, ToolCall};

const START_DESCRIPTION: &str = "\
Hand a coding request to background coders, each in its own git worktree, and get one patch. \
The checkout is untouched until squad_apply. Coders start after review_window (default 15s, 0 for none). \
wait: block until the run ends. tasks: run in parallel; scope: paths or globs from the repository's top. \
report: what you already know. verify: argv that must pass on the merged work. \
setup: argv run first in each worktree. revise: id of a run to go on from; with verify_only, no coder runs. \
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
        "setup": words,
        "revise": text,
        "verify_only": typed("boolean"),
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
    required: &[],
    effect: Effect::Additive,
    loading: Loading::OnDemand("A squad's state."),
    is_offered: |_| true,
    call: |call| Box::pin(status(call)),
};

pub const APPLY: Tool = Tool {
    name: "squad_apply",
    description: || {
        "Apply a done squad's patch to the checkout at cwd, all or nothing. Only a check unless dry_run is false. \
         unverified: even if verify failed. markers: write conflicts too."
            .into()
    },
    properties: || json!({"run_id": typed("string"), "options": object(json!({"cwd": typed("string"), "dry_run": typed("boolean"), "unverified": typed("boolean"), "markers": typed("boolean")}))}),
    required: &[],
    effect: Effect::Unbounded,
    loading: Loading::OnDemand("Apply a patch."),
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

fn word(next: Next, id: &str) -> String {
    match next {
        Next::Wait => "To block until the end: squad_status with wait".into(),
        Next::Cancel => "To stop it: squad_status with cancel".into(),
        Next::Revise => format!("To have it mended: squad_start with revise {id}, and what to change as the query"),
        Next::Verify => format!("To verify it again: squad_start with revise {id}, verify_only and an empty query"),
        Next::Diff => "To see the work: read the .diff files in folder".into(),
        Next::Apply { unverified, markers } => {
            let purpose = if markers { "To write it with conflict markers" } else { "To apply it" };
            let unverified = if unverified { ", unverified" } else { "" };
            format!("{purpose}: squad_apply with dry_run false{unverified}{}", if markers { ", markers" } else { "" })
        }
    }
}

fn answer(reply: Reply) -> CallToolResponse {
    tool::reply(json!(reply.worded(word)))
}

async fn status_reply(call: &ToolCall, id: String, after: Cursor) -> Result<CallToolResponse> {
    call.off_thread(move |app| squad::status(app, &id, after).map(answer)).await
}

/// The id that `handle` stands for in the checkout at `cwd`, or the question that the host is to ask first.
async fn resolve(
    call: &mut ToolCall,
    handle: Option<String>,
    cwd: PathBuf,
) -> Result<Result<String, CallToolResponse>> {
    if let Some(id) = handle.as_ref().filter(|id| squad::model::check_id(id).is_ok()) {
        return Ok(Ok(id.clone()));
    }
    handle.as_deref().map(squad::model::handle::prefix).transpose()?;
    // A search shows a checkout's runs, so it needs the same permission as to start one.
    let checkout = call.off_thread(move |app| squad::checkout_of(app, &cwd)).await?;
    if let Some(question) = pass(call, vec![Need::Folder(checkout.clone())]).await? {
        return Ok(Err(question));
    }
    let caller = call.caller.clone();
    call.off_thread(move |app| squad::resolve_own(app, handle.as_deref(), Some(&checkout), &caller)).await.map(Ok)
}

async fn start(mut call: ToolCall) -> Result<CallToolResponse> {
    let mut asked: Start = call.take_arguments()?;
    if asked.options.revise.is_some() {
        match resolve(&mut call, asked.options.revise.take(), asked.cwd.clone()).await? {
            Ok(id) => asked.options.revise = Some(id),
            Err(question) => return Ok(question),
        }
    }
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
        return status_reply(&call, found.run.id.clone(), 0).await.or_else(|_| Ok(answer(found.reply(0))));
    }
    Ok(answer(found.reply(0)))
}

async fn status(mut call: ToolCall) -> Result<CallToolResponse> {
    let OnRun::<StatusOptions> { run_id, options } = call.take_arguments()?;
    let run_id = match resolve(&mut call, run_id, options.cwd.unwrap_or(".".into())).await? {
        Ok(id) => id,
        Err(question) => return Ok(question),
    };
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
    let OnRun::<ApplyOptions> { run_id, options } = call.take_arguments()?;
    run_id.as_deref().map(squad::model::handle::prefix).transpose()?;
    let cwd = options.cwd.clone();
    let checkout = call.off_thread(move |app| squad::checkout_of(app, &cwd)).await?;
    if let Some(question) = pass(&mut call, vec![Need::Folder(checkout.clone())]).await? {
        return Ok(question);
    }
    let caller = call.caller.clone();
    let applied = call.off_thread(move |app| {
        let id = squad::resolve_own(app, run_id.as_deref(), Some(&checkout), &caller)?;
        apply::apply(app, &id, &checkout, &options, || Ok(()))
    });
    applied.await.map(answer)
}
