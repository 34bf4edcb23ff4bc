//! Other processes.

use std::collections::VecDeque;
use std::io;
use std::path::{PathBuf, is_separator};
use std::sync::OnceLock;
use std::time::Duration;

use waitfold_core::text;

use super::system::process as system;
pub use super::system::process::{
    HAS_FOREIGN_PIDS, TICKS_PER_SECOND, all, is_busy, is_in_sandbox, own_program, tcp_sockets,
};

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Process {
    /// As the process table lists it. See [`Process::local_pid`].
    pub pid: u32,
    pub parent: u32,
    pub name: String,
    /// With the pid, this tells the process from a later one that got the same pid. In ticks.
    pub started: u64,
}

/// What a process is doing. The totals include the children that it has collected.
pub struct Activity {
    pub processor_time: Duration,
    pub bytes_written: u64,
    pub reads_terminal: bool,
    /// A number for each TCP socket on which it listens.
    pub listeners: Vec<u64>,
}

/// A TCP socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Socket {
    pub number: u64,
    pub is_listening: bool,
    /// The port on which it listens, or else to which it is connected.
    pub port: u16,
}

impl Process {
    /// `None` if the process is hidden or has exited. A zombie counts as exited.
    pub fn find(pid: u32) -> Option<Self> {
        system::look(pid).ok()?
    }

    /// The process that our own system calls, and our shell, know by `pid`. An error if the system does not say.
    pub fn find_local(pid: u32) -> io::Result<Option<Self>> {
        system::look_local(pid)
    }

    /// Its pid for system calls.
    pub fn local_pid(&self) -> Option<u32> {
        system::local_pid(self.pid)
    }

    /// The pid that it knows itself by, if it is in a pid namespace below ours.
    pub fn sandbox_pid(&self) -> Option<u32> {
        system::sandbox_pid(self.pid)
    }

    /// A process that we cannot inspect counts as alive.
    pub fn is_alive(&self) -> bool {
        lives(self.pid, self.started) != Some(false)
    }

    /// Its arguments, the program first. Nothing if the system hides them from us.
    pub fn visible_argv(&self) -> Option<Vec<String>> {
        system::argv(self.pid)
    }

    pub fn argv(&self) -> Vec<String> {
        self.visible_argv().unwrap_or_default()
    }

    /// Whether its program is `name`, or was started by that name. macOS names a process after the file that a link
    /// leads to.
    pub fn is_called(&self, name: &str) -> bool {
        let is_it = |word: &str| word.strip_suffix(".exe").unwrap_or(word) == name;
        is_it(&self.name) || self.argv().first().and_then(|first| first.rsplit(is_separator).next()).is_some_and(is_it)
    }

    /// Itself, or if the system hides its environment, the nearest descendant whose environment can be read.
    pub fn nearest_with_environment(&self) -> Option<Self> {
        let is_readable = |process: &Self| system::environment(process.pid).is_some();
        if is_readable(self) {
            return Some(self.clone());
        }
        let mut others = all().ok()?;
        let mut queue = VecDeque::from([self.clone()]);
        while let Some(process) = queue.pop_front() {
            if is_readable(&process) {
                return Some(process);
            }
            queue.extend(others.extract_if(.., |other| other.parent == process.pid));
        }
        None
    }

