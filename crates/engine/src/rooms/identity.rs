//! Who is calling, and which process vouches for it.

use waitfold_core::Result;
use waitfold_core::rooms::Identity;
use waitfold_core::scope::Caller;
use waitfold_hosts as hosts;
use waitfold_sys::platform::process::{self, Process};
use waitfold_wait::App;

/// `named` is an id that the call gives for itself.
pub fn identify(app: &App, caller: &Caller, named: Option<&str>) -> Result<Identity> {
    let (env, client) = (&app.env, app.client.get());
    let host = caller.provider.as_deref().and_then(|name| hosts::find(name).ok());
    // What a sandboxed shell takes for its host is a part of the sandbox. The host's next hook vouches instead.
    let visible = host.filter(|_| client.is_some() || !process::is_in_sandbox());
    let process = visible.and_then(|host| hosts::process_of(host, env)).or(client.cloned());
    let process = process.as_ref().map(Process::identity);
    let own = match (Identity::of_caller(caller), &process) {
        (Some(known), _) => known,
        (None, Some(process)) => Identity::anchored(caller.provider.as_deref().unwrap_or("agent"), process),
        (None, None) => {
            // Every container has a `root`, and two of them must not hold one turn.
            let user = env.var("USER").or(env.var("USERNAME")).unwrap_or("user");
            Identity::of_user(&format!("{user} {:.8}", app.store.machine().unwrap_or_default()))
        }
    };
    match named.or(env.var("WAITFOLD_AGENT")).filter(|id| *id != own.id) {
        Some(id) => Identity::given(id),
        None => Ok(Identity { host: process, ..own }),
    }
}
