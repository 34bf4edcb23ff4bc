//! Gemini CLI. Its subagents block their parent, so there is no child to wait for and no hook to install.

mod setup;

use waitfold_core::scope::Caller;
use waitfold_sys::Env;
use waitfold_sys::platform::process::Process;

use crate::host::{Host, runs_script};
use crate::setup::Setup;

pub struct Gemini;

impl Host for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn config_names(&self) -> &'static [&'static str] {
        &[".gemini"]
    }

    fn is_own_process(&self, process: &Process, _: &Env) -> bool {
        let scripts = ["bin/gemini", ".bin/gemini", "bundle/gemini.js", "gemini-cli/dist/index.js"];
        process.name == "gemini" || runs_script(process, &scripts)
    }

    /// Gemini CLI gives no session id, so its agents are told apart by process.
    fn caller_in_env(&self, env: &Env) -> Option<Caller> {
        env.var("GEMINI_CLI").map(|_| Caller { provider: Some(self.name().into()), ..Caller::default() })
    }

    fn setup(&self) -> Option<&'static dyn Setup> {
        Some(&Self)
    }

    fn hook_advice(&self) -> &'static str {
        "it reports no subagents, so have workers send a signal"
    }
}
