//! The `wait_for` tool.

use serde_json::{Value, json};
use waitfold_core::condition::Kind;
use waitfold_core::request::Request;

use super::blocking;
use super::tool::{self, Effect, Tool};

const DESCRIPTION: &str = "\
Block until conditions hold; costs nothing while waiting. agents: subagent ids or names. \
targets and wake_on (ends the wait early) list {kind,...}:
agent{id,states,after,stall} signal{key,state,after} file{path,event:exists|missing|changed,new_only,settle} \
http{url,status,json,headers_env} command{argv,cwd,exit_code}
file, http and command match lines with text|regex and fail_text|fail_regex. \
timeout: 90, 4m30s; default 10m. To wait for the rest, pass the result's continue_wait as request.";

fn properties() -> Value {
    let (text, texts) = (json!({"type": "string"}), json!({"type": "array", "items": {"type": "string"}}));
    let conditions = |kind: Value| json!({"type": "array", "items": {"type": "object", "properties": {"kind": kind}, "additionalProperties": true}});
    json!({"request": {"type": "object", "properties": {
        "agents": texts,
        "targets": conditions(json!({"type": "string", "enum": Kind::NAMES})),
        "wake_on": conditions(text.clone()),
        "mode": {"type": "string", "enum": ["all", "any", "quorum"]},
        "quorum": {"type": "integer"},
        "timeout": text,
        "details": {"type": "boolean"},
    }, "additionalProperties": true}})
}

pub const TOOL: Tool = Tool {
    name: "wait_for",
    description: DESCRIPTION,
    properties,
    required: &["request"],
    effect: Effect::ReadOnly,
    is_offered: |_| true,
    call: |mut call| {
        Box::pin(async move {
            let request = Request::read(std::mem::take(&mut call.arguments).into())?;
            Ok(tool::reply(json!(blocking::wait(&call, request).await?)))
        })
    },
};
