//! Claude Code.

mod background;
mod coder;
mod commands;
pub mod events;
mod records;
mod rules;
mod setup;
mod shell;
mod usage;

use std::path::Path;

use serde_json::{Value, json};
use waitfold_core::decode::Object;
use waitfold_core::partial_json;
use waitfold_core::scope::{Caller, WakeRoute};
use waitfold_sys::Env;
use waitfold_sys::platform::process::Process;

use crate::background::BackgroundCommands;
use crate::coder::Coder;
use crate::hook_phase;
use crate::host::{CALLER_ARGUMENT, HookPhase, Host, ParsedHook, Records, known_caller, shell_caller};
use crate::payload::Payload;
use crate::setup::Setup;
use crate::shell_commands::ShellCommands;
use crate::usage::UsageFormat;

const UNSEEN_COMMAND: &str =
    "waitfold would run a command that the permission rules cannot see. Write it out, or run it without waitfold";

pub struct Claude;

impl Claude {
    /// An MCP call says nothing of its caller, so the hook before it writes that into the arguments.
    fn stamp(&self, payload: &Payload<'_>) -> Option<Value> {
        let tool = payload.text("/tool_name").filter(|_| payload.event() == "PreToolUse")?;
        ["mcp__waitfold__", "mcp__plugin_waitfold_waitfold__"].iter().find(|ours| tool.starts_with(*ours))?;
        let caller = known_caller(self, payload.text("/session_id")?, payload.text("/agent_id"));
        let caller = Caller { folder: payload.text("/cwd").map(Into::into), ..caller };
        let mut arguments = payload.json["tool_input"].as_object()?.clone();
        arguments.insert(CALLER_ARGUMENT.into(), json!(caller));
        Some(updated(arguments))
    }

    fn rewrite_shell(payload: &Payload<'_>) -> Option<Value> {
        let line = payload.shell_line()?;
        let subagent = payload.text("/session_id").zip(payload.text("/agent_id"));
        let stamped = subagent.and_then(|(session, agent)| shell::stamped(line, &format!("{session}/{agent}")));
        let rewritten = rules::preamble(line) + stamped.as_deref().unwrap_or(line);
        if rewritten == line {
            return None;
        }
        let mut arguments = payload.json["tool_input"].as_object()?.clone();
        arguments["command"] = rewritten.into();
        Some(updated(arguments))
    }
}

fn updated(arguments: Object) -> Value {
    json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": arguments}})
}

impl Host for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn config_names(&self) -> &'static [&'static str] {
        &[".claude", ".mcp.json"]
    }

    fn setup(&self) -> Option<&'static dyn Setup> {
        Some(&Self)
    }

    fn shell_commands(&self) -> Option<&'static dyn ShellCommands> {
        Some(&Self)
    }

    fn background_commands(&self) -> Option<&'static dyn BackgroundCommands> {
        Some(&Self)
    }

    fn usage_format(&self) -> Option<&'static dyn UsageFormat> {
        Some(&Self)
    }

    fn coder(&self) -> Option<&'static dyn Coder> {
        Some(&Self)
    }

    fn parse_hook(&self, payload: &Payload<'_>) -> Option<ParsedHook> {
        events::parse_hook(payload)
    }

    fn reply(&self, payload: &Payload<'_>) -> Value {
        // The hook's reply replaces the call's arguments, so the payload must have all of them.
        let is_whole = payload.json.get(partial_json::ABRIDGED).is_none();
        let rewritten = self.stamp(payload).or_else(|| Self::rewrite_shell(payload));
        let mut reply = rewritten.filter(|_| is_whole).unwrap_or_else(|| json!({}));
        if rules::needs_question(payload) {
            let output = &mut reply["hookSpecificOutput"];
            output["hookEventName"] = "PreToolUse".into();
            output["permissionDecision"] = "ask".into();
            output["permissionDecisionReason"] = UNSEEN_COMMAND.into();
        }
        reply
    }

    /// A call that was not read whole cannot be rewritten, so the rules would not see what it wraps.
    fn refusal(&self, payload: &Payload<'_>, _: &Env) -> Option<String> {
        payload.json.get(partial_json::ABRIDGED)?;
        let reason = "this line is too long for the user's permission rules to be applied to what waitfold would run";
        (!rules::preamble(payload.shell_line()?).is_empty()).then(|| reason.into())
    }

    fn phase(&self, payload: &Payload<'_>) -> Option<(Caller, HookPhase)> {
        let is_edit = matches!(payload.text("/tool_name"), Some("Edit" | "MultiEdit" | "Write" | "NotebookEdit"));
        let file = payload.text("/tool_input/file_path").or(payload.text("/tool_input/notebook_path"));
        hook_phase::of(self, payload, file.filter(|_| is_edit).into_iter().collect())
    }

    /// Hooks and shells are given Claude Code's pid. The MCP server is not, but is its child.
    fn is_own_process(&self, process: &Process, env: &Env) -> bool {
        // The native installer names the program after its version.
        let is_installed = |program: &Path| program.parent().is_some_and(|folder| folder.ends_with("claude/versions"));
        env.var("CLAUDE_PID").is_some_and(|pid| pid.parse() == Ok(process.pid))
            || process.is_called("claude")
            || process.program().is_some_and(|program| is_installed(&program))
    }

    fn caller_in_env(&self, env: &Env) -> Option<Caller> {
        env.var("CLAUDE_CODE_SESSION_ID").map(|session| shell_caller(self, session, env))
    }

    fn records(&self, path: &Path) -> Option<Box<dyn Records>> {
        Some(Box::new(records::SessionFiles::new(path)))
    }

    /// Only our hook identifies the main agent. If it has, our hooks are installed, including the one that wakes it.
    fn wake_route(&self, caller: &Caller, _: &Object, _: &Env) -> Option<WakeRoute> {
        caller.is_main.then_some(WakeRoute::Hook)
    }

    fn repeats_reports(&self) -> bool {
        true
    }
}
