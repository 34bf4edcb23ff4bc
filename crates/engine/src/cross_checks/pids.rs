//! Codex's session numbers look like pids. A wait for such a "process" would end at once.

use waitfold_core::Result;
use waitfold_core::error::ensure;
use waitfold_core::observation::Observation;
use waitfold_core::scope::CallerId;
use waitfold_sys::trace::Trace;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::Start;

use super::Check;
use crate::{callers, jobs};

pub struct NoCommandId {
    pid: u32,
    /// Taken by the first look.
    caller: Option<CallerId>,
}

impl NoCommandId {
    pub fn new(pid: u32, start: &Start<'_>) -> Self {
        Self { pid, caller: Some(callers::identify(start.caller)) }
    }
}

impl Check for NoCommandId {
    fn amend(&mut self, _: &mut Observation, look: &mut Look<'_>) -> Result<()> {
        let Some(caller) = self.caller.take() else { return Ok(()) };
        let command = jobs::native::watch(&caller, &self.pid.to_string(), look).or_trace("look for a host's command");
        ensure(
            command.flatten().is_none(),
            "pid",
            "is the host's number for a command, and no pid: wait for it as a job",
        )
    }
}
