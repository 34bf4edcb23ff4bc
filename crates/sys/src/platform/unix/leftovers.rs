//! The processes of a job whose wrapper has gone. They are found by a variable that they inherited.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::process_tree::send;
use crate::platform::process::{self, Process};

/// They are not our children, and there can be many, so their exits are polled for.
const STEP: Duration = Duration::from_millis(10);
/// How long a process may take to exit after SIGKILL.
const EXITS_WITHIN: Duration = Duration::from_secs(5);

/// Lets a suspended process go on.
pub fn resume(process: &Process) {
    signal_each(std::slice::from_ref(process), libc::SIGCONT);
}

fn signal_each(processes: &[Process], signal: i32) {
    let live = processes.iter().filter(|process| process.is_alive());
    live.filter_map(Process::local_pid).for_each(|pid| send(pid, signal));
}

/// Those with the variable, and their descendants, which may have dropped it. We and our ancestors are never among them.
fn marked(variable: &str, value: &str) -> Vec<Process> {
    let own_line: HashSet<_> =
        process::ancestors().map(|process| process.pid).chain([process::own_listed_pid()]).collect();
    let mut others = super::process::descendant_candidates();
    others.retain(|process| !own_line.contains(&process.pid));
    let roots = others.extract_if(.., |process| process.variable(variable).as_deref() == Some(value)).collect();
    super::process_tree::with_descendants(roots, &mut others)
}

fn await_exits(processes: &mut Vec<Process>, deadline: Option<Instant>) {
    loop {
        processes.retain(Process::is_alive);
        if processes.is_empty() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return;
        }
        std::thread::sleep(STEP);
    }
}

/// Sends SIGTERM to the processes that were started with `variable` set to `value`, and SIGKILL after `grace`. Returns
/// those that there were.
pub fn end_marked(variable: &str, value: &str, grace: Duration) -> Vec<Process> {
    let mut found = marked(variable, value);
    if found.is_empty() {
        return found;
    }
    let mut left = found.clone();
    signal_each(&left, libc::SIGTERM);
    signal_each(&left, libc::SIGCONT);
    await_exits(&mut left, Instant::now().checked_add(grace));
    let deadline = Instant::now() + EXITS_WITHIN;
    // Repeat, since a process may fork between the scan and the signal.
    loop {
        left.extend(marked(variable, value));
        if left.is_empty() || Instant::now() >= deadline {
            found.extend(left);
            return found;
        }
        signal_each(&left, libc::SIGKILL);
        await_exits(&mut left, Some(deadline));
    }
}
