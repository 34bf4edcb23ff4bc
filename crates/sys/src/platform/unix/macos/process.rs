//! The process table, from `sysctl`. Unlike `proc_pidinfo`, that also lists other users' processes.

use std::ffi::{OsString, c_char, c_int};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::time::Duration;

use rustix::event::kqueue::{Event, EventFilter, EventFlags, ProcessEvents, kevent, kqueue};
use rustix::io::Errno;
use rustix::process::Pid;

pub use self::look as look_local;
use crate::platform::macos_sysctl::{self, KINFO_PROC_BYTES, kinfo_proc, procargs};
use crate::platform::process::Process;
pub use crate::platform::unobserved::{activity, folder, sockets, tcp_sockets};
pub use std::env::current_exe as own_program;

pub const HAS_FOREIGN_PIDS: bool = false;
pub const TICKS_PER_SECOND: u64 = 1_000_000;

unsafe extern "C" {
    /// In libSystem, with no public header. With no operation, it says whether any profile applies.
    fn sandbox_check(pid: libc::pid_t, operation: *const c_char, filter: c_int, ...) -> c_int;
}

/// Reads a value of at most `room` bytes. With no `room`, returns a buffer of the size needed.
fn sysctl(name: &mut [c_int], room: Option<usize>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0_u8; room.unwrap_or(0)];
    let (mut length, start) = (bytes.len(), room.map_or(null_mut(), |_| bytes.as_mut_ptr().cast()));
    // SAFETY: both lengths are those of their buffers, and nothing is set.
    if unsafe { libc::sysctl(name.as_mut_ptr(), name.len() as u32, start, &mut length, null_mut(), 0) } != 0 {
        return Err(io::Error::last_os_error());
    }
    bytes.resize(length, 0);
    Ok(bytes)
}

/// All of a value that may grow between the call for its size and the call for it.
fn whole(name: &mut [c_int]) -> io::Result<Vec<u8>> {
    loop {
        let room = sysctl(name, None)?.len() + 4096;
        match sysctl(name, Some(room)) {
            Err(cause) if cause.raw_os_error() == Some(libc::ENOMEM) => {}
            read => return read,
        }
    }
}

pub fn look(pid: u32) -> io::Result<Option<Process>> {
    let Some(pid) = i32::try_from(pid).ok().and_then(Pid::from_raw) else { return Ok(None) };
    let mut name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, pid.as_raw_pid()];
    match sysctl(&mut name, Some(KINFO_PROC_BYTES)).map(|record| record.try_into()) {
        Ok(Ok(record)) => Ok(kinfo_proc(&record)),
        // An empty answer means no process, or a sandbox that hides it. Only `ESRCH` from `kill` proves that it is
        // gone.
        _ if rustix::process::test_kill_process(pid) == Err(Errno::SRCH) => Ok(None),
        Ok(Err(_)) => Err(io::ErrorKind::PermissionDenied.into()),
        Err(cause) => Err(cause),
    }
}

pub fn own() -> Option<Process> {
    Process::find(std::process::id())
}

pub fn all() -> io::Result<Vec<Process>> {
    table(&mut [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_ALL])
}

/// Codex's sandbox does not list the table, but answers for one pid at a time.
pub fn descendant_candidates() -> Vec<Process> {
    const HIGHEST_PID: u32 = 99_999;
    all().unwrap_or_else(|_| super::super::process_tree::among(1..=HIGHEST_PID))
}

fn table(name: &mut [c_int]) -> io::Result<Vec<Process>> {
    match whole(name)?.as_chunks() {
        (records @ [_, ..], []) => Ok(records.iter().filter_map(kinfo_proc).collect()),
        _ => Err(io::Error::other("the process table has an unknown form")),
    }
}

pub fn local_pids() -> Vec<u32> {
    descendant_candidates().iter().map(|process| process.pid).collect()
}

pub fn children(pid: u32) -> Vec<u32> {
    descendant_candidates().iter().filter(|process| process.parent == pid).map(|process| process.pid).collect()
}

pub fn local_pid(pid: u32) -> Option<u32> {
    Some(pid)
}

/// There are no pid namespaces.
pub fn sandbox_pid(_: u32) -> Option<u32> {
    None
}

fn record_of(pid: u32) -> Option<[u8; KINFO_PROC_BYTES]> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, pid as c_int];
    sysctl(&mut name, Some(KINFO_PROC_BYTES)).ok()?.try_into().ok()
}

