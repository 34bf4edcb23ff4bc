//! Runs a command as a probe.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, sleep_until};
use waitfold_core::condition::command::{Command, Run};
use waitfold_core::digest::Digest;
use waitfold_core::error::ensure;
use waitfold_core::matcher::{self, Matcher, Patterns, Scan, Tail};
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::policy::{Need, Policy};
use waitfold_core::{Error, Result, redact};
use waitfold_sys::platform::{Group, process};
use waitfold_sys::programs;
use waitfold_wait::probe::{self, Attempt, Probe, Reporter};
use waitfold_wait::source::{Observer, Start};
use waitfold_wait::{App, gate};

/// After the exit, how long to wait for pipes that a detached child may hold for ever.
const DRAIN: Duration = Duration::from_millis(50);
/// More than the pipes can hold at the exit, so the rest is such a child's.
const DRAINED_AT_MOST: usize = 4 << 20;
const INTERIM_EVERY: Duration = Duration::from_millis(200);
/// A follower first prints what its log already holds, and a failure further down must win. So its proof counts only
/// after a further `CALM` in which less than `BACKLOG` bytes came.
const CALM: Duration = Duration::from_millis(100);
const BACKLOG: usize = 16 * 1024;
/// A follower's unended line counts as whole after this much silence.
const AT_REST: Duration = Duration::from_millis(250);
const SHOWN_LINES: usize = 10;
const SHOWN_CHARACTERS: usize = 600;

struct CommandProbe {
    spec: Command,
    program: PathBuf,
    app: Arc<App>,
    patterns: Patterns,
    matcher: Matcher,
    policy: Arc<Policy>,
    interval: Option<Duration>,
    /// What an earlier run showed says more than the first moments of this one.
    has_run: bool,
}

pub fn start(spec: &Command, start: &Start<'_>) -> Result<Observer> {
    let patterns = start.patterns;
    let matcher = start.matcher.clone();
    let (cwd, name) = (spec.cwd.clone().unwrap_or_default(), &spec.argv[0]);
    ensure(cwd.is_dir(), "cwd", format_args!("{} is not a folder", cwd.display()))?;
    let env = &start.app.env;
    let program = programs::find_anywhere(name, &cwd, env).ok_or_else(|| {
        let advice = if name.contains(' ') { "; no shell is used, so give each word apart" } else { "" };
        Error::at("argv", format_args!("there is no program {:?} to run{advice}", redact::program(&spec.argv)))
    })?;
    let mut spec = spec.clone();
    if programs::find(name, &cwd, env).as_ref() != Some(&program) {
        // The project's own program is called by its path, since its folder is not on the PATH that it gets.
        spec.argv[0] = program.to_string_lossy().into();
        // It may have appeared since the gate judged the name.
        start.policy.check(&Need::Command(spec.argv.clone()))?;
    }
    let patterns = patterns.clone();
    Ok(Observer::Polled(Box::new(CommandProbe {
        spec,
        program,
        app: start.app.clone(),
        patterns,
        matcher,
        policy: start.policy.clone(),
        interval: start.interval,
        has_run: false,
    })))
}

/// How far a run has come.
#[derive(Clone, Copy)]
enum Stage {
    Running,
    /// It follows a log, and has printed all that there is for now.
    CaughtUp {
        is_at_rest: bool,
    },
    Exited(i32),
}

impl Stage {
    fn exit_code(self) -> Option<i32> {
        if let Self::Exited(code) = self { Some(code) } else { None }
    }
}

/// The pace of a follower's output.
struct Flow {
    last_bytes_at: Instant,
    /// Since the last check.
    bytes: usize,
    next_check: Option<Instant>,
    had_proof: bool,
    was_idle: bool,
}

impl Flow {
    fn note(&mut self, bytes: usize) {
        (self.last_bytes_at, self.bytes) = (Instant::now(), self.bytes + bytes);
        self.next_check.get_or_insert(self.last_bytes_at + CALM);
    }

