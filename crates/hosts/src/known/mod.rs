//! One folder for each host. A new host is one folder and one entry in [`HOSTS`].

pub mod claude;
pub mod codex;
pub mod cursor;
pub mod dsh;
pub mod gemini;
pub mod opencode;

use waitfold_core::decode::Object;
use waitfold_core::scope::Caller;
use waitfold_core::{Error, Result, text};
use waitfold_sys::Env;
use waitfold_sys::platform::process;

use crate::host::{CALLER_ARGUMENT, Host};

pub const HOSTS: &[&dyn Host] =
    &[&codex::Codex, &claude::Claude, &cursor::Cursor, &dsh::Dsh, &opencode::Opencode, &gemini::Gemini];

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

/// Who runs us, by the variables that hosts give their shells. `provider` is the host that the user named.
pub fn caller_in_env(env: &Env, provider: Option<&dyn Host>) -> Caller {
    let hosts = HOSTS.iter().filter(|host| provider.is_none_or(|named| named.name() == host.name()));
    let mut callers: Vec<_> = hosts.filter_map(|host| Some((*host, host.caller_in_env(env)?))).collect();
    if callers.len() > 1 {
        // One host was started from another's shell. The nearest ancestor is the caller.
        let distance = |host: &dyn Host| process::ancestors().position(|process| host.is_own_process(&process, env));
        callers.sort_by_cached_key(|(host, _)| distance(*host).unwrap_or(usize::MAX));
    }
    let unknown = Caller { provider: provider.map(|host| host.name().into()), ..Caller::default() };
    callers.into_iter().next().map_or(unknown, |(_, caller)| caller)
}

/// Identifies the caller of an MCP tool, and removes the argument that our hook added from `arguments`.
pub fn caller_of_call(arguments: &mut Object, meta: &Object, env: &Env, provider: Option<&dyn Host>) -> Caller {
    let stamp = arguments.shift_remove(CALLER_ARGUMENT);
    let from_host = HOSTS.iter().find_map(|host| host.caller_in_meta(meta));
    from_host.or_else(|| serde_json::from_value(stamp?).ok()).unwrap_or_else(|| caller_in_env(env, provider))
}

/// The files and folders of a project from which some host takes hooks, servers or permissions.
pub fn config_names() -> impl Iterator<Item = &'static str> {
    HOSTS.iter().flat_map(|host| host.config_names()).copied()
}
