//! The processes of one thread's commands, which Codex marks with variables.

use std::collections::{HashMap, HashSet};

use waitfold_core::hold::Look;
use waitfold_sys::platform::process::{self, Process};
use waitfold_sys::trace::Trace;

use crate::known::codex::THREAD_VARIABLE;

/// What the transcript says of a thread's commands. In code mode nothing ties a running command's number to its
/// processes, so they are matched by the order in which they began.
pub struct Roster {
    /// For each running command, oldest first: whether it is sure that the model did not poll it.
    pub bystanders: Vec<bool>,
    /// The tool calls that have ended. A daemon that one left behind still has its mark.
    pub ended_calls: HashSet<String>,
}

pub struct Commands<'a> {
    thread: &'a str,
    roster: Roster,
    /// By pid and start time: the tool call that a process belongs to, if it is this thread's.
    calls: HashMap<(u32, u64), Option<String>>,
}

impl<'a> Commands<'a> {
    pub fn of(thread: &'a str, roster: Roster) -> Self {
        Self { thread, roster, calls: HashMap::new() }
    }

    /// Nothing if none of them can be seen.
    pub fn look(&mut self) -> Option<Look> {
        let call_of = |process: &Process| {
            process.variable(THREAD_VARIABLE).filter(|thread| thread == self.thread)?;
            Some(process.variable("CODEX_TOOL_CALL_ID").unwrap_or_default())
        };
        let mut known = std::mem::take(&mut self.calls);
        let mut look = Look::new();
        let mut processes = process::all().or_trace("list processes")?;
        processes.sort_by_key(|process| (process.started, process.pid));
        let mut oldest_first = Vec::new();
        for process in processes {
            let key = (process.pid, process.started);
            let call = known.remove(&key).unwrap_or_else(|| call_of(&process));
            self.calls.insert(key, call.clone());
            let Some(call) = call else { continue };
            let Some(activity) = process.activity() else { continue };
            let has_ended = self.roster.ended_calls.contains(&call);
            if !has_ended && !look.contains_key(&call) {
                oldest_first.push(call.clone());
            }
            let command = look.entry(call).or_default();
            command.is_bystander = has_ended;
            command.processor_time += activity.processor_time;
            command.bytes_written += activity.bytes_written;
            command.reads_terminal |= activity.reads_terminal;
            command.listeners.extend(activity.listeners);
        }
        // If the two lists differ, any command may be the polled one.
        if oldest_first.len() == self.roster.bystanders.len() {
            for (call, is_bystander) in oldest_first.iter().zip(&self.roster.bystanders) {
                look.get_mut(call)?.is_bystander = *is_bystander;
            }
        }
        (!oldest_first.is_empty()).then_some(look)
    }
}
