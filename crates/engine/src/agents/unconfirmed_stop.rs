//! Watches a stop that no host record will confirm. The agent's background commands may still run, and other hooks may
//! still refuse the stop. Only the process table shows them, and a sandbox hides it from waiters. So the stop's hook
//! starts a watcher process, and the agent counts as idle until the watcher reports that they have ended.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::agents::{Dispatch, Fact, Target};
use waitfold_core::error::Context;
use waitfold_core::{Result, Span};
use waitfold_hosts as hosts;
use waitfold_hosts::ChildRole;
use waitfold_store::store::BUSY_TIMEOUT;
use waitfold_sys::helper;
use waitfold_sys::platform::process::{self, Process};
use waitfold_sys::trace::Trace;
use waitfold_wait::App;
use waitfold_wait::reactor::{self, Look};

/// The hidden command that runs [`UnconfirmedStop::watch`].
pub const COMMAND: &str = "watch-stop";
const POLL: Span = Span::millis(250);

#[derive(Clone, Serialize, Deserialize)]
pub struct UnconfirmedStop {
    provider: String,
    session: String,
    agent: String,
    host: Process,
    /// Our own hook's process, as the host started it.
    hook: Process,
    #[serde(skip)]
    live: Vec<Process>,
}

impl UnconfirmedStop {
    pub(crate) fn new(stop: &Dispatch, agent: String, host: Process) -> Option<Self> {
        let own = Process::find(process::own_listed_pid());
        let hook = own.into_iter().chain(process::ancestors()).find(|process| process.parent == host.pid)?;
        Some(Self { provider: stop.provider.clone(), session: stop.session.clone(), agent, host, hook, live: vec![] })
    }

    fn handle(&self) -> String {
        format!("a command or a stop hook ({})", self.hook.pid)
    }

    /// The fact to record together with the stop. A refusal only shows shortly after the refusing hook has exited.
    pub(crate) fn beginning(&self) -> Fact {
        Fact::Owns { id: self.agent.clone(), handle: self.handle(), restarts: true }
    }

    pub(crate) fn start_helper(&self, app: &App, patience: Duration) -> Result<()> {
        let order = serde_json::to_string(self).context(|| "cannot describe the stop")?;
        match helper::spawn(app.helper_command()?.arg(COMMAND).arg(order)).or_trace("watch a stop") {
            Some(()) => Ok(()),
            None => self.end(app, patience),
        }
    }

    pub fn watch(mut self, app: &Arc<App>) -> Result<()> {
        reactor::run(app, Arc::default(), |look| Ok(self.is_over(look)?.then_some(()))).or_trace("watch a stop");
        self.end(app, BUSY_TIMEOUT)
    }

    fn end(&self, app: &App, patience: Duration) -> Result<()> {
        let facts = vec![Fact::Killed { target: Target { handle: self.handle(), from: None } }];
        let provider = self.provider.clone();
        let session = self.session.clone();
        super::submit(app, &Dispatch { provider, session, at: Timestamp::now(), host: None, facts }, patience)
    }
}

/// A host that is a container's first process adopts our watcher processes, which must not be taken for hooks.
fn is_ours(process: &Process) -> bool {
    matches!(&process.argv()[..], [.., command, _order] if command == COMMAND)
}

impl UnconfirmedStop {
    fn is_over(&mut self, look: &mut Look<'_>) -> Result<bool> {
        look.again_at(POLL.after(look.now));
        self.live.retain(Process::is_alive);
        // The host starts the hooks of one stop one after the other, so the first look could come before the last.
        let are_all_started = look.now >= POLL.after(look.began);
        if self.live.is_empty() && are_all_started {
            let host = hosts::find(&self.provider)?;
            let all = process::all().or_trace("list the processes").unwrap_or_default();
            let mut is_in_doubt = false;
            for child in all.into_iter().filter(|child| child.parent == self.host.pid && !is_ours(child)) {
                match host.role_of(&child, &self.host) {
                    Some(ChildRole::Command { agent }) if agent == self.agent => self.live.push(child),
                    Some(ChildRole::Hook) if child.started.abs_diff(self.hook.started) <= process::TICKS_PER_SECOND => {
                        self.live.push(child);
                    }
                    // It is looked at again each time, since it may yet start a program that shows whose it is.
                    Some(ChildRole::Unknown) => {
                        is_in_doubt |= child.started <= self.hook.started + process::TICKS_PER_SECOND;
                    }
                    _ => {}
                }
            }
            if self.live.is_empty() && !is_in_doubt {
                return Ok(true);
            }
        }
        Ok(!self.host.is_alive())
    }
}