    /// The stage at which a proof can be believed, if it has come. Silence counts only from when the follower was idle.
    fn check(&mut self, is_idle: bool, has_proof: impl FnOnce(Stage) -> bool) -> Option<Stage> {
        let (bytes, was_idle) = (std::mem::take(&mut self.bytes), std::mem::replace(&mut self.was_idle, is_idle));
        let is_at_rest = was_idle && bytes == 0 && self.last_bytes_at.elapsed() >= AT_REST;
        let stage = Stage::CaughtUp { is_at_rest };
        let (has_proof, is_calm) = (has_proof(stage), was_idle && bytes < BACKLOG);
        let had_proof = std::mem::replace(&mut self.had_proof, has_proof);
        self.next_check = (!is_at_rest).then(|| Instant::now() + CALM);
        (has_proof && (is_at_rest || (had_proof && is_calm))).then_some(stage)
    }
}

struct Stream<R> {
    pipe: Option<R>,
    buffer: Vec<u8>,
    scan: Scan,
    tail: Tail,
    digest: Digest,
}

impl<R: AsyncRead + Unpin> Stream<R> {
    fn new(pipe: Option<R>, matcher: &Matcher) -> Self {
        Self {
            pipe,
            buffer: Vec::with_capacity(16 * 1024),
            scan: Scan::new(matcher.clone()),
            tail: Tail::default(),
            digest: Digest::default(),
        }
    }

    async fn read(&mut self) -> usize {
        let Some(pipe) = &mut self.pipe else { return std::future::pending().await };
        self.buffer.clear();
        if pipe.read_buf(&mut self.buffer).await.unwrap_or(0) == 0 {
            self.pipe = None;
        }
        self.scan.feed(&self.buffer);
        self.tail.feed(&self.buffer);
        self.digest.feed(&self.buffer);
        self.buffer.len()
    }

    fn shown(&self, has_failed: bool) -> String {
        if has_failed {
            return self.digest.finish();
        }
        matcher::last_lines(self.tail.bytes(), SHOWN_LINES, SHOWN_CHARACTERS)
    }
}

type Streams = (Stream<tokio::process::ChildStdout>, Stream<tokio::process::ChildStderr>);

impl CommandProbe {
    fn spawn(&self) -> Result<io::Result<Group>> {
        let mut command = programs::command(&self.program, &self.app.env);
        command.args(&self.spec.argv[1..]);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let entered = gate::enter(&mut command, &self.spec.cwd.clone().unwrap_or_default(), &self.policy)?;
        Ok(entered.and_then(|_pin| Group::spawn(command, &self.spec.argv[0])))
    }

    /// The readiness so far, and the line that decided it.
    fn judge(&self, (stdout, stderr): &Streams, stage: Stage) -> (Readiness, Option<String>) {
        let is_at_rest = matches!(stage, Stage::Exited(_) | Stage::CaughtUp { is_at_rest: true });
        let (out, err) = (stdout.scan.findings(is_at_rest), stderr.scan.findings(is_at_rest));
        // While it runs, a failure may yet follow the proof.
        let proof_counts = !matches!(stage, Stage::Running) || !self.matcher.can_fail();
        // A plain reader writes its complaint in pieces, so its stderr is judged by whole lines.
        let is_whole = is_at_rest || stderr.tail.bytes().ends_with(b"\n") || !self.spec.is_plain_reader();
        let complaint = err.failure.as_ref().filter(|hit| is_whole && !self.spec.is_own_echo(hit, &self.matcher));
        let run = Run {
            exit_code: stage.exit_code(),
            stdout_proof: out.proof.as_ref().filter(|_| proof_counts),
            stderr_proof: err.proof.as_ref(),
            failure: out.failure.as_ref().or(complaint),
        };
        let (readiness, hit) = self.spec.judge(&self.patterns, &run);
        (readiness, hit.map(|hit| hit.line.clone()))
    }

