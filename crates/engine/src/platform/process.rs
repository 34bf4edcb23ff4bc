//! Other processes.

use std::fs;
use std::io::Read;
use std::sync::OnceLock;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use waitfold_core::text;

#[derive(Clone, Debug)]
pub struct Process {
    /// As `/proc` lists it. See [`Process::local_pid`].
    pub pid: u32,
    pub parent: u32,
    pub name: String,
    /// With the pid, this tells the process from a later one that got the same pid.
    pub started: u64,
}

impl Process {
    /// Nothing if it has exited, even if its parent has not collected it yet.
    pub fn find(pid: u32) -> Option<Self> {
        Self::listed_as(&pid.to_string())
    }

    fn listed_as(entry: &str) -> Option<Self> {
        let mut stat = [0; 1024];
        let length = fs::File::open(format!("/proc/{entry}/stat")).and_then(|mut file| file.read(&mut stat)).ok()?;
        let stat = String::from_utf8_lossy(&stat[..length]);
        let (pid, rest) = stat.split_once(" (")?;
        let (pid, (name, rest)) = (pid.parse().ok()?, rest.rsplit_once(") ")?);
        let fields: Vec<_> = rest.split(' ').collect();
        // A leader whose other threads go on is shown as a zombie too.
        let has_exited = matches!(*fields.first()?, "Z" | "X") && *fields.get(17)? == "1";
        let (parent, started) = (fields.get(1)?.parse().ok()?, fields.get(19)?.parse().ok()?);
        (!has_exited).then(|| Self { pid, parent, name: name.into(), started })
    }

    /// The process that our own system calls, and our shell, know by `pid`.
    pub fn find_local(pid: u32) -> Option<Self> {
        if nesting() == 0 { Self::find(pid) } else { all().into_iter().find(|found| found.local_pid() == Some(pid)) }
    }

    /// Its pid for system calls. Claude Code's sandbox has a pid namespace of its own, but the `/proc` of the one above.
    pub fn local_pid(&self) -> Option<u32> {
        if nesting() == 0 { Some(self.pid) } else { pids_by_namespace(&self.pid.to_string()).get(nesting()).copied() }
    }

    pub fn is_alive(&self) -> bool {
        Self::find(self.pid).is_some_and(|now| now.started == self.started)
    }

    /// Its arguments, the program first.
    pub fn argv(&self) -> Vec<String> {
        let bytes = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split_terminator('\0').map(Into::into).collect()
    }

    pub fn program(&self) -> Option<std::path::PathBuf> {
        fs::read_link(format!("/proc/{}/exe", self.pid)).ok().filter(|path| path.exists())
    }

    /// Names the process for as long as it lives, on any machine and in any sandbox. It is safe as a file name.
    pub fn identity(&self) -> String {
        format!("{}-{}-{}", self.pid, self.started, viewpoint())
    }
}

/// Outermost first.
fn pids_by_namespace(entry: &str) -> Vec<u32> {
    let status = fs::read(format!("/proc/{entry}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:")).unwrap_or_default();
    pids.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

/// How many pid namespaces we are below the one that `/proc` shows.
fn nesting() -> usize {
    static NESTING: OnceLock<usize> = OnceLock::new();
    *NESTING.get_or_init(|| pids_by_namespace("self").len().saturating_sub(1))
}

/// Our pid as `/proc` lists it.
pub fn own_listed_pid() -> u32 {
    Process::listed_as("self").map_or_else(std::process::id, |own| own.pid)
}

/// The machine, its boot and our pid namespace.
fn viewpoint() -> &'static str {
    static VIEWPOINT: OnceLock<String> = OnceLock::new();
    VIEWPOINT.get_or_init(|| {
        let machine = [
            fs::read("/etc/machine-id").unwrap_or_default(),
            fs::read("/proc/sys/kernel/hostname").unwrap_or_default(),
        ];
        let boot = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default().into_os_string().into_encoded_bytes();
        [machine.concat(), boot, namespace].map(|part| format!("{:x}", text::fingerprint(&part) as u32)).join("-")
    })
}

/// Whether the process with this identity lives. Nothing where we cannot see it: in a sandbox, or on another machine.
pub fn is_alive(identity: &str) -> Option<bool> {
    let [pid, started, theirs] = identity.splitn(3, '-').collect::<Vec<_>>()[..] else { return None };
    if theirs == viewpoint() {
        return Some(Process::find(pid.parse().ok()?).is_some_and(|process| process.started.to_string() == started));
    }
    let (mut theirs, mut ours) = (theirs.split('-'), viewpoint().split('-'));
    let has_rebooted = theirs.next() == ours.next() && theirs.next() != ours.next();
    has_rebooted.then_some(false)
}

/// Our parent, its parent, and so on.
pub fn ancestors() -> impl Iterator<Item = Process> {
    let mut next = Process::listed_as("self").map_or(0, |own| own.parent);
    std::iter::from_fn(move || Process::find(next).inspect(|process| next = process.parent))
}

pub fn all() -> Vec<Process> {
    pids().into_iter().filter_map(Process::find).collect()
}

pub(super) fn with_descendants(pid: u32) -> Vec<Process> {
    let mut others = all();
    let mut family: Vec<_> = others.extract_if(.., |process| process.pid == pid).collect();
    let mut next = 0;
    while let Some(parent) = family.get(next).map(|process| process.pid) {
        family.extend(others.extract_if(.., |process| process.parent == parent));
        next += 1;
    }
    family
}

/// Completes when the process exits. Nothing where the system cannot tell us.
pub fn exit_of(process: &Process) -> Option<impl Future<Output = ()> + use<>> {
    let pid = rustix::process::Pid::from_raw(process.local_pid()? as i32)?;
    let handle = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()).ok()?;
    // Checked after opening, so that the handle is not of a later process with the same pid.
    process.is_alive().then_some(async move {
        // SAFETY: the descriptor is owned, so it stays open and the same for as long as it is registered.
        let registered = unsafe { AsyncFd::register_with_interest(handle, Interest::READABLE) };
        if let Ok(handle) = registered {
            let _ = handle.readable().await;
        }
    })
}

/// Whether we run in an agent's sandbox, which hides other processes and kills ours when its command ends.
pub fn is_in_sandbox() -> bool {
    let first = Process::find(1).map(|first| first.argv().into_iter().take(1).chain([first.name]).collect::<String>());
    first.is_some_and(|first| ["bwrap", "sandbox", "apply-seccomp"].iter().any(|name| first.contains(name)))
}

/// Our own program, also after an upgrade has replaced its file.
pub fn own_program() -> std::io::Result<std::path::PathBuf> {
    std::env::current_exe().map(|path| if path.exists() { path } else { "/proc/self/exe".into() })
}

fn pids() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub(super) fn in_session(leader: u32) -> Vec<u32> {
    let local = if nesting() == 0 { pids() } else { all().iter().filter_map(Process::local_pid).collect() };
    // SAFETY: `getsid` takes any number and touches no memory.
    local.into_iter().filter(|pid| unsafe { libc::getsid(*pid as i32) } == leader as i32).collect()
}
