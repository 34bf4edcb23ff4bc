//! The processes that a job has started. They share our process group, so they are found by ancestry.

use std::collections::HashSet;
use std::sync::Mutex;

use rustix::process::{WaitId, WaitIdOptions};

use super::kernel::children;
use crate::lock;
use crate::platform::process::{self, Process};
use crate::platform::relay::Mark;

pub struct ProcessTree {
    /// Children that a shell started before it `exec`ed us, such as the reader in `> >(tee log)`.
    unrelated: Vec<Process>,
    /// The members at the last look, which may have been orphaned since.
    known: Mutex<Vec<Process>>,
    mark: Option<Mark>,
}

pub fn send(pid: u32, signal: i32) {
    // SAFETY: `kill` takes any numbers and touches no memory.
    unsafe { libc::kill(pid as i32, signal) };
}

/// Our descendants, parents first, and then the orphans that the system did not let us adopt.
fn descendants(known: &[Process], mark: Option<&Mark>) -> Vec<Process> {
    let own_pid = process::own_listed_pid();
    let mut others = super::process::descendant_candidates();
    let Some(own) = others.extract_if(.., |process| process.pid == own_pid).next() else { return Vec::new() };
    let mut process_tree = with_descendants(vec![own.clone()], &mut others).split_off(1);
    let orphans = others.extract_if(.., |process| children::is_unadopted_orphan(process, &own, known, mark)).collect();
    process_tree.extend(with_descendants(orphans, &mut others));
    process_tree
}

/// `roots`, followed by those of `others` that descend from them, which are taken out of it.
pub(super) fn with_descendants(mut roots: Vec<Process>, others: &mut Vec<Process>) -> Vec<Process> {
    let mut next = 0;
    while let Some(parent) = roots.get(next).map(|process| process.pid) {
        roots.extend(others.extract_if(.., |process| process.parent == parent));
        next += 1;
    }
    roots
}

/// The processes with these local pids. `getsid` is the cheapest way to pass over those that are not in use.
#[cfg(any(target_os = "macos", test))]
pub(super) fn among(pids: std::ops::RangeInclusive<u32>) -> Vec<Process> {
    pids.filter(|pid| super::session_of(*pid).is_some()).filter_map(|pid| Process::find_local(pid).ok()?).collect()
}

/// Far cheaper than reading the process table.
fn has_children() -> bool {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    rustix::process::waitid(WaitId::All, peek).is_ok()
}

impl ProcessTree {
    /// Call before the job starts.
    pub fn adopt_orphans(mark: Option<Mark>) -> Self {
        children::adopt_orphans();
        // SAFETY: restoring a default action touches no memory. Left ignored, it would discard every exit code.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        let unrelated = if has_children() { descendants(&[], None) } else { Vec::new() };
        Self { unrelated, known: Mutex::default(), mark }
    }

    fn members(&self) -> HashSet<u32> {
        let mut spared: HashSet<_> = self.unrelated.iter().filter(|one| one.is_alive()).map(|one| one.pid).collect();
        let mut known = lock(&self.known);
        for process in descendants(&std::mem::take(&mut *known), self.mark.as_ref()) {
            if spared.contains(&process.pid) || spared.contains(&process.parent) {
                spared.insert(process.pid);
            } else {
                known.push(process);
            }
        }
        known.iter().filter_map(Process::local_pid).collect()
    }

    /// The members that remain once the leader has been collected.
    pub fn survivors(&self) -> Vec<Process> {
        // On macOS an orphan is not our child.
        let may_have_any = super::is_macos() || has_children();
        if may_have_any && !self.members().is_empty() { lock(&self.known).clone() } else { Vec::new() }
    }

    /// Sends SIGTERM to the tree. `leader` gets it even where the process table cannot be read.
    pub fn ask_to_end(&self, leader: Option<u32>) {
        let mut members = self.members();
        members.extend(leader);
        // A stopped process takes no signal until it goes on.
        for signal in [libc::SIGTERM, libc::SIGCONT] {
            members.iter().for_each(|pid| send(*pid, signal));
        }
    }

    pub fn kill(&self, leader: Option<u32>) {
        let mut killed = HashSet::new();
        // Repeat, since a process may fork between the scan and the signal.
        loop {
            let fresh: Vec<_> = self.members().into_iter().chain(leader).filter(|pid| killed.insert(*pid)).collect();
            if fresh.is_empty() {
                return;
            }
            fresh.into_iter().for_each(|pid| send(pid, libc::SIGKILL));
        }
    }

    /// Blocks until every process in the tree has exited.
    pub fn collect_all(&self) {
        while self.members().into_iter().next().is_some_and(children::await_an_exit) {}
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_child_in_another_group_is_found_without_the_table() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).process_group(0).spawn().unwrap();
        let pid = child.id();
        let is_found =
            || among(pid.saturating_sub(50).max(1)..=pid + 50).iter().any(|found| found.local_pid() == Some(pid));
        assert!(is_found());
        child.wait().unwrap();
        assert!(!is_found());
    }
}
