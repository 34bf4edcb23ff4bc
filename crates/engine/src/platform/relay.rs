//! Runs a command in our place: with our input, our process group and our signals, and its output passing through us.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::termios::{self, OptionalActions, OutputModes};

use super::family::{self, Family, send};
use super::signals::{Signal, Signals};
use crate::lock;

const RELAYED: [i32; 7] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGWINCH];
const BUFFER: usize = 256 * 1024;
/// After the exit, output that something left behind still writes is awaited only briefly.
const DRAIN_PATIENCE: Duration = Duration::from_millis(100);
/// More than a pipe or a terminal can hold, so all that the command itself wrote.
const BACKLOG: usize = 1 << 20;

/// How long a reader that takes nothing can hold up a job that was told to end.
const READER_PATIENCE: Duration = Duration::from_secs(1);

/// Sees all the output.
pub type Keep = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// The byte that `waitfold kill` sends.
#[derive(Clone, Copy)]
pub enum KillRequest {
    Ask = 1,
    Force = 2,
}

pub struct Exit {
    /// As a shell reports it.
    pub code: i32,
    pub signal: Option<i32>,
    pub was_killed: bool,
}

impl Exit {
    /// Ends this process as the command ended, so that a shell's loop stops at Ctrl-C. Returns for a plain exit, and
    /// for a signal that would dump our core.
    pub fn imitate(&self) -> u8 {
        if let Some(signal @ (libc::SIGHUP | libc::SIGINT | libc::SIGTERM | libc::SIGPIPE | libc::SIGKILL)) =
            self.signal
        {
            // SAFETY: restoring a signal's default action and raising it touch no memory of ours.
            unsafe {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
        }
        self.code as u8
    }
}

/// The command while it can be signalled, and what has been asked of it.
#[derive(Default)]
struct Target {
    pid: Option<u32>,
    was_told_to_end: bool,
    /// All that it started has to end too.
    is_being_killed: bool,
}

/// One way from the command to our stdout or stderr.
struct Channel {
    from: OwnedFd,
    to: BorrowedFd<'static>,
}

/// Gives the command a terminal if `to` is one, so that it keeps its colours and its line buffering.
fn open_channel(to: BorrowedFd<'static>) -> io::Result<(Channel, OwnedFd)> {
    let terminal = || -> io::Result<(OwnedFd, OwnedFd)> {
        let ours = rustix::pty::openpt(rustix::pty::OpenptFlags::RDWR | rustix::pty::OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC)?;
        rustix::pty::grantpt(&ours).and_then(|()| rustix::pty::unlockpt(&ours))?;
        let theirs = rustix::fs::open(
            rustix::pty::ptsname(&ours, Vec::new())?,
            OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        // The real terminal does the translating.
        let mut settings = termios::tcgetattr(to)?;
        settings.output_modes.remove(OutputModes::OPOST);
        termios::tcsetattr(&theirs, OptionalActions::Now, &settings)?;
        termios::tcsetwinsize(&ours, termios::tcgetwinsize(to)?)?;
        Ok((ours, theirs))
    };
    let pipe = || io::pipe().map(|(ours, theirs)| (ours.into(), theirs.into()));
    let (from, theirs) = if to.is_terminal() { terminal().or_else(|_| pipe()) } else { pipe() }?;
    Ok((Channel { from, to }, theirs))
}

fn write_all(to: BorrowedFd<'_>, mut bytes: &[u8]) -> rustix::io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(to, bytes) {
            Ok(length) => bytes = &bytes[length..],
            Err(Errno::AGAIN | Errno::INTR) => _ = poll(&mut [PollFd::new(&to, PollFlags::OUT)], None),
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}

impl Channel {
    /// Returning closes the channel, so the command learns of a closed pipe as it would without us.
    /// Gives the reason if output was lost that the command believes to be written.
    fn pump(self, exited: &PipeReader, keep: &Keep) -> Option<Errno> {
        let (mut failure, is_terminal) = (None, self.to.is_terminal());
        let mut buffer = vec![0; BUFFER];
        let mut drain: Option<Drain> = None;
        while drain.as_ref().is_none_or(|drain| drain.bytes <= BACKLOG) {
            let mut waited = [PollFd::new(&self.from, PollFlags::IN), PollFd::new(exited, PollFlags::IN)];
            let (patience, began) =
                (drain.as_ref().and_then(|drain| Timespec::try_from(drain.patience).ok()), Instant::now());
            if poll(&mut waited[..if drain.is_some() { 1 } else { 2 }], patience.as_ref()) == Ok(0) {
                break;
            }
            match &mut drain {
                Some(drain) => drain.patience = drain.patience.saturating_sub(began.elapsed()),
                None => {
                    drain = (!waited[1].revents().is_empty()).then_some(Drain { patience: DRAIN_PATIENCE, bytes: 0 })
                }
            }
            if waited[0].revents().is_empty() {
                continue;
            }
            let Ok(length @ 1..) = rustix::io::read(&self.from, &mut buffer) else { return failure };
            keep(&buffer[..length]);
            match write_all(self.to, &buffer[..length]) {
                Err(Errno::PIPE) => return failure,
                // A command that outlives its terminal goes on into the log.
                Err(cause) if !is_terminal => failure = Some(cause),
                _ => {}
            }
            drain.iter_mut().for_each(|drain| drain.bytes += length);
        }
        let _ = self.hand_over();
        failure
    }

    /// What the command left behind would die of its next write if the channel closed with us.
    fn hand_over(self) -> io::Result<()> {
        let mut cat = Command::new("cat");
        cat.env_clear().current_dir("/").process_group(0);
        cat.stdin(self.from).stdout(self.to.try_clone_to_owned()?).stderr(Stdio::null()).spawn().map(drop)
    }
}

/// What is left of a channel's time after the exit, and what it has read since.
struct Drain {
    patience: Duration,
    bytes: usize,
}

fn relay_signals(signals: Signals, target: Arc<Mutex<Target>>, channels: &[Channel]) -> io::Result<()> {
    let terminals = channels.iter().filter(|channel| channel.from.is_terminal());
    let terminals =
        terminals.map(|channel| Ok((channel.from.try_clone()?, channel.to))).collect::<io::Result<Vec<_>>>()?;
    signals.handle(move |Signal { number, is_from_process }| {
        let mut target = lock(&target);
        for (ours, real) in terminals.iter().filter(|_| number == libc::SIGWINCH) {
            let _ = termios::tcgetwinsize(real).and_then(|size| termios::tcsetwinsize(ours, size));
        }
        target.was_told_to_end |= matches!(number, libc::SIGHUP | libc::SIGINT | libc::SIGQUIT | libc::SIGTERM);
        // A key on the terminal has reached the command already, since it is in our group.
        if is_from_process || matches!(number, libc::SIGHUP | libc::SIGWINCH) {
            target.pid.into_iter().for_each(|pid| send(pid, number));
        }
    })
}

fn serve_kill_requests(mut requests: File, target: &Mutex<Target>, family: &Family) {
    let mut request = [0];
    while requests.read_exact(&mut request).is_ok() {
        let mut target = lock(target);
        (target.was_told_to_end, target.is_being_killed) = (true, true);
        if request[0] == KillRequest::Force as u8 { family.kill(target.pid) } else { family.ask_to_end(target.pid) }
    }
}

fn complain(complaint: std::fmt::Arguments<'_>, keep: &Keep) {
    let line = format!("waitfold: {complaint}\n");
    keep(line.as_bytes());
    let _ = write_all(io::stderr().as_fd(), line.as_bytes());
}

fn supervise(mut command: Command, kill_requests: Option<File>, keep: &Keep) -> io::Result<Exit> {
    let (stdout, stderr) = (rustix::stdio::stdout(), rustix::stdio::stderr());
    let place = |stream| rustix::fs::fstat(stream).map(|found| (found.st_dev, found.st_ino)).ok();
    let (channel, theirs) = open_channel(stdout)?;
    let mut channels = vec![channel];
    // Where both streams go to one place, they share a channel, which keeps their order.
    let for_errors = if place(stdout) == place(stderr) {
        theirs.try_clone()?
    } else {
        let (channel, theirs) = open_channel(stderr)?;
        channels.push(channel);
        theirs
    };
    command.stdout(Stdio::from(theirs)).stderr(Stdio::from(for_errors));
    super::group::die_with_us(&mut command);

    let signals = Signals::catch(&RELAYED)?;
    let family = Arc::new(Family::adopt_orphans());
    let mut child = command.spawn()?;
    drop(command);
    let target = Arc::new(Mutex::new(Target { pid: Some(child.id()), ..Target::default() }));
    relay_signals(signals, target.clone(), &channels)?;
    if let Some(requests) = kill_requests {
        let (target, family) = (target.clone(), family.clone());
        std::thread::Builder::new().spawn(move || serve_kill_requests(requests, &target, &family))?;
    }
    let ((exited, exit_notice), (pumped, pumps)) = (io::pipe()?, mpsc::channel());
    for channel in channels {
        let (exited, keep, pumped) = (exited.try_clone()?, keep.clone(), pumped.clone());
        std::thread::Builder::new().spawn(move || pumped.send(channel.pump(&exited, &keep)))?;
    }
    drop(pumped);

    // It is not collected yet, so its pid cannot go to another process while a signal is on its way.
    family::collect_until_exit_of(child.id())?;
    let Target { was_told_to_end, is_being_killed, .. } = std::mem::take(&mut *lock(&target));
    let status = child.wait()?;
    if is_being_killed {
        family.collect_all();
    }
    drop(exit_notice);
    let mut code = super::exit_code(status);
    loop {
        match pumps.recv_timeout(READER_PATIENCE) {
            Ok(Some(cause)) => {
                complain(format_args!("cannot pass on the output: {cause}"), keep);
                code = code.max(1);
            }
            Ok(None) => {}
            Err(RecvTimeoutError::Timeout) if !was_told_to_end && !lock(&target).was_told_to_end => {}
            Err(_) => break,
        }
    }
    Ok(Exit { code, signal: status.signal(), was_killed: was_told_to_end || status.signal().is_some() })
}

/// A command that cannot be started ends as it would in a shell.
pub fn run(command: Command, kill_requests: Option<File>, keep: &Keep) -> Exit {
    let program = command.get_program().to_owned();
    supervise(command, kill_requests, keep).unwrap_or_else(|cause| {
        complain(format_args!("cannot run {program:?}: {cause}"), keep);
        Exit { code: if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 }, signal: None, was_killed: false }
    })
}

/// Makes `command` outlive us, our terminal and our process group.
pub fn detach(command: &mut Command) {
    // SAFETY: `setsid` is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

/// Lets go of stdout and stderr, so that whoever reads them sees their end.
pub fn close_output() -> io::Result<()> {
    let nothing = File::options().write(true).open("/dev/null")?;
    Ok(rustix::stdio::dup2_stdout(&nothing).and_then(|()| rustix::stdio::dup2_stderr(&nothing))?)
}
