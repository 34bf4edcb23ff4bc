//! DeepSeek Harness. Its hook bridges carry no report or outcome, so a plugin of ours reports instead.

mod setup;

use waitfold_core::scope::Caller;
use waitfold_sys::Env;
use waitfold_sys::platform::process::Process;

use crate::bridge;
use crate::host::{Host, ParsedHook, runs_script, session_caller};
use crate::payload::Payload;
use crate::setup::Setup;

pub struct Dsh;

impl Host for Dsh {
    fn name(&self) -> &'static str {
        "dsh"
    }

    fn config_names(&self) -> &'static [&'static str] {
        &[".dsh"]
    }

    fn parse_hook(&self, payload: &Payload<'_>) -> Option<ParsedHook> {
        bridge::parse_hook(payload)
    }

    /// Our plugin identifies dsh to the processes that it starts. The MCP server checks which script Node runs.
    fn is_own_process(&self, process: &Process, env: &Env) -> bool {
        match env.var("WAITFOLD_DSH_PID") {
            Some(pid) => pid.parse() == Ok(process.pid),
            None => runs_script(process, &["bin/dsh", ".bin/dsh", "dsh/lib/bin.js"]),
        }
    }

    fn caller_in_env(&self, env: &Env) -> Option<Caller> {
        env.var("DSH_SESSION_ID").map(|session| session_caller(self, session))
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