pub fn is_stopped_or_has_stopped_child(pid: u32) -> bool {
    std::iter::once(pid).chain(children(pid)).filter_map(record_of).any(|record| macos_sysctl::is_stopped(&record))
}

/// The signals that the process ignores. The lowest bit is signal 1.
pub fn ignored_signals(pid: u32) -> Option<u64> {
    macos_sysctl::ignored_signals(&record_of(pid)?)
}

/// Goes by its threads, since macOS lists nearly every process as running. A wait for the disk is not seen.
pub fn is_busy(pid: u32) -> bool {
    let size = size_of::<libc::proc_taskinfo>() as c_int;
    // SAFETY: a zeroed `proc_taskinfo` is valid, and `size` is its size.
    unsafe {
        let mut task: libc::proc_taskinfo = std::mem::zeroed();
        libc::proc_pidinfo(pid as c_int, libc::PROC_PIDTASKINFO, 0, (&raw mut task).cast(), size) == size
            && task.pti_numrunning > 0
    }
}

pub fn argv(pid: u32) -> Option<Vec<String>> {
    started_with(pid).map(|(argv, _)| argv)
}

/// For most programs that come with macOS, the kernel leaves the environment out. So an empty one is unknown.
pub fn environment(pid: u32) -> Option<Vec<String>> {
    started_with(pid).map(|(_, environment)| environment).filter(|environment| !environment.is_empty())
}

/// A process's arguments and environment. Only root may read those of another user.
fn started_with(pid: u32) -> Option<(Vec<String>, Vec<String>)> {
    procargs(&whole(&mut [libc::CTL_KERN, libc::KERN_PROCARGS2, pid as c_int]).ok()?)
}

pub fn program(pid: u32) -> Option<PathBuf> {
    let mut path = vec![0_u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
    // SAFETY: the length is that of the buffer.
    let length = unsafe { libc::proc_pidpath(pid as c_int, path.as_mut_ptr().cast(), path.len() as u32) };
    path.truncate(usize::try_from(length).ok().filter(|length| *length > 0)?);
    Some(OsString::from_vec(path).into())
}

/// Avoids the host name, which changes with the network.
pub fn machine() -> Option<Vec<u8>> {
    let mut machine = [0_u8; 16];
    let patience = libc::timespec { tv_sec: 1, tv_nsec: 0 };
    // SAFETY: a UUID takes 16 bytes.
    (unsafe { libc::gethostuuid(machine.as_mut_ptr(), &patience) } == 0).then(|| machine.into())
}

/// Avoids the boot time, which changes with the clock. The hosts' sandboxes hide the boot's id.
pub fn pid_scope() -> Option<[Vec<u8>; 3]> {
    let mut boot = [0_u8; 64];
    let mut length = boot.len();
    let name = c"kern.bootsessionuuid";
    // SAFETY: `length` is that of `boot`, and nothing is set.
    let status = unsafe { libc::sysctlbyname(name.as_ptr(), boot.as_mut_ptr().cast(), &mut length, null_mut(), 0) };
    (status == 0).then_some([machine()?, boot.into(), Vec::new()])
}

/// A queue that can be read once the process has exited. `SRCH` if it has already.
pub fn exit_notice(pid: u32) -> rustix::io::Result<OwnedFd> {
    let pid = Pid::from_raw(pid as i32).ok_or(Errno::SRCH)?;
    let filter = EventFilter::Proc { pid, flags: ProcessEvents::EXIT };
    let queue = kqueue()?;
    // SAFETY: the event names no descriptor. With no room for events, the call returns at once, and fails if adding does.
    unsafe { kevent(&queue, &[Event::new(filter, EventFlags::ADD, null_mut())], &mut [] as &mut [Event; 0], None) }?;
    Ok(queue)
}

pub fn await_notice(queue: &OwnedFd, patience: Option<Duration>) -> rustix::io::Result<()> {
    let mut events = [std::mem::MaybeUninit::<Event>::uninit()];
    // SAFETY: the queue holds no event that names a descriptor.
    rustix::io::retry_on_intr(|| unsafe { kevent(queue, &[], &mut events, patience) }.map(drop))
}

pub fn exit_of(pid: u32) -> Option<impl Future<Output = ()> + use<>> {
    exit_notice(pid).ok().map(super::super::readable)
}

/// Both main hosts use Seatbelt, which hides the command lines of all outside it.
pub fn is_in_sandbox() -> bool {
    // SAFETY: a null operation takes no further argument.
    unsafe { sandbox_check(std::process::id() as libc::pid_t, null(), 0) != 0 }
}
