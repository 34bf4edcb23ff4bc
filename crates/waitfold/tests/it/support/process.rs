//! Running a program, and knowing when it is blocked. That is read from `/proc`.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::{Value, until, until_some};

/// A command that is yet to start. Its output goes to files, so it never waits for a reader.
pub struct Run {
    pub command: Command,
    input: Option<Vec<u8>>,
}

impl Run {
    pub(super) fn new(mut command: Command) -> Self {
        // Tests that were started in the background, or under `nohup`, would pass these on as ignored.
        let heed_signals = || {
            // SAFETY: the default action is valid for each of these signals.
            let heed = |signal| _ = unsafe { libc::signal(signal, libc::SIG_DFL) };
            [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT].into_iter().for_each(heed);
            Ok(())
        };
        // SAFETY: `signal` is async-signal-safe.
        unsafe { command.pre_exec(heed_signals) };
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
        let stdin = self.input.map_or_else(Stdio::piped, |bytes| {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&bytes).and_then(|()| file.rewind()).unwrap();
            file.into()
        });
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        self.command.stdin(stdin).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        Running { child: self.command.spawn().unwrap(), stdout, stderr }
    }

    pub fn run(self) -> Finished {
        self.spawn().finish()
    }
}

/// Dropping it kills the process.
pub struct Running {
    pub child: Child,
    stdout: File,
    stderr: File,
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
        let mut earlier = None;
        until("the process is blocked", || {
            let status = self.child.try_wait().unwrap();
            assert!(status.is_none(), "it ended instead of blocking: {}{}", self.stdout(), self.stderr());
            // Threads are read one by one, so only two equal readings show that all slept at once.
            let now = sleeping_threads(self.pid());
            now.is_some() && std::mem::replace(&mut earlier, now) == earlier
        });
    }

    pub fn send(&self, signal: i32) {
        // SAFETY: `kill` takes no pointer, and the child has not been reaped, so the pid is still its own.
        assert_eq!(unsafe { libc::kill(self.pid() as i32, signal) }, 0);
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        drop(self.child.stdin.take());
        let status = until_some("the process has ended", || self.child.try_wait().unwrap());
        Finished { code: status.code(), signal: status.signal(), stdout: self.stdout(), stderr: self.stderr() }
    }

    /// The JSON that it ends with.
    #[track_caller]
    pub fn result(self) -> Value {
        self.finish().json()
    }

    /// Ends a wait with SIGTERM, and gives its progress.
    #[track_caller]
    pub fn cancel(self) -> Value {
        self.send(libc::SIGTERM);
        self.result()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// How often each thread has been scheduled, if all are asleep and none is merely pausing for a busy store. Every
/// command that blocks first starts the thread that takes its signals.
fn sleeping_threads(pid: u32) -> Option<Vec<String>> {
    let (mut switches, mut takes_signals) = (Vec::new(), false);
    for thread in fs::read_dir(format!("/proc/{pid}/task")).ok()? {
        let read = |name| fs::read_to_string(thread.as_ref().ok()?.path().join(name)).ok();
        let status = read("status")?;
        if !status.contains("State:\tS") || read("wchan").is_some_and(|place| place.contains("nanosleep")) {
            return None;
        }
        takes_signals |= status.starts_with("Name:\tsignals\n");
        switches.extend(status.lines().filter(|line| line.contains("ctxt_switches")).map(String::from));
    }
    takes_signals.then_some(switches)
}

/// A zombie is not alive.
pub fn is_alive(pid: u32) -> bool {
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
