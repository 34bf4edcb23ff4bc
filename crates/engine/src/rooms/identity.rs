//! Who is calling, and which host process it runs in.

use waitfold_core::Result;
use waitfold_core::rooms::Identity;
use waitfold_core::scope::Caller;
use waitfold_hosts as hosts;
use waitfold_sys::platform::process::{self, Process};
use waitfold_sys::trace::Trace;
use waitfold_wait::App;

/// `named` is an id that the call gives for itself.
pub fn identify(app: &App, caller: &Caller, named: Option<&str>) -> Result<Identity> {
    let env = &app.env;
    let client = app.client.get();
    let host = caller.provider.as_deref().and_then(|name| hosts::find(name).or_trace("find the caller's host"));
    // A sandboxed shell cannot see its real host process. The host's next hook records that instead.
    let visible = host.filter(|_| client.is_some() || !process::is_in_sandbox());
    let process = visible.and_then(|host| hosts::process_of(host, env)).or(client.cloned());
    let process = process.as_ref().map(Process::identity);
    let own = match (Identity::of_caller(caller), &process) {
        (Some(known), _) => known,
        (None, Some(process)) => Identity::derived(caller.provider.as_deref().unwrap_or("agent"), process),
        (None, None) => {
            // Every container has a `root`, and two of them must not hold one turn.
            let user = env.var("USER").or(env.var("USERNAME")).unwrap_or("user");
            let name = format!("{user} {:.8}", app.store.machine().unwrap_or_default());
            Identity {
                ancestors: process::ancestors().map(|process| process.identity()).collect(),
                ..Identity::of_user(&name)
            }
        }
    };
    match named.or(env.var("WAITFOLD_AGENT")).filter(|id| *id != own.id) {
        Some(id) => Identity::given(id),
        None => Ok(Identity { host: process, ..own }),
    }
}
