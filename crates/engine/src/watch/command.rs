//! Runs a command as a probe.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, sleep_until};
use waitfold_core::condition::command::{Command, Run};
use waitfold_core::error::ensure;
use waitfold_core::matcher::{self, Matcher, Patterns, Scan, Tail};
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::{Error, Result, text};

use super::probes::{self, Attempt, Probe};
use super::{Source, Start};
use crate::paths;
use crate::platform::Group;

/// After the exit, how long to wait for pipes that a detached child may hold for ever.
const DRAIN: Duration = Duration::from_millis(50);
const INTERIM_EVERY: Duration = Duration::from_millis(200);
const SHOWN_LINES: usize = 10;
const SHOWN_CHARACTERS: usize = 600;

struct CommandProbe {
    spec: Command,
    program: PathBuf,
    patterns: Patterns,
    matcher: Matcher,
    interval: Option<Duration>,
    /// What an earlier run showed says more than the first moments of this one.
    has_run: bool,
}

pub fn start(spec: &Command, patterns: &Patterns, matcher: Matcher, start: &Start<'_>) -> Result<Source> {
    let (cwd, name) = (spec.cwd.clone().unwrap_or_default(), &spec.argv[0]);
    ensure(cwd.is_dir(), "cwd", format_args!("{} is not a folder", cwd.display()))?;
    let program = paths::find_program(name, &cwd, &start.engine.env).ok_or_else(|| {
        let advice = if name.contains(' ') { "; no shell is used, so give each word apart" } else { "" };
        Error::at("argv", format_args!("there is no program {:?} to run{advice}", text::head(name, 80)))
    })?;
    let (spec, patterns) = (spec.clone(), patterns.clone());
    Ok(Source::Polled(Box::new(CommandProbe {
        spec,
        program,
        patterns,
        matcher,
        interval: start.interval,
        has_run: false,
    })))
}

struct Stream<R> {
    pipe: Option<R>,
    buffer: Vec<u8>,
    scan: Scan,
    tail: Tail,
}

impl<R: AsyncRead + Unpin> Stream<R> {
    fn new(pipe: Option<R>, matcher: &Matcher) -> Self {
        Self { pipe, buffer: Vec::with_capacity(16 * 1024), scan: Scan::new(matcher.clone()), tail: Tail::default() }
    }

    async fn read(&mut self) {
        let Some(pipe) = &mut self.pipe else { return std::future::pending().await };
        self.buffer.clear();
        if pipe.read_buf(&mut self.buffer).await.unwrap_or(0) == 0 {
            self.pipe = None;
        }
        self.scan.feed(&self.buffer);
        self.tail.feed(&self.buffer);
    }

    fn shown(&self) -> String {
        matcher::last_lines(self.tail.bytes(), SHOWN_LINES, SHOWN_CHARACTERS)
    }
}

type Streams = (Stream<tokio::process::ChildStdout>, Stream<tokio::process::ChildStderr>);

impl CommandProbe {
    fn spawn(&self) -> io::Result<Group> {
        let mut command = std::process::Command::new(&self.program);
        command.args(&self.spec.argv[1..]).current_dir(self.spec.cwd.clone().unwrap_or_default());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Group::spawn(command, &self.spec.argv[0])
    }

    /// The readiness so far, and the line that decided it.
    fn judge(&self, (stdout, stderr): &Streams, exit_code: Option<i32>) -> (Readiness, Option<String>) {
        let has_exited = exit_code.is_some();
        let (out, err) = (stdout.scan.findings(has_exited), stderr.scan.findings(has_exited));
        // While it runs, a failure may yet follow the proof.
        let proof_counts = has_exited || !self.matcher.can_fail();
        let run = Run {
            exit_code,
            stdout_proof: out.proof.as_ref().filter(|_| proof_counts),
            stderr_proof: err.proof.as_ref(),
            failure: out.failure.as_ref().or(err.failure.as_ref()),
        };
        let (readiness, hit) = self.spec.judge(&self.patterns, &run);
        (readiness, hit.map(|hit| hit.line.clone()))
    }

    fn observe(&self, streams: &Streams, exit_code: Option<i32>, error: Option<String>) -> Observation {
        let (readiness, line) = self.judge(streams, exit_code);
        let (stdout, stderr) = if line.is_some() && readiness == Readiness::Ready {
            Default::default()
        } else {
            (streams.0.shown(), streams.1.shown())
        };
        let is_final = readiness == Readiness::Failed;
        Observation {
            is_final,
            ..Observation::new(readiness, Seen { line, exit_code, stdout, stderr, error, ..Seen::default() })
        }
    }

    async fn run(&mut self, interim: &(dyn Fn(Observation) + Sync)) -> Observation {
        let mut group = match self.spawn() {
            Ok(group) => group,
            Err(cause) => {
                let is_passing = self.has_run || cause.kind() == io::ErrorKind::WouldBlock;
                return Error { is_passing, ..Error::at("argv", format_args!("cannot be run: {cause}")) }.into();
            }
        };
        let mut streams = (
            Stream::new(group.child.stdout.take(), &self.matcher),
            Stream::new(group.child.stderr.take(), &self.matcher),
        );
        let limit = self.spec.probe_timeout.unwrap_or(Command::DEFAULT_PROBE_TIMEOUT);
        let (mut end, mut next_interim) = (Instant::now() + limit.duration(), Instant::now() + INTERIM_EVERY);
        let (mut exit_code, mut has_news) = (None, true);
        let had_run = std::mem::replace(&mut self.has_run, true);
        while exit_code.is_none() || streams.0.pipe.is_some() || streams.1.pipe.is_some() {
            tokio::select! {
                biased;
                () = sleep_until(end) => break,
                status = group.child.wait(), if exit_code.is_none() => {
                    exit_code = Some(status.map_or(-1, crate::platform::exit_code));
                    group.kill();
                    end = Instant::now() + DRAIN;
                }
                () = sleep_until(next_interim), if has_news && !had_run && exit_code.is_none() => {
                    interim(self.observe(&streams, None, Some("still running".into())));
                    (next_interim, has_news) = (Instant::now() + INTERIM_EVERY, false);
                }
                () = streams.1.read() => has_news = true,
                () = streams.0.read() => has_news = true,
            }
            if exit_code.is_none() && self.judge(&streams, None).0 != Readiness::Pending {
                return self.observe(&streams, None, None);
            }
        }
        self.observe(&streams, exit_code, exit_code.is_none().then(|| format!("killed after probe_timeout {limit}")))
    }
}

impl Probe for CommandProbe {
    fn attempt<'a>(&'a mut self, interim: &'a (dyn Fn(Observation) + Sync)) -> Attempt<'a> {
        Box::pin(self.run(interim))
    }

    fn pause(&self, attempts: u32) -> Duration {
        probes::pause(self.interval, false, attempts)
    }
}
