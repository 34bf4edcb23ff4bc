//! Other processes.

use std::fs;
use std::sync::OnceLock;

use waitfold_core::text;

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub name: String,
    /// With the pid, this tells the process from a later one that got the same pid.
    pub started: u64,
}

impl Process {
    /// Nothing if it has exited, even if its parent has not collected it yet.
    pub fn find(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').collect();
        // A leader whose other threads go on is shown as a zombie too.
        let has_exited = matches!(*fields.first()?, "Z" | "X") && *fields.get(17)? == "1";
        let (parent, started) = (fields.get(1)?.parse().ok()?, fields.get(19)?.parse().ok()?);
        (!has_exited).then(|| Self { pid, parent, name: name.into(), started })
    }

    pub fn is_alive(&self) -> bool {
        Self::find(self.pid).is_some_and(|now| now.started == self.started)
    }

    /// Its arguments, the program first.
    pub fn argv(&self) -> Vec<String> {
        let bytes = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split_terminator('\0').map(Into::into).collect()
    }

    /// Names the process for as long as it lives, on any machine and in any sandbox. It is safe as a file name.
    pub fn identity(&self) -> String {
        format!("{}-{}-{}", self.pid, self.started, viewpoint())
    }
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
    let mut next = std::os::unix::process::parent_id();
    std::iter::from_fn(move || Process::find(next).inspect(|process| next = process.parent))
}

pub fn pids() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub(super) fn in_session(leader: u32) -> Vec<u32> {
    // SAFETY: `getsid` takes any number and touches no memory.
    pids().into_iter().filter(|pid| unsafe { libc::getsid(*pid as i32) } == leader as i32).collect()
}
