//! Keeping hold of the programs that we start, on Linux.

use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use super::super::macos_children;
use super::is_macos;
use crate::platform::process::Process;
use crate::platform::relay::Mark;
use crate::trace::Trace;

/// The end of the watchdog's script: it kills the groups in `$live`, and the rest of their sessions.
pub fn kill_groups_script() -> &'static str {
    if is_macos() {
        return macos_children::kill_groups_script();
    }
    r#"for group in $live; do kill -s KILL -- "-$group"; done
for file in /proc/[0-9]*/stat; do
  read -r stat < "$file" || continue
  set -- ${stat##*) }
  case $live in *" $4 "*) kill -s KILL -- "-$3" ;; esac
done"#
}

/// Whether [`die_with_us`] works. If not, a job needs the watchdog too.
pub fn has_death_signal() -> bool {
    if is_macos() {
        return macos_children::has_death_signal();
    }
    true
}

/// Has the program killed when the calling thread ends, however that ends.
pub fn die_with_us(command: &mut Command) {
    if is_macos() {
        return macos_children::die_with_us(command);
    }
    // SAFETY: the closure makes one system call, which is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

/// From now on, a process whose parent exits stays our descendant.
pub fn adopt_orphans() {
    if is_macos() {
        return macos_children::adopt_orphans();
    }
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).or_trace("become a subreaper");
}

/// Whether a process is an orphan of our job that we could not adopt. `known` lists the job's processes at the last
/// scan.
pub fn is_unadopted_orphan(process: &Process, own: &Process, known: &[Process], mark: Option<&Mark>) -> bool {
    is_macos() && macos_children::is_unadopted_orphan(process, own, known, mark)
}

/// Collects the orphans that exit before `child` does, and leaves `child` itself to be collected.
pub fn collect_until_exit_of(child: u32) -> io::Result<()> {
    if is_macos() {
        return macos_children::collect_until_exit_of(child);
    }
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

/// Blocks until a process of the job may have exited. Returns whether there was any to wait for.
pub fn await_an_exit(member: u32) -> bool {
    if is_macos() {
        return macos_children::await_an_exit(member);
    }
    rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::All, WaitIdOptions::EXITED)).is_ok()
}

/// Whether a process sent the signal. This goes by its code, as a sender outside our pid namespace has no pid.
pub fn is_from_process(number: i32, has_user_code: bool) -> bool {
    if is_macos() {
        return macos_children::is_from_process(number, has_user_code);
    }
    has_user_code
}

/// Waits until one of the first `count` sources is readable, and says which. `None` when `patience` runs out.
pub fn ready(sources: [BorrowedFd<'_>; 2], count: usize, patience: Option<Duration>) -> Option<[bool; 2]> {
    if is_macos() {
        return macos_children::ready(sources, count, patience);
    }
    let mut waited = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
    let patience = patience.and_then(|patience| Timespec::try_from(patience).ok());
    (poll(&mut waited[..count], patience.as_ref()) != Ok(0)).then(|| waited.map(|one| !one.revents().is_empty()))
}
