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

/// Whether the process that started us has gone, as after `(waitfold run … &)`, and another has adopted us.
pub fn has_lost_starter() -> bool {
    let mut chain: Vec<_> = Process::find(process::own_listed_pid()).into_iter().chain(ancestors_to_shell()).collect();
    let Some(shell) = chain.pop() else { return false };
    let Some(child) = chain.pop() else { return false };
    let adopts_orphans = shell.pid == 1 || shell.name == "systemd";
    // A child leaves its starter's session only by leading a new one.
    adopts_orphans || (child.session() != shell.session() && !child.leads_session())
}

/// Whether our shell is known to be running nothing but us.
pub fn runs_only_us() -> bool {
    let Some(own) = Process::find(process::own_listed_pid()) else { return false };
    // A host gives each command a session. What lies above its leader belongs to other commands.
    let session = own.session();
    let ancestors: Vec<_> = process::ancestors().map(|process| process.pid).collect();
    let mut chain = Vec::new();
    for process in [own].into_iter().chain(ancestors_to_shell()) {
        chain.push(process.pid);
        if process.leads_session() {
            break;
        }
    }
    // A command whose script has exited has another parent, but stays in the session.
    let is_other_command = |other: &Process| {
        let is_related = chain.contains(&other.parent) || (session.is_some() && other.session() == session);
        is_related && !chain.contains(&other.pid) && !ancestors.contains(&other.pid)
    };
    process::all().is_ok_and(|all| !all.iter().any(is_other_command))
}
