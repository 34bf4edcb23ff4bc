//! opencode. It has no hooks, so a plugin of ours reports instead.

mod setup;

use waitfold_core::scope::Caller;
use waitfold_sys::Env;
use waitfold_sys::platform::process::Process;

use crate::bridge;
use crate::host::{Host, ParsedHook, shell_caller};
use crate::payload::Payload;
use crate::setup::Setup;

pub struct Opencode;

impl Host for Opencode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn config_names(&self) -> &'static [&'static str] {
        &[".opencode", "opencode.json", "opencode.jsonc"]
    }

    fn parse_hook(&self, payload: &Payload<'_>) -> Option<ParsedHook> {
        bridge::parse_hook(payload)
    }

    /// opencode passes its pid to every process that it starts.
    fn is_own_process(&self, process: &Process, env: &Env) -> bool {
        env.var("OPENCODE_PID").is_some_and(|pid| pid.parse() == Ok(process.pid))
    }

    /// The plugin names the session.
    fn caller_in_env(&self, env: &Env) -> Option<Caller> {
        env.var("WAITFOLD_OPENCODE_SESSION").map(|session| shell_caller(self, session, env))
    }

    fn setup(&self) -> Option<&'static dyn Setup> {
        Some(&Self)
    }

    fn offers_wait_for_agent(&self) -> bool {
        true
    }

    fn repeats_reports(&self) -> bool {
        true
    }
}
