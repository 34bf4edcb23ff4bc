//! What waitfold needs to know about a host.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use waitfold_core::agents::{Agent, Fact, Testimony};
use waitfold_core::decode::Object;
use waitfold_core::scope::{Caller, WakeRoute};
use waitfold_sys::Env;
use waitfold_sys::platform::process::{self, Process};

use crate::coder;
use crate::payload::Payload;
use crate::setup::Setup;

/// The argument in which a hook or a plugin of ours tells the MCP server who is calling.
pub const CALLER_ARGUMENT: &str = "_caller";

/// The flag and the variable in which a hook of ours tells a shell command who is calling, as `SESSION/AGENT`.
pub const SUBAGENT_FLAG: &str = "subagent";
pub const SUBAGENT_VARIABLE: &str = "WAITFOLD_SUBAGENT";

pub trait Host: Sync {
    fn name(&self) -> &'static str;

    /// The files and folders of a project from which it takes hooks, servers or permissions.
    fn config_names(&self) -> &'static [&'static str];

    /// What a hook's payload tells of its session's agents.
    fn hear(&self, _: &Payload<'_>) -> Option<Heard> {
        None
    }

    /// The agent whose stop this is, if the host keeps no record that could confirm it.
    fn unrecorded_stop(&self, _: &Payload<'_>) -> Option<String> {
        None
    }

    /// Why the host's process started `child`, unless it is a server.
    fn errand_of(&self, _child: &Process, _host: &Process) -> Option<Errand> {
        None
    }

    /// What the hook prints. It must suit any payload, even one that could not be read.
    fn reply(&self, _: &Payload<'_>) -> Value {
        json!({})
    }

    /// Whose hook this is, and where in its work it runs.
    fn moment(&self, _: &Payload<'_>) -> Option<(Caller, Moment)> {
        None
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

    /// Whether the host itself hands a subagent's report to its parent.
    fn repeats_reports(&self) -> bool {
        false
    }

    /// Whether its users know the `wait_for_agent` tool.
    fn offers_wait_for_agent(&self) -> bool {
        false
    }

    /// How it works in a squad.
    fn coder(&self) -> Option<&'static dyn coder::Coder> {
        None
    }

    /// How it is set up.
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
pub enum Moment {
    Working,
    Editing(Vec<PathBuf>),
    /// The main agent is about to end its turn of conversation.
    Stopping,
    /// A subagent has answered, and may never run again.
    Answered,
    Ended,
}

pub enum Errand {
    Command { agent: String },
    Hook,
}

pub struct Heard {
    pub session: String,
    pub facts: Vec<Fact>,
}

/// Reads a host's own status records, and only what is new in them.
pub trait Records: Send {
    fn testimony(&mut self, agent: &Agent) -> Testimony;

    /// The files in which a change can alter the agent's state.
    fn paths(&self, agent: &Agent) -> Vec<PathBuf>;
}

/// The process of `host` that we run under, if we can see it.
pub fn process_of(host: &dyn Host, env: &Env) -> Option<Process> {
    process::ancestors().take(8).find(|process| host.is_own_process(process, env))
}

/// A caller that a host has told us all about.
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

/// Whether `process` is Node, running a script whose path has one of these ends.
pub(crate) fn runs_script(process: &Process, ends: &[&str]) -> bool {
    let script = process.argv().into_iter().skip(1).find(|word| !word.starts_with('-'));
    script.is_some_and(|script| ends.iter().any(|end| Path::new(&script).ends_with(end)))
}
