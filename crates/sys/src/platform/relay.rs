//! Runs a command in our place: with our input and our signals, and its output passing through us.

use std::fs::File;
use std::io;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use waitfold_core::redact;

pub use super::system::relay::{close_output, detach};
use super::system::relay::{supervise, write_error};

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
    /// The programs that the command started and that still run.
    pub left_running: Vec<String>,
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

fn complain(complaint: std::fmt::Arguments<'_>, keep: &Keep) {
    let line = format!("waitfold: {complaint}\n");
    keep(line.as_bytes());
    write_error(line.as_bytes());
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
                complain(format_args!("cannot pass on the output: {cause}"), keep);
                code = code.max(1);
            }
            Ok(None) => {}
            Err(RecvTimeoutError::Timeout) if !was_told_to_end() => {}
            Err(_) => return code,
        }
    }
}

/// A command that cannot be started ends as it would in a shell.
pub fn run(command: Command, kill_requests: Option<File>, keep: &Keep, on_stop: OnStop) -> Exit {
    let program = redact::program(&[command.get_program().to_string_lossy().into()]);
    supervise(command, kill_requests, keep, on_stop).unwrap_or_else(|cause| {
        complain(format_args!("cannot run {program:?}: {cause}"), keep);
        Exit {
            code: if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 },
            signal: None,
            was_killed: false,
            left_running: Vec::new(),
        }
    })
}
