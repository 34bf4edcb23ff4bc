//! The shell, script or host that runs this program, seen through the wrappers in between.

use crate::platform::process::{self, Process};

/// Programs that only run the command that they are given.
const WRAPPERS: [&str; 8] = ["waitfold", "timeout", "gtimeout", "time", "nohup", "stdbuf", "xargs", "caffeinate"];
const DEEPEST: usize = 8;

/// Our ancestors, nearest first, up to the first that is neither a wrapper nor a subshell.
fn ancestors_to_shell() -> Vec<Process> {
    let mut found = Vec::new();
    let mut ancestors = process::ancestors().take(DEEPEST).peekable();
    while let Some(process) = ancestors.next() {
        // A subshell is a copy of its parent, arguments included.
        let is_copy_of = |parent: &Process| {
            parent.name == process.name && process.name.ends_with("sh") && parent.argv() == process.argv()
        };
        let is_between = WRAPPERS.contains(&process.name.as_str())
            || (ancestors.peek().is_some_and(is_copy_of) && !process.leads_session());
        found.push(process);
        if !is_between {
            break;
        }
    }
    found
}

/// The same for `waitfold wait`, `timeout 9 waitfold wait` and `$(waitfold wait | jq)`.
pub fn find() -> Option<Process> {
    ancestors_to_shell().pop()
}

/// Whether our shell is known to be running nothing but us.
pub fn runs_only_us() -> bool {
    let Some(own) = Process::find(process::own_listed_pid()) else { return false };
    // A host gives each command a session. What lies above its leader belongs to other commands.
    let mut chain = Vec::new();
    for process in [own].into_iter().chain(ancestors_to_shell()) {
        chain.push(process.pid);
        if process.leads_session() {
            break;
        }
    }
    let is_other_command = |other: &Process| chain.contains(&other.parent) && !chain.contains(&other.pid);
    process::all().is_ok_and(|all| !all.iter().any(is_other_command))
}
