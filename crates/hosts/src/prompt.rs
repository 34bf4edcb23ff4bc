//! Tells from the host's processes whether the user has approved an agent's shell command.

use waitfold_core::agents::{Agent, Fact, PromptedCommand};
use waitfold_sys::platform::process::{self, Process};
use waitfold_sys::trace::Trace;

use crate::host::{ChildRole, Host};
use crate::payload::Payload;

/// The fact that a `PermissionRequest` hook reports.
pub(crate) fn blocked(payload: &Payload<'_>, id: String) -> Fact {
    let line = payload.text("/tool_input/command").filter(|_| payload.text("/tool_name") == Some("Bash"));
    let command =
        line.and_then(|line| Some(PromptedCommand::new(line, Process::find(process::own_listed_pid())?.started)));
    Fact::Blocked { id, command }
}

/// False where the host's processes cannot be seen, as in a sandbox.
pub fn is_approved(host: &dyn Host, agent: &Agent) -> bool {
    let Some(command) = &agent.prompted else { return false };
    let Some(identity) = agent.host.as_deref().filter(|identity| process::is_visible(identity)) else { return false };
    let all = process::all().or_trace("list the processes").unwrap_or_default();
    let Some(parent) = all.iter().find(|process| process.identity() == identity) else { return false };
    let mut children = all.iter().filter(|child| child.parent == parent.pid && child.started >= command.since);
    children.any(|child| match host.role_of(child, parent) {
        Some(ChildRole::Command { agent: owner }) => owner == agent.id,
        Some(ChildRole::Hook) => false,
        Some(ChildRole::Unknown) | None => command.is_in(&child.argv()),
    })
}
