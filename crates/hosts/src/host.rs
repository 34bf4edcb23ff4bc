//! What waitfold needs to know about a host.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::{Value, json};
use waitfold_core::agents::{Agent, Fact, HostStatus};
use waitfold_core::decode::Object;
use waitfold_core::scope::{Caller, WakeRoute};
use waitfold_sys::Env;
use waitfold_sys::platform::process::{self, Process};

use crate::background::BackgroundCommands;
use crate::coder;
use crate::payload::Payload;
use crate::setup::Setup;
use crate::shell_commands::ShellCommands;
use crate::usage::UsageFormat;

/// The argument in which a hook or a plugin of ours tells the MCP server who is calling.
pub const CALLER_ARGUMENT: &str = "_caller";

/// The flag and the variable in which a hook of ours tells a shell command who is calling, as `SESSION/AGENT`.
pub const SUBAGENT_FLAG: &str = "subagent";
pub const SUBAGENT_VARIABLE: &str = "WAITFOLD_SUBAGENT";

pub trait Host: Sync {
    fn name(&self) -> &'static str;

    /// The files and folders of a project from which this host takes hooks, servers or permissions.
    fn config_names(&self) -> &'static [&'static str];

    /// Extracts the session and the facts about its agents from a hook's payload.
    fn parse_hook(&self, _: &Payload<'_>) -> Option<ParsedHook> {
        None
    }

    /// The agent whose stop this is, if the host keeps no record that could confirm it.
    fn unrecorded_stop(&self, _: &Payload<'_>) -> Option<String> {
        None
    }

    /// Whether the host started `child` as a hook or as an agent's command. `None` for anything else, such as a server.
    fn role_of(&self, _child: &Process, _host: &Process) -> Option<ChildRole> {
        None
    }

    /// What the hook prints. It must suit any payload, even one that could not be read.
    fn reply(&self, _: &Payload<'_>) -> Value {
        json!({})
    }

    /// Why the tool call that this hook comes before must not run, for the sake of the user's permission rules.
    fn refusal(&self, _: &Payload<'_>, _: &Env) -> Option<String> {
        None
    }

    /// The agent that a hook runs for, and at which point in its work.
    fn phase(&self, _: &Payload<'_>) -> Option<(Caller, HookPhase)> {
        None
    }

    fn shell_commands(&self) -> Option<&'static dyn ShellCommands> {
        None
    }

    /// Whether tools that are seldom used should be listed without their usage, since it cannot defer single tools.
    fn wants_brief_tools(&self) -> bool {
        false
    }

    /// Nothing if it gives its background commands no ids.
    fn background_commands(&self) -> Option<&'static dyn BackgroundCommands> {
        None
    }

    /// The session that begins or is resumed with this hook.
    fn started_session(&self, payload: &Payload<'_>) -> Option<String> {
        let is_start = payload.event() == "SessionStart" && payload.text("/source") != Some("compact");
        payload.name("/session_id").filter(|_| is_start)
    }

    /// Whether a payload is this host's, although it came through another host's hook.
    fn claims(&self, _: &Payload<'_>) -> bool {
        false
    }

    fn is_own_process(&self, _: &Process, _: &Env) -> bool {
        false
    }

    /// The caller of a shell command.
    fn caller_in_env(&self, _: &Env) -> Option<Caller> {
        None
    }

    /// The caller of an MCP tool, from the call's `_meta`.
    fn caller_in_meta(&self, _: &Object) -> Option<Caller> {
        None
    }

    /// A reader for the status records at `path`, which a hook named.
    fn records(&self, _path: &Path) -> Option<Box<dyn Records>> {
        None
    }

    /// A reader for what a person types to `session` from now on, if no hook tells of that.
    fn prompt_history(&self, _session: &str, _: &Env) -> Option<Box<dyn PromptHistory>> {
        None
    }

    /// Ends the holds that this hook has news for.
    fn notify_holds(&self, _: &Payload<'_>, _: &Env) {}

    /// Blocks for as long as the model request that this hook precedes would only lead to another poll.
    fn hold(&self, _: &Payload<'_>, _: &Env) {}

    /// Whether the host itself hands a subagent's report to its parent.
    fn repeats_reports(&self) -> bool {
        false
    }

    /// Whether to offer the `wait_for_agent` tool, which this host's users already know.
    fn offers_wait_for_agent(&self) -> bool {
        false
    }

    /// How to run this host as a squad's coder.
    fn coder(&self) -> Option<&'static dyn coder::Coder> {
        None
    }

    /// How to read the requests and their tokens from this host's transcripts.
    fn usage_format(&self) -> Option<&'static dyn UsageFormat> {
        None
    }

    /// How to install waitfold into this host.
    fn setup(&self) -> Option<&'static dyn Setup> {
        None
    }

    /// How an idle `caller` of an MCP call with this `_meta` can be woken, by a route that the host documents.
    fn wake_route(&self, _caller: &Caller, _meta: &Object, _: &Env) -> Option<WakeRoute> {
        None
    }

    /// What to check when none of its hooks seem to run.
    fn hook_advice(&self) -> &'static str {
        "restart it after waitfold setup"
    }
}

/// Where in an agent's work a hook runs.
pub enum HookPhase {
    Working,
    Editing(Vec<PathBuf>),
    /// The main agent is about to end its turn of conversation.
    Stopping,
    /// A subagent has answered, and may never run again.
    Answered,
    Ended,
}

pub enum ChildRole {
    Command {
        agent: String,
    },
    Hook,
    /// A hook, or the command of any agent. The system hides its environment, as macOS does for its own programs.
    Unknown,
}

pub struct ParsedHook {
    pub session: String,
    pub facts: Vec<Fact>,
}

/// Reads a host's own status records, and only what is new in them.
pub trait Records: Send {
    fn host_status(&mut self, agent: &Agent) -> HostStatus;

    /// The files in which a change can alter the agent's state.
    fn paths(&self, agent: &Agent) -> Vec<PathBuf>;
}

/// Reads the file in which a host lists what a person has typed.
pub trait PromptHistory: Send {
    fn has_new_prompt(&mut self, since: Timestamp) -> bool;

    fn path(&self) -> &Path;
}

/// The process of `host` that we run under, if we can see it.
pub fn process_of(host: &dyn Host, env: &Env) -> Option<Process> {
    process::ancestors().take(8).find(|process| host.is_own_process(process, env))
}

/// A caller whose session and subagent the host has identified.
pub(crate) fn known_caller(host: &dyn Host, session: &str, subagent: Option<&str>) -> Caller {
    Caller { is_main: subagent.is_none(), subagent: subagent.map(Into::into), ..session_caller(host, session) }
}

/// A caller somewhere in `session`.
pub(crate) fn session_caller(host: &dyn Host, session: &str) -> Caller {
    Caller { provider: Some(host.name().into()), session: Some(session.into()), ..Caller::default() }
}

/// The caller of a shell in `session`, which a hook or a plugin of ours may have named as a subagent.
pub(crate) fn shell_caller(host: &dyn Host, session: &str, env: &Env) -> Caller {
    let subagent = env.var(SUBAGENT_VARIABLE).and_then(|owner| owner.strip_prefix(session)?.strip_prefix('/'));
    Caller { subagent: subagent.map(Into::into), ..session_caller(host, session) }
}

/// Whether `process` is Node, running a script whose path ends with one of `ends`.
pub(crate) fn runs_script(process: &Process, ends: &[&str]) -> bool {
    let script = process.argv().into_iter().skip(1).find(|word| !word.starts_with('-'));
    script.is_some_and(|script| ends.iter().any(|end| Path::new(&script).ends_with(end)))
}
