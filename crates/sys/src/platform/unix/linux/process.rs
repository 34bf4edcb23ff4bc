//! The process table, from `/proc`.

use std::fs;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

pub use super::activity::{sockets, tcp_sockets};
use super::{emulation, is_macos};
use crate::platform::process::{Activity, Process};

/// Whether common shells give out pids that the system does not know.
pub const HAS_FOREIGN_PIDS: bool = false;
/// `USER_HZ`.
pub const TICKS_PER_SECOND: u64 = 100;

/// Nothing if it has exited. An error if the system does not say.
pub fn look(pid: u32) -> io::Result<Option<Process>> {
    listed_as(&pid.to_string())
}

/// As `look`, by the pid that our own system calls know.
pub fn look_local(pid: u32) -> io::Result<Option<Process>> {
    if nesting() == 0 { look(pid) } else { Ok(all()?.into_iter().find(|found| found.local_pid() == Some(pid))) }
}

pub fn own() -> Option<Process> {
    listed_as("self").ok()?
}

fn listed_as(entry: &str) -> io::Result<Option<Process>> {
    let mut stat = [0; 1024];
    match fs::File::open(format!("/proc/{entry}/stat")).and_then(|mut file| file.read(&mut stat)) {
        Err(cause) if matches!(cause.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) => Ok(None),
        length => Ok(parse(&String::from_utf8_lossy(&stat[..length?]))),
    }
}

fn parse(stat: &str) -> Option<Process> {
    let (pid, rest) = stat.split_once(" (")?;
    let (pid, (name, rest)) = (pid.parse().ok()?, rest.rsplit_once(") ")?);
    let fields: Vec<_> = rest.split(' ').collect();
    // A leader whose other threads go on is shown as a zombie too.
    let has_exited = matches!(*fields.first()?, "Z" | "X") && *fields.get(17)? == "1";
    let (parent, started) = (fields.get(1)?.parse().ok()?, fields.get(19)?.parse().ok()?);
    let emulated_name = is_macos().then(|| emulation::name_of(&program(pid)?)).flatten();
    (!has_exited).then(|| Process { pid, parent, name: emulated_name.unwrap_or_else(|| name.into()), started })
}

pub fn all() -> io::Result<Vec<Process>> {
    let is_hidden =
        |looked: &io::Result<_>| looked.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied);
    pids()?.into_iter().filter_map(|pid| look(pid).transpose()).filter(|looked| !is_hidden(looked)).collect()
}

/// As much of the table as can be had, to look for our descendants in.
pub fn descendant_candidates() -> Vec<Process> {
    pids().unwrap_or_default().into_iter().filter_map(Process::find).collect()
}

