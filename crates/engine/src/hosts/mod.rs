//! One folder per host: what its hooks and status records mean, and how it is set up. A new host is one folder and
//! one entry in `HOSTS`.

mod bridge;
pub mod claude;
pub mod coder;
pub mod codex;
pub mod cursor;
pub mod dsh;
pub mod gemini;
mod lines;
pub(crate) mod moments;
pub mod opencode;
mod payload;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use waitfold_core::agents::{Agent, Fact, Testimony};
use waitfold_core::decode::Object;
use waitfold_core::scope::Caller;
use waitfold_core::{Error, Result, text};

pub use self::payload::Payload;
use crate::Env;
use crate::platform::process::{self, Process};
use crate::rooms::hook::Moment;
use crate::setup::Setup;

pub const HOSTS: &[&dyn Host] =
    &[&codex::Codex, &claude::Claude, &cursor::Cursor, &dsh::Dsh, &opencode::Opencode, &gemini::Gemini];

/// The argument in which a hook or a plugin of ours tells the MCP server who is calling.
pub const CALLER_ARGUMENT: &str = "_caller";

/// The flag and the variable in which a hook of ours tells a shell command who is calling, as `SESSION/AGENT`.
pub const SUBAGENT_FLAG: &str = "subagent";
pub const SUBAGENT_VARIABLE: &str = "WAITFOLD_SUBAGENT";

/// The files and folders of a project from which some host takes hooks, servers or permissions.
pub const CONFIG_NAMES: &[&str] = &[
    ".codex",
    ".agents",
    ".claude",
    ".mcp.json",
    ".cursor",
    ".dsh",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
    ".gemini",
];

pub const REWAKE_FLAG: &str = "--rewake";

pub trait Host: Sync {
    fn name(&self) -> &'static str;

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

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum WakeRoute {
    /// This command, with the message as its last argument.
    Command(Vec<String>),
    /// A hook of ours, which the host runs in the background whenever the agent ends its turn.
    Hook,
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

/// A hook that `setup` installs.
#[derive(Clone, Copy, Debug)]
pub struct Hook {
    pub event: &'static str,
    pub matcher: Option<&'static str>,
    /// It runs in the background with [`REWAKE_FLAG`], and wakes the agent when a wait ends.
    pub rewakes: bool,
}

impl Hook {
    const fn on(event: &'static str) -> Self {
        Self { event, matcher: None, rewakes: false }
    }

    const fn matching(event: &'static str, matcher: &'static str) -> Self {
        Self { event, matcher: Some(matcher), rewakes: false }
    }
}

pub fn names() -> Vec<&'static str> {
    HOSTS.iter().map(|host| host.name()).collect()
}

pub fn find(name: &str) -> Result<&'static dyn Host> {
    let found = HOSTS.iter().copied().find(|host| host.name().eq_ignore_ascii_case(name));
    found.ok_or_else(|| {
        Error::at(
            "provider",
            format_args!("{:?} is not known: {}", text::head(name, 40), text::suggest(name, &names())),
        )
    })
}

/// The process of `host` that we run under, if we can see it.
pub fn process_of(host: &dyn Host, env: &Env) -> Option<Process> {
    process::ancestors().take(8).find(|process| host.is_own_process(process, env))
}

/// Who runs us, by the variables that hosts give their shells. `provider` is the host that the user named.
pub fn caller_in_env(env: &Env, provider: Option<&dyn Host>) -> Caller {
    let hosts = HOSTS.iter().filter(|host| provider.is_none_or(|named| named.name() == host.name()));
    let mut callers: Vec<_> = hosts.filter_map(|host| Some((*host, host.caller_in_env(env)?))).collect();
    if callers.len() > 1 {
        // One host was started from another's shell. The nearer one is ours.
        let distance = |host: &dyn Host| process::ancestors().position(|process| host.is_own_process(&process, env));
        callers.sort_by_cached_key(|(host, _)| distance(*host).unwrap_or(usize::MAX));
    }
    let unknown = Caller { provider: provider.map(|host| host.name().into()), ..Caller::default() };
    callers.into_iter().next().map_or(unknown, |(_, caller)| caller)
}

/// Who makes an MCP call. Takes our own stamp out of `arguments`.
pub fn caller_of_call(arguments: &mut Object, meta: &Object, env: &Env, provider: Option<&dyn Host>) -> Caller {
    let stamp = arguments.shift_remove(CALLER_ARGUMENT);
    let from_host = HOSTS.iter().find_map(|host| host.caller_in_meta(meta));
    from_host.or_else(|| serde_json::from_value(stamp?).ok()).unwrap_or_else(|| caller_in_env(env, provider))
}

/// A caller that a host has told us all about.
fn known_caller(host: &dyn Host, session: &str, subagent: Option<&str>) -> Caller {
    Caller { is_main: subagent.is_none(), subagent: subagent.map(Into::into), ..session_caller(host, session) }
}

/// A caller somewhere in `session`.
fn session_caller(host: &dyn Host, session: &str) -> Caller {
    Caller { provider: Some(host.name().into()), session: Some(session.into()), ..Caller::default() }
}

/// The caller of a shell in `session`, which a hook or a plugin of ours may have named as a subagent.
fn shell_caller(host: &dyn Host, session: &str, env: &Env) -> Caller {
    let subagent = env.var(SUBAGENT_VARIABLE).and_then(|owner| owner.strip_prefix(session)?.strip_prefix('/'));
    Caller { subagent: subagent.map(Into::into), ..session_caller(host, session) }
}

/// Whether `process` is Node, running a script whose path has one of these ends.
fn runs_script(process: &Process, ends: &[&str]) -> bool {
    let script = process.argv().into_iter().skip(1).find(|word| !word.starts_with('-'));
    script.is_some_and(|script| ends.iter().any(|end| Path::new(&script).ends_with(end)))
}
