//! Running a program, and knowing when it is blocked.

use std::ffi::OsStr;
use std::fs;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::{NamedTempFile, TempPath};
use waitfold_sys::platform::process::Process;

use super::blocking::Observer;
use super::{SIGTERM, Value, has_linux_ways, system, until, until_some};

/// A command that is yet to start. Its output goes to files, so it never waits for a reader.
pub struct Run {
    pub command: Command,
    input: Option<Vec<u8>>,
}

impl Run {
    pub(super) fn new(mut command: Command) -> Self {
        system::prepare(&mut command);
        Self { command, input: Some(Vec::new()) }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn cwd(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { input: Some(bytes.into()), ..self }
    }

    /// Makes stdin a pipe, which is then in `Running::child`.
    pub fn open_stdin(self) -> Self {
        Self { input: None, ..self }
    }

    pub fn spawn(mut self) -> Running {
        let observer = Observer::of(&mut self.command);
        self.start(Some(observer))
    }

    fn start(mut self, observer: Option<Observer>) -> Running {
        let stdin = self.input.map_or_else(Stdio::piped, |bytes| {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&bytes).and_then(|()| file.rewind()).unwrap();
            file.into()
        });
        let [(to_stdout, stdout), (to_stderr, stderr)] = [(); 2].map(|()| NamedTempFile::new().unwrap().into_parts());
        self.command.stdin(stdin).stdout(to_stdout).stderr(to_stderr);
        Running { child: self.command.spawn().unwrap(), stdout, stderr, observer }
    }

    pub fn run(self) -> Finished {
        self.start(None).finish()
    }
}

/// Dropping it kills the process.
pub struct Running {
    pub child: Child,
    stdout: TempPath,
    stderr: TempPath,
    observer: Option<Observer>,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    #[track_caller]
    pub fn blocked(mut self) -> Self {
        self.until_blocked();
        self
    }

    /// Returns once waitfold has dealt with all that has reached it, and sleeps. Panics if it ends instead.
    #[track_caller]
    pub fn until_blocked(&mut self) {
        let mut is_blocked = self.observer.as_ref().unwrap().check(self.pid());
        until("the process is blocked", || {
            let status = self.child.try_wait().unwrap();
            assert!(status.is_none(), "it ended instead of blocking: {}{}", self.stdout(), self.stderr());
            is_blocked()
        });
    }

    pub(super) fn blocked_calls(&self) -> Option<usize> {
        self.observer.as_ref()?.blocked_calls()
    }

    pub fn send(&self, signal: i32) {
        system::send(&self.child, signal);
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        drop(self.child.stdin.take());
        let status = until_some("the process has ended", || self.child.try_wait().unwrap());
        Finished {
            code: status.code(),
            signal: system::fatal_signal(status),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    /// The JSON that it ends with.
    #[track_caller]
    pub fn result(self) -> Value {
        self.finish().json()
    }

    /// Ends a wait with SIGTERM, and gives its progress.
    #[track_caller]
    pub fn cancel(self) -> Value {
        self.send(SIGTERM);
        self.result()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn contents(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
}

/// A zombie is not alive.
pub fn is_alive(pid: u32) -> bool {
    if !has_linux_ways() {
        return Process::find(pid).is_some();
    }
    fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| !status.contains("State:\tZ"))
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    /// The signal that killed it.
    pub signal: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:?}");
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// Its output, which must be one line of JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        let value = serde_json::from_str(&self.stdout).ok().filter(|_| self.stdout.lines().count() == 1);
        let Some(value) = value else { panic!("expected one line of JSON: {self:?}") };
        value
    }
}
