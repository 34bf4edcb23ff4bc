//! All that a job has started. It shares our process group, so it is known by descent.

use std::collections::HashSet;
use std::io;

use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions};

use super::process::{self, Process};

pub struct Family {
    /// Children that a shell made before it became us, such as the reader in `> >(tee log)`.
    strangers: Vec<Process>,
}

pub fn send(pid: u32, signal: i32) {
    // SAFETY: `kill` takes any numbers and touches no memory.
    unsafe { libc::kill(pid as i32, signal) };
}

fn descendants() -> impl Iterator<Item = Process> {
    process::with_descendants(process::own_listed_pid()).into_iter().skip(1)
}

/// Collects the orphans that exit before `child` does, and leaves `child` itself to be collected.
pub fn collect_until_exit_of(child: u32) -> io::Result<()> {
    loop {
        // SAFETY: a zeroed `siginfo_t` is valid, and `waitid` fills in the pid. rustix does not give that out.
        let exited = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            (libc::waitid(libc::P_ALL, 0, &mut info, libc::WEXITED | libc::WNOWAIT) == 0).then(|| info.si_pid())
        };
        match exited.ok_or_else(io::Error::last_os_error) {
            Ok(pid) if pid as u32 == child => return Ok(()),
            Ok(orphan) => _ = rustix::process::waitpid(Pid::from_raw(orphan), WaitOptions::empty()),
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
}

impl Family {
    /// Call before the job starts. From then on, a process whose parent exits stays our descendant.
    pub fn adopt_orphans() -> Self {
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        // SAFETY: restoring a default action touches no memory. Left ignored, it would discard every exit code.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let has_children = rustix::process::waitid(WaitId::All, peek).is_ok();
        Self { strangers: if has_children { descendants().collect() } else { Vec::new() } }
    }

    fn members(&self) -> HashSet<u32> {
        let mut spared: HashSet<_> = self.strangers.iter().filter(|one| one.is_alive()).map(|one| one.pid).collect();
        let mut members = HashSet::new();
        for process in descendants() {
            if spared.contains(&process.pid) || spared.contains(&process.parent) {
                spared.insert(process.pid);
            } else {
                members.extend(process.local_pid());
            }
        }
        members
    }

    /// `leader` is reached even where there is no process table to read.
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
        // One of them may fork between our look and our signal.
        loop {
            let fresh: Vec<_> = self.members().into_iter().chain(leader).filter(|pid| killed.insert(*pid)).collect();
            if fresh.is_empty() {
                return;
            }
            fresh.into_iter().for_each(|pid| send(pid, libc::SIGKILL));
        }
    }

    /// Returns when none of them is left.
    pub fn collect_all(&self) {
        let collect_one = || rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::All, WaitIdOptions::EXITED));
        while !self.members().is_empty() && collect_one().is_ok() {}
    }
}
