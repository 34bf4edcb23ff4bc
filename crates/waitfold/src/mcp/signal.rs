//! The `signal` tool.

use serde::Deserialize;
use serde_json::json;
use waitfold_core::decode::Object;
use waitfold_engine::signals;

use super::tool::{Effect, Tool};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    key: String,
    state: Option<String>,
    #[serde(default)]
    data: Object,
}

pub const TOOL: Tool = Tool {
    name: "signal",
    description: || "Publish a checkpoint or blocker for a waiting agent. state: any word, default ready.".into(),
    properties: || json!({"key": {"type": "string"}, "state": {"type": "string"}, "data": {"type": "object"}}),
    required: &["key"],
    effect: Effect::Additive,
    is_offered: |_| true,
    call: |call| {
        call.answer(|app, caller, Arguments { key, state, data }| {
            Ok(json!({"seq": signals::send(app, caller, key, state, data)?}))
        })
    },
};
