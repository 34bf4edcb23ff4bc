//! Finds the commands that a caller has begun since a run, any of which may start that job again.

use std::collections::HashSet;

use jiff::Timestamp;
use waitfold_core::Result;
use waitfold_core::jobs::Job;
use waitfold_core::jobs::names::LaterCommand;
use waitfold_core::scope::CallerId;
use waitfold_store::Store;
use waitfold_sys::shell;

use super::{native, starts};
use crate::jobs;

/// How many commands of the caller's, since `job`, a hook has seen to start a run that is to come, lives or has failed.
fn announced_since(store: &Store, caller: &CallerId, job: &Job) -> Result<usize> {
    let is_callers = |other: &CallerId| {
        caller.shares_session_with(other)
            && (caller.agent.is_none() || other.agent.is_none() || other.agent == caller.agent)
    };
    let mut calls = HashSet::new();
    for run in jobs::list(store, None)? {
        if run.job.started_at > job.started_at && !run.job.has_exited_zero() && is_callers(&run.job.starter.caller) {
            calls.extend(run.job.starter.call);
        }
    }
    calls.extend(starts::outstanding(store, is_callers)?);
    Ok(calls.len())
}

/// What the caller's shell, or its host, has begun since `job` began and not finished.
pub fn find(store: &Store, caller: &CallerId, job: &Job, wait_began: Timestamp) -> Result<Vec<LaterCommand>> {
    let mut commands = Vec::new();
    for (process, lead) in job.wrapper.iter().flat_map(|wrapper| shell::other_commands(Some(wrapper))) {
        let began = wait_began.checked_sub(lead).unwrap_or(wait_began);
        commands.push(LaterCommand { is_shell: shell::is_shell(&process), program: process.name, began });
    }
    let mut natives = native::unfinished(store, caller)?;
    natives.retain(|command| (job.started_at..wait_began).contains(&command.started_at));
    // Codex does not say what a running command is, so those that start other jobs can only be counted.
    if !natives.is_empty() && natives.len() > announced_since(store, caller, job)? {
        let later = |command: Job| LaterCommand { is_shell: true, program: command.id, began: command.started_at };
        commands.extend(natives.into_iter().map(later));
    }
    Ok(commands)
}