fn pids() -> io::Result<Vec<u32>> {
    Ok(fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

pub fn local_pids() -> Vec<u32> {
    let translated = || Ok(all()?.iter().filter_map(Process::local_pid).collect());
    if nesting() == 0 { pids() } else { translated() }.unwrap_or_default()
}

/// The children of `pid`, by local pids. Empty in a nested pid namespace, whose end kills them anyway.
pub fn children(pid: u32) -> Vec<u32> {
    let threads = (nesting() == 0).then(|| fs::read_dir(format!("/proc/{pid}/task")).ok()).flatten();
    let listed = |thread: fs::DirEntry| fs::read_to_string(thread.path().join("children")).ok();
    let lists: String = threads.into_iter().flatten().flatten().filter_map(listed).collect();
    lists.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

/// Translates a pid from `/proc` into our namespace. Claude Code's sandbox has its own namespace, but the outer
/// `/proc`.
pub fn local_pid(pid: u32) -> Option<u32> {
    if nesting() == 0 { Some(pid) } else { pids_by_namespace(&pid.to_string()).get(nesting()).copied() }
}

pub fn sandbox_pid(pid: u32) -> Option<u32> {
    pids_by_namespace(&pid.to_string()).into_iter().skip(nesting() + 1).last()
}

/// The value of one line of a process's `status`.
fn status_field(entry: &str, name: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{entry}/status")).ok()?;
    String::from_utf8_lossy(&status).lines().find_map(|line| Some(line.strip_prefix(name)?.trim().into()))
}

pub fn is_stopped_or_has_stopped_child(pid: u32) -> bool {
    let is_stopped = |pid: u32| status_field(&pid.to_string(), "State:").is_some_and(|state| state.starts_with('T'));
    is_stopped(pid) || children(pid).into_iter().any(is_stopped)
}

/// The signals that the process with this local pid ignores. The lowest bit is signal 1.
pub fn ignored_signals(pid: u32) -> Option<u64> {
    let listed = look_local(pid).ok()??.pid;
    u64::from_str_radix(&status_field(&listed.to_string(), "SigIgn:")?, 16).ok()
}

/// A process's pid in each of its namespaces, outermost first.
fn pids_by_namespace(entry: &str) -> Vec<u32> {
    let pids = status_field(entry, "NSpid:").unwrap_or_default();
    pids.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

/// How many pid namespaces we are below the one that `/proc` shows.
fn nesting() -> usize {
    static NESTING: OnceLock<usize> = OnceLock::new();
    *NESTING.get_or_init(|| pids_by_namespace("self").len().saturating_sub(1))
}

/// Whether the process with this local pid is known to be running, or waiting for a processor or a disk.
pub fn is_busy(pid: u32) -> bool {
    let stat =
        look_local(pid).ok().flatten().and_then(|found| fs::read_to_string(format!("/proc/{}/stat", found.pid)).ok());
    stat.is_some_and(|stat| stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with(['R', 'D'])))
}

pub fn activity(pid: u32) -> Option<Activity> {
    if is_macos() { None } else { super::activity::activity(pid) }
}

pub fn argv(pid: u32) -> Option<Vec<String>> {
    words(pid, "cmdline")
}

/// Nothing if the system hides it.
pub fn environment(pid: u32) -> Option<Vec<String>> {
    if is_macos() && emulation::hides_environment(&program(pid)?) {
        return None;
    }
    words(pid, "environ")
}

fn words(pid: u32, file: &str) -> Option<Vec<String>> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).split_terminator('\0').map(Into::into).collect())
}

pub fn program(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

pub fn folder(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

/// What tells this machine from others, in any sandbox.
pub fn machine() -> Option<Vec<u8>> {
    Some(["/etc/machine-id", "/proc/sys/kernel/hostname"].map(|path| fs::read(path).unwrap_or_default()).concat())
}

/// The machine, its boot and our pid namespace. Nothing if they are hidden.
pub fn pid_scope() -> Option<[Vec<u8>; 3]> {
    let boot = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default().into_os_string().into_encoded_bytes();
    Some([machine()?, boot, namespace])
}

/// A descriptor that can be read once the process with this local pid has exited.
pub fn exit_notice(pid: u32) -> rustix::io::Result<OwnedFd> {
    pidfd_open(Pid::from_raw(pid as i32).ok_or(Errno::SRCH)?, PidfdFlags::empty())
}

/// Blocks until `notice` can be read, or `patience` runs out.
pub fn await_notice(notice: &OwnedFd, patience: Option<Duration>) -> rustix::io::Result<()> {
    let patience = patience.and_then(|patience| Timespec::try_from(patience).ok());
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(notice, PollFlags::IN)], patience.as_ref()).map(drop))
}

/// Completes when the process with this local pid exits.
pub fn exit_of(pid: u32) -> Option<impl Future<Output = ()> + use<>> {
    exit_notice(pid).ok().map(super::super::readable)
}

/// Whether we run in an agent's sandbox, which hides other processes and kills ours when its command ends.
pub fn is_in_sandbox() -> bool {
    let first = Process::find(1).map(|first| first.argv().into_iter().take(1).chain([first.name]).collect::<String>());
    first.is_some_and(|first| ["bwrap", "sandbox", "apply-seccomp"].iter().any(|name| first.contains(name)))
}

/// Our own program, also after an upgrade has replaced its file.
pub fn own_program() -> io::Result<PathBuf> {
    std::env::current_exe().map(|path| if path.exists() { path } else { "/proc/self/exe".into() })
}