    fn observe(&self, streams: &Streams, stage: Stage, error: Option<String>) -> Observation {
        let ((readiness, line), exit_code) = (self.judge(streams, stage), stage.exit_code());
        let (stdout, stderr) = if line.is_some() && readiness == Readiness::Ready {
            Default::default()
        } else {
            let has_failed = readiness != Readiness::Ready && exit_code.is_some_and(|code| code != 0);
            (streams.0.shown(has_failed), streams.1.shown(has_failed))
        };
        // A followed line is an event, which another run might not show again.
        let is_final = readiness == Readiness::Failed || (self.spec.streams && line.is_some());
        Observation::new(readiness, Seen { line, exit_code, stdout, stderr, error, ..Seen::default() })
            .final_if(is_final)
    }

    async fn run(&mut self, reporter: &Reporter) -> Observation {
        let mut group = match self.spawn() {
            Ok(Ok(group)) => group,
            Err(refusal) => return refusal.into(),
            Ok(Err(cause)) => {
                let is_transient = self.has_run || cause.kind() == io::ErrorKind::WouldBlock;
                return Error::at("argv", format_args!("cannot be run: {cause}")).transient_if(is_transient).into();
            }
        };
        let mut streams = (
            Stream::new(group.child.stdout.take(), &self.matcher),
            Stream::new(group.child.stderr.take(), &self.matcher),
        );
        let (limit, began) = (self.spec.limit(), Instant::now());
        let (mut end, mut next_interim) = (began + limit.duration(), began + INTERIM_EVERY);
        let (mut stage, mut has_news, mut drained) = (Stage::Running, true, 0);
        let mut flow = Flow { last_bytes_at: began, bytes: 0, next_check: None, had_proof: false, was_idle: false };
        let shows_interim = !std::mem::replace(&mut self.has_run, true) || self.spec.streams;
        while stage.exit_code().is_none() || streams.0.pipe.is_some() || streams.1.pipe.is_some() {
            let is_running = stage.exit_code().is_none();
            let check_at = flow.next_check.filter(|_| is_running && self.spec.streams);
            let bytes = tokio::select! {
                biased;
                () = sleep_until(end), if is_running || drained > DRAINED_AT_MOST => break,
                status = group.child.wait(), if is_running => {
                    stage = Stage::Exited(status.map_or(-1, waitfold_sys::platform::exit_code));
                    group.kill();
                    end = Instant::now() + DRAIN;
                    continue;
                }
                () = sleep_until(next_interim), if has_news && shows_interim && is_running => {
                    reporter.interim(self.observe(&streams, stage, Some(Command::STILL_RUNNING.into())));
                    (next_interim, has_news) = (Instant::now() + INTERIM_EVERY, false);
                    continue;
                }
                bytes = streams.1.read() => bytes,
                bytes = streams.0.read() => bytes,
                // After the reads: however late we come, the pipes may hold a failure that overrules the proof.
                () = sleep_until(end), if !is_running => break,
                () = sleep_until(check_at.unwrap_or(end)), if check_at.is_some() => {
                    // On a busy machine `tail` can be silent for long in its backlog. Another program may never sleep.
                    let is_idle = !(self.spec.is_plain_reader() && group.child.id().is_some_and(process::is_busy));
                    match flow.check(is_idle, |stage| self.judge(&streams, stage).0 != Readiness::Pending) {
                        Some(caught_up) => return self.observe(&streams, caught_up, None),
                        None => continue,
                    }
                }
            };
            has_news = true;
            drained += if is_running { 0 } else { bytes };
            flow.note(bytes);
            if is_running && self.judge(&streams, stage).0 != Readiness::Pending {
                return self.observe(&streams, stage, None);
            }
        }
        let is_cut_short = stage.exit_code().is_none();
        let error = is_cut_short.then(|| format!("killed after probe_timeout {limit}"));
        Observation { is_cut_short, ..self.observe(&streams, stage, error) }
    }
}

impl Probe for CommandProbe {
    fn attempt<'a>(&'a mut self, reporter: &'a Reporter) -> Attempt<'a> {
        Box::pin(self.run(reporter))
    }

    fn pause(&self, attempts: u32) -> Duration {
        probe::pause(self.interval, false, attempts)
    }

    fn inputs(&self) -> Vec<PathBuf> {
        self.spec.named_paths()
    }
}
