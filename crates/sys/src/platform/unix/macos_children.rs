//! Keeping hold of the programs that we start, on macOS. It has no parent-death signal, and launchd takes all orphans.
//!
//! These rules need no call that only macOS has, so they are also compiled and tested on Linux. Each item is described
//! in `linux/children.rs`.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::process::Command;
use std::time::Duration;

use rustix::event::{FdSetElement, FdSetIter, Timespec, fd_set_insert, fd_set_num_elements, select};
use rustix::io::Errno;

use super::process::{await_notice, exit_notice};
use crate::platform::process::Process;
use crate::platform::relay::Mark;

/// How long one exit is awaited before the process tree is scanned again.
const TIMEOUT: Duration = Duration::from_millis(100);

/// No program here lists a session, so other groups are found by descent. A stopped process forks no more.
pub fn kill_groups_script() -> &'static str {
    r#"end() {
  kill -s STOP "$1"
  for child in $(/usr/bin/pgrep -P "$1"); do end "$child"; done
  kill -s KILL -- "$1" "-$1"
}
for group in $live; do end "$group"; done"#
}

pub fn has_death_signal() -> bool {
    false
}

pub fn die_with_us(_: &mut Command) {}

pub fn adopt_orphans() {}

/// An orphan is ours if we have seen it before, if it is in a session that we lead, as a detached job does, or if it
/// has inherited the job's mark.
pub fn is_unadopted_orphan(process: &Process, own: &Process, known: &[Process], mark: Option<&Mark>) -> bool {
    let is_known = || known.iter().any(|one| (one.pid, one.started) == (process.pid, process.started));
    let is_marked = |mark: &Mark| process.variable(mark.variable).as_ref() == Some(&mark.value);
    process.started >= own.started
        && (is_known() || process.session() == Some(std::process::id()) || mark.is_some_and(is_marked))
}

/// Avoids `waitid`, which on macOS also returns when the child is only stopped.
pub fn collect_until_exit_of(child: u32) -> io::Result<()> {
    match exit_notice(child) {
        Err(Errno::SRCH) => Ok(()),
        notice => Ok(await_notice(&notice?, None)?),
    }
}

pub fn await_an_exit(member: u32) -> bool {
    match exit_notice(member) {
        Ok(notice) => _ = await_notice(&notice, Some(TIMEOUT)),
        Err(_) => std::thread::sleep(TIMEOUT),
    }
    true
}

/// On macOS, Ctrl-C and Ctrl-\ look like signals sent by the terminal program. So while we are in the foreground,
/// SIGINT and SIGQUIT are taken to come from the keyboard.
pub fn is_from_process(number: i32, _has_user_code: bool) -> bool {
    !(matches!(number, libc::SIGINT | libc::SIGQUIT) && super::signals::is_in_foreground() == Some(true))
}

/// Avoids `poll`, which on macOS does not support devices such as terminals.
pub fn ready(sources: [BorrowedFd<'_>; 2], count: usize, patience: Option<Duration>) -> Option<[bool; 2]> {
    let numbers = sources.map(|source| source.as_raw_fd());
    let bound = numbers[0].max(numbers[1]) + 1;
    let mut set = vec![FdSetElement::default(); fd_set_num_elements(count, bound)];
    numbers[..count].iter().for_each(|number| fd_set_insert(&mut set, *number));
    let patience = patience.and_then(|patience| Timespec::try_from(patience).ok());
    // SAFETY: the descriptors are borrowed, so they are open, and the set has room for all below `bound`.
    match unsafe { select(bound, Some(&mut set), None, None, patience.as_ref()) } {
        Ok(0) => None,
        Ok(_) => Some(numbers.map(|number| FdSetIter::new(&set).any(|ready| ready == number))),
        Err(Errno::INTR) => Some([false; 2]),
        // Reading will block or fail, and neither loses output.
        Err(_) => Some([true, false]),
    }
}
