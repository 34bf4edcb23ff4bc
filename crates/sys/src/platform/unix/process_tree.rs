//! The processes that a job has started. They share our process group, so they are found by ancestry.

use std::collections::HashSet;
use std::sync::Mutex;

use rustix::process::{WaitId, WaitIdOptions};

use super::kernel::children;
use crate::lock;
use crate::platform::process::{self, Process};

pub struct ProcessTree {
    /// Children that a shell started before it `exec`ed us, such as the reader in `> >(tee log)`.
    unrelated: Vec<Process>,
    /// The members at the last look, which may have been orphaned since.
    known: Mutex<Vec<Process>>,
}

pub fn send(pid: u32, signal: i32) {
    // SAFETY: `kill` takes any numbers and touches no memory.
    unsafe { libc::kill(pid as i32, signal) };
}

/// Parents come before their children.
fn descendants(known: &[Process]) -> Vec<Process> {
    let (own, mut others) = (process::own_listed_pid(), super::process::descendant_candidates());
    let is_root = |process: &mut Process| process.pid == own || children::is_unadopted_orphan(process, known);
    let roots = others.extract_if(.., is_root).collect();
    let mut process_tree = with_descendants(roots, others);
    process_tree.retain(|process| process.pid != own);
    process_tree
}

/// `roots`, followed by those of `others` that descend from them.
pub(super) fn with_descendants(mut roots: Vec<Process>, mut others: Vec<Process>) -> Vec<Process> {
    let mut next = 0;
    while let Some(parent) = roots.get(next).map(|process| process.pid) {
        roots.extend(others.extract_if(.., |process| process.parent == parent));
        next += 1;
    }
    roots
}

/// Far cheaper than reading the process table.
fn has_children() -> bool {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    rustix::process::waitid(WaitId::All, peek).is_ok()
}

impl ProcessTree {
    /// Call before the job starts.
    pub fn adopt_orphans() -> Self {
        children::adopt_orphans();
        // SAFETY: restoring a default action touches no memory. Left ignored, it would discard every exit code.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        Self { unrelated: if has_children() { descendants(&[]) } else { Vec::new() }, known: Mutex::default() }
    }

    fn members(&self) -> HashSet<u32> {
        let mut spared: HashSet<_> = self.unrelated.iter().filter(|one| one.is_alive()).map(|one| one.pid).collect();
        let mut known = lock(&self.known);
        for process in descendants(&std::mem::take(&mut *known)) {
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
        if has_children() && !self.members().is_empty() { lock(&self.known).clone() } else { Vec::new() }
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