    /// A variable that it was started with, if the system shows us those.
    pub fn variable(&self, name: &str) -> Option<String> {
        system::environment(self.pid)?
            .iter()
            .find_map(|entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.into()))
    }

    /// Only Linux tells us this.
    pub fn activity(&self) -> Option<Activity> {
        system::activity(self.pid)
    }

    /// The numbers of its sockets. Only Linux tells us this.
    pub fn sockets(&self) -> Vec<u64> {
        system::sockets(self.pid)
    }

    /// Whether it is known to listen on `port`, in whatever network it is.
    pub fn listens_on(&self, port: u16) -> bool {
        let own = self.sockets();
        let is_its = |socket: &Socket| socket.is_listening && socket.port == port && own.contains(&socket.number);
        !own.is_empty() && tcp_sockets(self.pid).iter().any(is_its)
    }

    /// Where it works. Only Linux tells us this.
    pub fn folder(&self) -> Option<PathBuf> {
        system::folder(self.pid)
    }

    /// The live process with this identity, if we can see it.
    pub fn identified(identity: &str) -> Option<Self> {
        let (_, pid) = start_order(identity)?;
        Self::find(pid).filter(|found| found.identity() == identity)
    }

    /// The local pid of the process that leads its Unix session.
    pub fn session(&self) -> Option<u32> {
        super::system::session_of(self.local_pid()?)
    }

    pub fn leads_session(&self) -> bool {
        self.session().is_some_and(|leader| self.local_pid() == Some(leader))
    }

    pub fn program(&self) -> Option<PathBuf> {
        system::program(self.pid).filter(|path| path.exists())
    }

    /// Names the process for as long as it lives, on any machine and in any sandbox. It is safe as a file name.
    pub fn identity(&self) -> String {
        format!("{}-{}-{}", self.pid, self.started, pid_scope().unwrap_or("hidden"))
    }
}

fn lives(pid: u32, started: u64) -> Option<bool> {
    Some(system::look(pid).ok()?.is_some_and(|now| now.started == started))
}

/// Our pid as the process table lists it.
pub fn own_listed_pid() -> u32 {
    system::own().map_or_else(std::process::id, |own| own.pid)
}

/// Identifies where our pids are valid: the machine, its boot and our pid namespace.
fn pid_scope() -> Option<&'static str> {
    static PID_SCOPE: OnceLock<Option<String>> = OnceLock::new();
    let name = |parts: [Vec<u8>; 3]| parts.map(|part| short_hash(&part)).join("-");
    PID_SCOPE.get_or_init(|| system::pid_scope().map(name)).as_deref()
}

fn short_hash(bytes: &[u8]) -> String {
    format!("{:x}", text::fingerprint(bytes) as u32)
}

/// A hash of this machine's identity. It is the same in a sandbox that hides the rest of the pid scope.
pub fn machine() -> &'static str {
    static MACHINE: OnceLock<String> = OnceLock::new();
    MACHINE.get_or_init(|| system::machine().map(|identity| short_hash(&identity)).unwrap_or_default())
}

/// Whether the process with this identity is, or was, among those that we can see.
pub fn is_visible(identity: &str) -> bool {
    pid_scope().is_some_and(|ours| identity.ends_with(ours))
}

/// Sorts the process with this identity among those that we can see, by when they started.
pub fn start_order(identity: &str) -> Option<(u64, u32)> {
    let mut parts = identity.split('-');
    let pid = parts.next()?.parse().ok()?;
    let started = parts.next()?.parse().ok()?;
    is_visible(identity).then_some((started, pid))
}

/// Whether the process with this identity lives. Nothing where we cannot see it: in a sandbox, or on another machine.
pub fn is_alive(identity: &str) -> Option<bool> {
    let [pid, started, theirs] = identity.splitn(3, '-').collect::<Vec<_>>()[..] else { return None };
    let ours = pid_scope()?;
    if theirs == ours {
        return lives(pid.parse().ok()?, started.parse().ok()?);
    }
    let (mut theirs, mut ours) = (theirs.split('-'), ours.split('-'));
    let has_rebooted = theirs.next() == ours.next() && theirs.next() != ours.next();
    has_rebooted.then_some(false)
}

/// Whether the process with this identity, or a child of it, is known to be stopped, as by Ctrl-Z.
pub fn is_suspended(identity: &str) -> bool {
    let pid = identity.split('-').next().and_then(|pid| pid.parse().ok());
    is_alive(identity) == Some(true) && pid.is_some_and(system::is_stopped_or_has_stopped_child)
}

/// Our parent, its parent, and so on.
pub fn ancestors() -> impl Iterator<Item = Process> {
    let mut next = system::own().map_or(0, |own| own.parent);
    std::iter::from_fn(move || Process::find(next).inspect(|process| next = process.parent))
}

/// Completes when the process exits. Nothing where the system cannot tell us.
pub fn exit_of(process: &Process) -> Option<impl Future<Output = ()> + use<>> {
    // Check liveness after subscribing, in case a later process has reused the pid.
    system::exit_of(process.local_pid()?).filter(|_| process.is_alive())
}
