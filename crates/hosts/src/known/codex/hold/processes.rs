//! The processes of one thread's commands, which Codex marks with variables.

use std::collections::HashMap;

use waitfold_core::hold::Look;
use waitfold_sys::platform::process::{self, Process};
use waitfold_sys::trace::Trace;

use crate::known::codex::THREAD_VARIABLE;

pub struct Commands<'a> {
    thread: &'a str,
    /// By pid and start time: the tool call that a process belongs to, if it is this thread's.
    calls: HashMap<(u32, u64), Option<String>>,
}

impl<'a> Commands<'a> {
    pub fn of(thread: &'a str) -> Self {
        Self { thread, calls: HashMap::new() }
    }

    /// Nothing if none of them can be seen.
    pub fn look(&mut self) -> Option<Look> {
        let call_of = |process: &Process| {
            process.variable(THREAD_VARIABLE).filter(|thread| thread == self.thread)?;
            Some(process.variable("CODEX_TOOL_CALL_ID").unwrap_or_default())
        };
        let mut known = std::mem::take(&mut self.calls);
        let mut look = Look::default();
        let mut is_server = HashMap::new();
        for process in process::all().or_trace("list processes")? {
            let key = (process.pid, process.started);
            let call = known.remove(&key).unwrap_or_else(|| call_of(&process));
            self.calls.insert(key, call.clone());
            let Some(call) = call else { continue };
            let Some(activity) = process.activity() else { continue };
            *is_server.entry(call).or_insert(false) |= !activity.listeners.is_empty();
            look.processor_time += activity.processor_time;
            look.bytes_written += activity.bytes_written;
            look.reads_terminal |= activity.reads_terminal;
            look.listeners.extend(activity.listeners);
        }
        look.are_all_servers = is_server.values().all(|listens| *listens);
        (!is_server.is_empty()).then_some(look)
    }
}
