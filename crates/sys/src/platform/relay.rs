//! Runs a command in our place: with our input and our signals, and its output passing through us.

use std::fs::File;
use std::io;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use waitfold_core::redact;

use super::process::Process;
pub use super::system::relay::{close_output, detach, end_marked, resume};
use super::system::relay::{supervise, write_error};

/// Whether a command can be given a terminal to write to.
pub const HAS_TERMINALS: bool = cfg!(unix);

pub(super) const BUFFER: usize = 256 * 1024;
/// How long to wait, after the command exits, for output from its background children.
const DRAIN_PATIENCE: Duration = Duration::from_millis(100);
/// More than a pipe or a terminal can hold, so all that the command itself wrote.
const BACKLOG: usize = 1 << 20;

/// How long a stalled reader of our output can hold up a job that was told to end.
const READER_PATIENCE: Duration = Duration::from_secs(1);

/// A callback that gets a copy of all the output.
pub type Keep = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// A callback for when the command is told to end.
pub type OnStop = Arc<dyn Fn() + Send + Sync>;

/// Ends the command and all that it started.
pub type Killer = Arc<dyn Fn(KillRequest) + Send + Sync>;

/// Where the command's output goes, besides to [`Keep`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// To our own stdout and stderr.
    Shown,
    /// Nowhere. The command writes to a pipe.
    Hidden,
    /// Nowhere, but the command writes to a terminal where the system has one, and so holds no line back.
    HiddenTerminal,
}

/// A variable that only the command's processes have. It tells which orphans are the command's, where they cannot be
/// adopted.
pub struct Mark {
    pub variable: &'static str,
    pub value: String,
}

pub struct Options {
    /// The command must have been given it.
    pub mark: Option<Mark>,
    pub destination: Destination,
    /// The pipe on which `waitfold kill` sends its requests.
    pub kill_requests: Option<File>,
    pub keep: Keep,
    pub on_stop: OnStop,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            mark: None,
            destination: Destination::Shown,
            kill_requests: None,
            keep: Arc::new(|_| {}),
            on_stop: Arc::new(|| {}),
        }
    }
}

/// The byte that `waitfold kill` sends.
#[derive(Clone, Copy)]
pub enum KillRequest {
    Ask = 1,
    Force = 2,
}

pub struct Exit {
    /// The exit code, as a shell reports it.
    pub code: i32,
    pub signal: Option<i32>,
    pub was_killed: bool,
    /// The processes that the command started and that still run.
    pub left_running: Vec<Process>,
    /// Why the command could not be run.
    pub failure: Option<String>,
}

/// Limits the time and bytes spent on a channel after the command has exited.
pub(super) struct Drain {
    pub patience: Duration,
    pub bytes: usize,
}

impl Drain {
    pub const FRESH: Self = Self { patience: DRAIN_PATIENCE, bytes: 0 };

    pub fn has_room(&self) -> bool {
        self.bytes <= BACKLOG
    }
}

/// Adds a line of our own to the command's output.
fn complain(complaint: &str, keep: &Keep, destination: Destination) {
    let line = format!("waitfold: {complaint}\n");
    keep(line.as_bytes());
    if destination == Destination::Shown {
        write_error(line.as_bytes());
    }
}

/// Waits for the threads that copy the output. If any lost output, `code` becomes a failure.
pub(super) fn await_pumps(
    pumps: &Receiver<Option<io::Error>>,
    mut code: i32,
    keep: &Keep,
    was_told_to_end: impl Fn() -> bool,
) -> i32 {
    loop {
        match pumps.recv_timeout(READER_PATIENCE) {
            Ok(Some(cause)) => {
                complain(&format!("cannot pass on the output: {cause}"), keep, Destination::Shown);
                code = code.max(1);
            }
            Ok(None) => {}
            Err(RecvTimeoutError::Timeout) if !was_told_to_end() => {}
            Err(_) => return code,
        }
    }
}

/// A command that cannot be started ends as it would in a shell.
pub fn run(command: Command, options: Options, on_start: impl FnOnce(Killer)) -> Exit {
    let program = redact::program(&[command.get_program().to_string_lossy().into()]);
    let (keep, destination) = (options.keep.clone(), options.destination);
    supervise(command, options, on_start).unwrap_or_else(|cause| {
        let complaint = format!("cannot run {program:?}: {cause}");
        complain(&complaint, &keep, destination);

        Exit {
            code: if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 },
            signal: None,
            was_killed: false,
            left_running: Vec::new(),
            failure: Some(complaint),
        }
    })
}
