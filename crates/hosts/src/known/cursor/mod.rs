//! Cursor, from its documentation.

pub mod events;
mod setup;

use serde_json::{Value, json};
use waitfold_core::scope::Caller;
use waitfold_sys::Env;

use crate::host::{Host, ParsedHook, session_caller};
use crate::payload::Payload;
use crate::setup::Setup;

pub struct Cursor;

impl Host for Cursor {
    fn name(&self) -> &'static str {
        "cursor"
    }

    fn config_names(&self) -> &'static [&'static str] {
        &[".cursor"]
    }

    fn setup(&self) -> Option<&'static dyn Setup> {
        Some(&Self)
    }

    fn parse_hook(&self, payload: &Payload<'_>) -> Option<ParsedHook> {
        events::parse_hook(payload)
    }

    /// `subagentStart` is a permission hook: any other reply blocks the subagent.
    fn reply(&self, payload: &Payload<'_>) -> Value {
        let may_be_a_start = payload.event().is_empty() || payload.event().eq_ignore_ascii_case("subagentStart");
        if may_be_a_start { json!({"permission": "allow"}) } else { json!({}) }
    }

    /// Cursor also runs Claude Code's hooks, with its own payloads.
    fn claims(&self, payload: &Payload<'_>) -> bool {
        payload.json.get("cursor_version").is_some()
    }

    fn may_start_server_at_home(&self) -> bool {
        true
    }

    fn caller_in_env(&self, env: &Env) -> Option<Caller> {
        env.var("CURSOR_CONVERSATION_ID").map(|session| session_caller(self, session))
    }

    fn hook_advice(&self) -> &'static str {
        "Cursor does not report every subagent, so have workers send a signal"
    }
}
