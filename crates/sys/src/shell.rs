//! The shell, script or host that runs this program, seen through the wrappers in between.

use std::time::Duration;

use crate::platform::process::{self, Process, TICKS_PER_SECOND};

/// Programs that only run the command that they are given.
const WRAPPERS: [&str; 8] = ["waitfold", "timeout", "gtimeout", "time", "nohup", "stdbuf", "xargs", "caffeinate"];
/// Servers that start a command for whoever asks.
const MULTIPLEXERS: [&str; 5] = ["tmux: server", "tmux", "screen", "SCREEN", "zellij"];
const DEEPEST: usize = 8;

pub fn is_shell(process: &Process) -> bool {
    process.name.trim_end_matches(".exe").ends_with("sh")
}

fn is_interactive(process: &Process) -> bool {
    let is_option = |word: &String| word.starts_with("--") || (word.starts_with('-') && !word.contains(['c', 's']));
    is_shell(process) && process.argv().iter().skip(1).all(is_option)
}

/// Our ancestors, nearest first, up to the first that is neither a wrapper nor a subshell.
fn ancestors_to_shell() -> Vec<Process> {
    let mut found = Vec::new();
    let mut ancestors = process::ancestors().take(DEEPEST).peekable();
    while let Some(process) = ancestors.next() {
        // A subshell is a copy of its parent, arguments included.
        let is_copy_of =
            |parent: &Process| parent.name == process.name && is_shell(&process) && parent.argv() == process.argv();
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

/// Our shell, and the child of it that we are or descend from.
fn shell_and_our_command() -> Option<(Process, Process)> {
    let mut chain = ancestors_to_shell();
    let shell = chain.pop()?;
    let command = chain.pop().or_else(|| Process::find(process::own_listed_pid()))?;
    Some((shell, command))
}

/// What started our shell, as `make` starts one for each line of a recipe.
pub fn launcher() -> Option<Process> {
    Process::find(find().filter(is_shell)?.parent)
}

/// Whether a person typed our command into a shell.
pub fn is_typed() -> bool {
    find().as_ref().is_some_and(is_interactive)
}

/// Whether nothing tells who asked for us, as after `(waitfold run … &)` or `tmux new -d 'waitfold run …'`.
pub fn has_lost_starter() -> bool {
    let Some((shell, child)) = shell_and_our_command() else { return false };
    let adopts_orphans = shell.pid == 1 || shell.name == "systemd";
    let is_multiplexer = |process: &Process| MULTIPLEXERS.contains(&process.name.as_str());
    let is_in_multiplexer = is_multiplexer(&shell) || Process::find(shell.parent).as_ref().is_some_and(is_multiplexer);
    if is_in_multiplexer && !is_interactive(&shell) {
        return true;
    }
    // A child leaves its starter's session only by leading a new one.
    adopts_orphans || (child.session() != shell.session() && !child.leads_session())
}

/// The other commands that our shell started before us, and after the process `earlier` if one is given. Each comes with
/// how long before us it began.
pub fn other_commands(earlier: Option<&str>) -> Vec<(Process, Duration)> {
    let Some((shell, ours)) = shell_and_our_command().filter(|(shell, _)| is_shell(shell)) else { return Vec::new() };
    let Some(earlier) = earlier.map_or(Some((0, 0)), process::start_order) else { return Vec::new() };
    let all = process::all().unwrap_or_default();
    // A subshell that has come as far as its `waitfold run` has made itself known.
    let is_waitfold = |command: &Process| {
        let is_or_runs = |other: &&Process| other.pid == command.pid || other.parent == command.pid;
        all.iter().filter(is_or_runs).any(|other| other.name.trim_end_matches(".exe") == "waitfold")
    };
    let between = earlier..(ours.started, ours.pid);
    let commands =
        all.iter().filter(|other| other.parent == shell.pid && between.contains(&(other.started, other.pid)));
    let lead =
        |other: &Process| Duration::from_secs_f64((ours.started - other.started) as f64 / TICKS_PER_SECOND as f64);
    commands
        .filter(|other| !is_waitfold(other) && !process::is_suspended(&other.identity()))
        .map(|other| (other.clone(), lead(other)))
        .collect()
}

/// Whether our shell is known to be running nothing but us.
pub fn runs_only_us() -> bool {
    let Some(own) = Process::find(process::own_listed_pid()) else { return false };
    // A host gives each command a session. What lies above its leader belongs to other commands.
    let session = own.session();
    let mut owns_session = process::is_in_sandbox();
    let ancestors: Vec<_> = process::ancestors().map(|process| process.pid).collect();
    let mut chain = Vec::new();
    for process in [own].into_iter().chain(ancestors_to_shell()) {
        chain.push(process.pid);
        if process.leads_session() {
            owns_session = true;
            break;
        }
    }
    // A command whose script has exited has another parent, but stays in the session.
    let is_other_command = |other: &Process| {
        let is_related = chain.contains(&other.parent) || (owns_session && other.session() == session);
        is_related && !chain.contains(&other.pid) && !ancestors.contains(&other.pid)
    };
    process::all().is_ok_and(|all| !all.iter().any(is_other_command))
}
