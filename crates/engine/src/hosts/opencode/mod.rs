//! opencode. It has no hooks, so a plugin of ours reports instead.

mod setup;

use super::{Heard, Host, Payload, bridge};
use crate::Env;
use crate::platform::process::Process;
use crate::setup::Setup;

pub struct Opencode;

impl Host for Opencode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn hear(&self, payload: &Payload<'_>) -> Option<Heard> {
        bridge::hear(payload)
    }

    /// It gives its pid to all that it starts.
    fn is_own_process(&self, process: &Process, env: &Env) -> bool {
        env.var("OPENCODE_PID").is_some_and(|pid| pid.parse() == Ok(process.pid))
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
