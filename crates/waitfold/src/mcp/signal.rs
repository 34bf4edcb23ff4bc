//! The `signal` tool.

use serde::Deserialize;
use serde_json::json;
use waitfold_core::decode::Object;
use waitfold_engine::signals;

use super::tool::{Effect, Loading, Tool};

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
    description: || "Report a checkpoint or blocker.".into(),
    properties: || json!({"key": {"type": "string"}, "state": {"type": "string"}, "data": {"type": "object"}}),
    required: &["key"],
    effect: Effect::Additive,
    loading: Loading::UpFront,
    is_offered: |_| true,
    call: |call| {
        call.answer(|app, caller, Arguments { key, state, data }| {
            Ok(json!({"seq": signals::send(app, caller, key, state, data)?}))
        })
    },
};
