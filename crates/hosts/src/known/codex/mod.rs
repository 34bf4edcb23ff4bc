//! Codex CLI, in both of its multi-agent versions.

mod background;
mod coder;
mod commands;
mod default_waits;
pub mod events;
mod history;
mod hold;
mod profiles;
mod rollout;
mod rules;
mod setup;
mod shell_policy;
mod trust;
mod usage;
mod waits;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use waitfold_core::decode::Object;
use waitfold_core::scope::{Caller, WakeRoute};
use waitfold_sys::platform::process::Process;
use waitfold_sys::trace::Trace;
use waitfold_sys::{Env, programs};

use crate::background::BackgroundCommands;
use crate::coder::Coder;
use crate::hook_phase;
use crate::host::{ChildRole, HookPhase, Host, ParsedHook, PromptHistory, Records, known_caller, session_caller};
use crate::payload::Payload;
use crate::setup::Setup;
use crate::shell_commands::ShellCommands;
use crate::usage::UsageFormat;

const THREAD_VARIABLE: &str = "CODEX_THREAD_ID";
const NAMES_CALLERS_SINCE: [u32; 3] = [0, 177, 4];

fn home(env: &Env) -> Option<PathBuf> {
    env.path("CODEX_HOME").or_else(|| Some(env.home().or_trace("find the home")?.join(".codex")))
}

/// Whether the Codex that runs this hook is known to tell the MCP server who is calling.
fn names_callers(payload: &Payload<'_>) -> bool {
    let version = payload.text("/transcript_path").and_then(|path| rollout::version(Path::new(path)));
    version.is_some_and(|version| version >= NAMES_CALLERS_SINCE)
}

pub struct Codex;

impl Codex {
    fn caller(&self, session: &str, thread: &str) -> Caller {
        known_caller(self, session, (thread != session).then_some(thread))
    }
}

impl Host for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn config_names(&self) -> &'static [&'static str] {
        &[".codex", ".agents"]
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

    /// Codex defers a whole server or nothing, and only into code mode, where a long call becomes polling. It also
    /// ignores a changed list of tools.
    fn wants_brief_tools(&self) -> bool {
        true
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

    fn unrecorded_stop(&self, payload: &Payload<'_>) -> Option<String> {
        payload.name("/agent_id").filter(|_| payload.event() == "SubagentStop" && events::is_ephemeral(payload))
    }

    /// Codex starts hooks and commands in their own process sessions, unlike servers. Only a command gets a thread id.
    fn role_of(&self, child: &Process, host: &Process) -> Option<ChildRole> {
        let leads_session = child.leads_session();
        let witness = if leads_session { child.nearest_with_environment() } else { Some(child.clone()) };
        let Some(witness) = witness else { return Some(ChildRole::Unknown) };
        let thread =
            witness.variable(THREAD_VARIABLE).filter(|thread| host.variable(THREAD_VARIABLE).as_ref() != Some(thread));
        thread.map(|agent| ChildRole::Command { agent }).or(leads_session.then_some(ChildRole::Hook))
    }

    /// The session's id is for older versions of Codex, which do not tell the MCP server who is calling.
    fn reply(&self, payload: &Payload<'_>) -> Value {
        let is_plain = |id: &String| id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let is_needed = payload.event() == "SessionStart" && !names_callers(payload);
        match payload.name("/session_id").filter(is_plain).filter(|_| is_needed) {
            Some(session) => json!({"hookSpecificOutput": {
                "hookEventName": "SessionStart",
                "additionalContext": format!("waitfold session, if it asks: {session}"),
            }}),
            None => json!({}),
        }
    }

    fn refusal(&self, payload: &Payload<'_>, env: &Env) -> Option<String> {
        rules::refusal(payload.shell_line()?, payload.text("/cwd").map_or(&env.cwd, Path::new), env)
    }

    fn phase(&self, payload: &Payload<'_>) -> Option<(Caller, HookPhase)> {
        let patch = payload.text("/tool_input/command").filter(|_| payload.text("/tool_name") == Some("apply_patch"));
        let headers = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];
        let lines = patch.unwrap_or_default().lines().map(str::trim);
        let edited = lines.filter_map(|line| headers.iter().find_map(|header| line.strip_prefix(header)));
        hook_phase::of(self, payload, edited.collect())
    }

    fn is_own_process(&self, process: &Process, _: &Env) -> bool {
        // A release file is named after its target, and need not have been renamed.
        process.is_called("codex")
            || ["codex-aarch64-", "codex-x86_64-"].iter().any(|start| process.name.starts_with(start))
    }

    fn caller_in_env(&self, env: &Env) -> Option<Caller> {
        match (env.var("CODEX_SESSION_ID"), env.var(THREAD_VARIABLE)) {
            (Some(session), Some(thread)) => Some(self.caller(session, thread)),
            (session, thread) => Some(session_caller(self, session.or(thread)?)),
        }
    }

    fn caller_in_meta(&self, meta: &Object) -> Option<Caller> {
        Some(self.caller(meta.get("sessionId")?.as_str()?, meta.get("threadId")?.as_str()?))
    }

    fn records(&self, path: &Path) -> Option<Box<dyn Records>> {
        Some(Box::new(rollout::Rollout::new(path)))
    }

    fn prompt_history(&self, session: &str, env: &Env) -> Option<Box<dyn PromptHistory>> {
        Some(Box::new(history::History::from_now(session, &home(env)?)))
    }

    fn notify_holds(&self, payload: &Payload<'_>, env: &Env) {
        hold::notify(payload, env);
    }

    fn hold(&self, payload: &Payload<'_>, env: &Env) {
        hold::run(payload, env);
    }

    /// There is no route under `codex exec`, which exits when its turn ends, or for a subagent, whose turn's end is its
    /// answer.
    fn wake_route(&self, caller: &Caller, meta: &Object, env: &Env) -> Option<WakeRoute> {
        let is_exec = meta.get("x-codex-turn-metadata").is_some_and(|turn| turn["turn_trigger"] == "exec");
        let is_id = |id: &&String| !id.starts_with('-');
        let thread = caller.session.as_ref().filter(is_id).filter(|_| caller.is_main && !is_exec)?;
        let own_program = crate::host::process_of(self, env).and_then(|process| process.program());
        let program = own_program.or_else(|| programs::find("codex", &env.cwd, env))?;
        Some(WakeRoute::Command([program.to_str()?, "queue", "--thread", thread, "--message"].map(Into::into).into()))
    }

    fn repeats_reports(&self) -> bool {
        true
    }

    fn hook_advice(&self) -> &'static str {
        "Codex skips hooks without trust, so approve them with /hooks"
    }
}
