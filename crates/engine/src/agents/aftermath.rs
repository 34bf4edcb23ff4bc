//! What goes on after a stop that no record will confirm: the agent's background commands, and other hooks, which may
//! still refuse the stop. Only the process table shows them, and a sandbox hides that. So the stop's hook leaves a
//! process behind, and the agent is idle until that one reports their end.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::agents::{Dispatch, Fact, Target};
use waitfold_core::outcome::Status;
use waitfold_core::wait::{Verdict, Wait};
use waitfold_core::{Result, Span};

use super::hook;
use crate::hosts::{self, Errand};
use crate::platform::process::{self, Process};
use crate::wait::{Guard, Waiter};
use crate::watch::Look;
use crate::{Engine, detached};

/// The hidden command that runs [`Aftermath::see_out`].
pub const COMMAND: &str = "aftermath";
const POLL: Span = Span::millis(250);

#[derive(Clone, Serialize, Deserialize)]
pub struct Aftermath {
    provider: String,
    session: String,
    agent: String,
    host: Process,
    /// Ours, as the host started it.
    hook: Process,
    #[serde(skip)]
    live: Vec<Process>,
}

impl Aftermath {
    pub(super) fn new(stop: &Dispatch, agent: String, host: Process) -> Option<Self> {
        let own = Process::find(process::own_listed_pid());
        let hook = own.into_iter().chain(process::ancestors()).find(|process| process.parent == host.pid)?;
        Some(Self { provider: stop.provider.clone(), session: stop.session.clone(), agent, host, hook, live: vec![] })
    }

    fn handle(&self) -> String {
        format!("a command or a stop hook ({})", self.hook.pid)
    }

    /// To be recorded with the stop. A refusal shows only a moment after the hook that made it has ended.
    pub(super) fn beginning(&self) -> Fact {
        Fact::Owns { id: self.agent.clone(), handle: self.handle(), restarts: true }
    }

    pub(super) fn leave_behind(&self, engine: &Engine) -> Result<()> {
        let mut command = engine.own_command()?;
        detached::leave(command.arg(COMMAND).arg(serde_json::json!(self).to_string())).or_else(|_| self.end(engine))
    }

    pub fn see_out(self, engine: &Arc<Engine>) -> Result<()> {
        Waiter::guard(engine, self.clone(), Arc::default())?;
        self.end(engine)
    }

    fn end(&self, engine: &Engine) -> Result<()> {
        let facts = vec![Fact::Killed { target: Target { handle: self.handle(), from: None } }];
        let (provider, session) = (self.provider.clone(), self.session.clone());
        hook::submit(engine, &Dispatch { provider, session, at: Timestamp::now(), host: None, facts })
    }
}

/// A host that is a container's first process inherits what its hooks leave behind, and that is no hook.
fn is_ours(process: &Process) -> bool {
    matches!(&process.argv()[..], [.., command, _order] if command == COMMAND)
}

impl Guard for Aftermath {
    fn look(&mut self, look: &mut Look<'_>, _: &Wait) -> Result<Option<Verdict>> {
        look.again_at(POLL.after(look.now));
        self.live.retain(Process::is_alive);
        // The host starts the hooks of one stop one after the other, so the first look could come before the last.
        let are_all_started = look.now >= POLL.after(look.began);
        if self.live.is_empty() && are_all_started {
            let host = hosts::find(&self.provider)?;
            self.live = process::all().unwrap_or_default();
            self.live.retain(|child| {
                child.parent == self.host.pid
                    && host.errand_of(child, &self.host).is_some_and(|errand| match errand {
                        Errand::Command { agent } => agent == self.agent,
                        Errand::Hook => {
                            child.started.abs_diff(self.hook.started) <= process::TICKS_PER_SECOND && !is_ours(child)
                        }
                    })
            });
        }
        let is_over = (self.live.is_empty() && are_all_started) || !self.host.is_alive();
        Ok(is_over.then(|| Verdict::new(Status::Matched, "")))
    }
}
