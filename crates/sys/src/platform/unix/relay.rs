//! The relay on Unix. The command shares our process group, and gets a terminal if we have one.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::termios;

use super::group::tell_watchdog;
use super::kernel::children;
pub use super::leftovers::{end_marked, resume};
use super::process_tree::{ProcessTree, send};
use super::terminal::{self, Terminal};
use crate::lock;
use crate::platform::relay::{
    BUFFER, Destination, Drain, Exit, Keep, KillRequest, Killer, OnStop, Options, await_pumps,
};
use crate::platform::signals::{Signal, Signals};
use crate::trace::Trace;

const RELAYED: [i32; 7] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGWINCH];
/// A command that still runs this long after a SIGHUP or SIGQUIT took it for something else, such as a reload.
const SURVIVED_AFTER: Duration = Duration::from_secs(2);
/// For a terminal on which a pager would get no keys.
const NO_PAGER: [(&str, &str); 4] = [("PAGER", "cat"), ("GIT_PAGER", "cat"), ("GH_PAGER", "cat"), ("MANPAGER", "cat")];

impl Exit {
    /// Ends this process as the command ended, so that a shell's loop stops at Ctrl-C. Returns for a plain exit, and
    /// for a signal that would dump our core.
    pub fn exit_like_child(&self) -> u8 {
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
    /// The command's descendants have to end too.
    is_being_killed: bool,
    /// When it last got a signal that may or may not mean the end.
    maybe_told_at: Option<Instant>,
    on_stop: Option<OnStop>,
}

impl Target {
    fn note_signal(&mut self, number: i32) {
        let ignored = self.pid.and_then(super::process::ignored_signals).unwrap_or(0);
        match number {
            _ if ignored & (1 << (number - 1)) != 0 => {}
            // A clean shutdown can take any time, and its exit code 0 must not pass for finished work.
            libc::SIGINT | libc::SIGTERM => self.note_stop(),
            libc::SIGHUP | libc::SIGQUIT if self.pid.is_none() => self.was_told_to_end = true,
            libc::SIGHUP | libc::SIGQUIT => self.maybe_told_at = Some(Instant::now()),
            _ => {}
        }
    }

    fn note_stop(&mut self) {
        self.was_told_to_end = true;
        if let Some(on_stop) = self.on_stop.take() {
            on_stop();
        }
    }

    /// Whether an exit at this moment is the answer to a signal.
    fn is_ending_on_request(&self) -> bool {
        self.was_told_to_end || self.maybe_told_at.is_some_and(|at| at.elapsed() < SURVIVED_AFTER)
    }
}

/// Carries the command's output to our stdout or stderr.
struct Channel {
    from: OwnedFd,
    /// Nothing if the output is only kept.
    to: Option<BorrowedFd<'static>>,
    terminal: Option<Terminal>,
    /// The command's side of a terminal, kept open until all that the command wrote has been read. macOS discards what
    /// is unread soon after the last close.
    held: Option<OwnedFd>,
}

fn hold(theirs: &OwnedFd) -> io::Result<Option<OwnedFd>> {
    super::is_macos().then(|| theirs.try_clone()).transpose()
}

/// Gives the command a terminal if `to` is one, so that it keeps its colours and its line buffering.
fn open_channel(to: BorrowedFd<'static>) -> io::Result<(Channel, OwnedFd)> {
    if let Some(Ok((terminal, from, theirs))) = to.is_terminal().then(|| Terminal::open(to)) {
        return Ok((Channel { from, to: Some(to), terminal: Some(terminal), held: hold(&theirs)? }, theirs));
    }
    open_pipe(Some(to))
}

fn open_pipe(to: Option<BorrowedFd<'static>>) -> io::Result<(Channel, OwnedFd)> {
    io::pipe().map(|(from, theirs)| (Channel { from: from.into(), to, terminal: None, held: None }, theirs.into()))
}

/// Gives `command` a terminal that nobody looks at, or a pipe if there is none to be had.
fn open_hidden_terminal(command: &mut Command) -> io::Result<(Channel, OwnedFd)> {
    let Some((from, theirs)) = terminal::open_hidden().or_trace("open a terminal") else { return open_pipe(None) };
    // Nobody would press a pager's keys, and a log has no use for colours or a moving cursor.
    command.env("TERM", "dumb").envs(NO_PAGER);
    Ok((Channel { from, to: None, terminal: None, held: hold(&theirs)? }, theirs))
}

/// Points the command's stdout and stderr at new channels.
fn connect_output(command: &mut Command, destination: Destination) -> io::Result<Vec<Channel>> {
    let (stdout, stderr) = (rustix::stdio::stdout(), rustix::stdio::stderr());
    let place = |stream| rustix::fs::fstat(stream).map(|found| (found.st_dev, found.st_ino)).ok();
    let (channel, theirs) = match destination {
        Destination::Shown => open_channel(stdout)?,
        Destination::Hidden => open_pipe(None)?,
        Destination::HiddenTerminal => open_hidden_terminal(command)?,
    };
    let mut channels = vec![channel];
    // Where both streams go to one place, they share a channel, which keeps their order.
    let for_errors = if destination != Destination::Shown || place(stdout) == place(stderr) {
        theirs.try_clone()?
    } else {
        let (channel, theirs) = open_channel(stderr)?;
        channels.push(channel);
        theirs
    };
    if channels[0].terminal.as_ref().is_some_and(|terminal| !terminal.passes_keys()) {
        command.envs(NO_PAGER);
    }
    command.stdout(Stdio::from(theirs)).stderr(Stdio::from(for_errors));
    Ok(channels)
}

fn write_all(to: BorrowedFd<'_>, mut bytes: &[u8]) -> rustix::io::Result<()> {
    if !bytes.is_empty() && to.as_raw_fd() == libc::STDOUT_FILENO && super::stdout::is_stdout_closed() {
        return Err(Errno::BADF);
    }
    while !bytes.is_empty() {
        match rustix::io::write(to, bytes) {
            Ok(length) => bytes = &bytes[length..],
            Err(Errno::AGAIN | Errno::INTR) => _ = poll(&mut [PollFd::new(&to, PollFlags::OUT)], None),
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}

/// A terminal that hung up before we first looked no longer says that it is one.
fn has_hung_up(to: BorrowedFd<'_>, cause: Errno) -> bool {
    cause == Errno::IO
        && rustix::fs::fstat(to).is_ok_and(|found| FileType::from_raw_mode(found.st_mode).is_char_device())
}

impl Channel {
    /// Copies output until it ends. Returning closes the channel, so the command sees a closed pipe as it would without
    /// us. Returns the reason if output was lost that the command believes to be written.
    fn pump(mut self, exited: &PipeReader, keep: &Keep) -> Option<io::Error> {
        let (mut failure, is_terminal) = (None, self.to.is_some_and(|to| to.is_terminal()));
        let mut buffer = vec![0; BUFFER];
        let mut drain: Option<Drain> = None;
        while drain.as_ref().is_none_or(Drain::has_room) {
            let (patience, began) = (drain.as_ref().map(|drain| drain.patience), Instant::now());
            let (sources, count) = ([self.from.as_fd(), exited.as_fd()], if drain.is_some() { 1 } else { 2 });
            self.held.take_if(|_| drain.is_some() && children::ready(sources, 1, Some(Duration::ZERO)).is_none());
            let Some([has_output, has_exited]) = children::ready(sources, count, patience) else { break };
            match &mut drain {
                Some(drain) => drain.patience = drain.patience.saturating_sub(began.elapsed()),
                None => drain = has_exited.then_some(Drain::FRESH),
            }
            if !has_output {
                continue;
            }
            let Ok(length @ 1..) = rustix::io::read(&self.from, &mut buffer) else { return failure };
            let read = &buffer[..length];
            let output =
                self.terminal.as_mut().map_or(read, |terminal| terminal.extract_output(self.from.as_fd(), read));
            keep(output);
            match self.to.map(|to| (to, write_all(to, output))) {
                Some((_, Err(Errno::PIPE))) => return failure,
                // A command that outlives its terminal goes on into the log.
                Some((to, Err(cause))) if !is_terminal && !has_hung_up(to, cause) => failure = Some(cause.into()),
                _ => {}
            }
            drain.iter_mut().for_each(|drain| drain.bytes += length);
        }
        self.hand_over().or_trace("hand the output over to a reader");
        failure
    }

    /// Leaves a reader on the channel, or the command's background children would get SIGPIPE once we exit.
    fn hand_over(self) -> io::Result<()> {
        self.terminal.iter().for_each(|terminal| terminal.leave_packet_mode(self.from.as_fd()));
        let mut cat = Command::new("cat");
        cat.env_clear().current_dir("/").process_group(0);
        let to = self.to.map(|to| to.try_clone_to_owned()).transpose()?;
        cat.stdin(self.from).stdout(to.map_or_else(Stdio::null, Stdio::from)).stderr(Stdio::null()).spawn().map(drop)
    }
}

fn relay_signals(signals: Signals, target: Arc<Mutex<Target>>, channels: &[Channel]) -> io::Result<()> {
    let terminals = channels.iter().filter_map(|channel| Some((&channel.from, channel.terminal.as_ref()?.real)));
    let terminals = terminals.map(|(ours, real)| Ok((ours.try_clone()?, real))).collect::<io::Result<Vec<_>>>()?;
    signals.handle(move |Signal { number, is_from_process }| {
        let mut target = lock(&target);
        for (ours, real) in terminals.iter().filter(|_| number == libc::SIGWINCH) {
            termios::tcgetwinsize(real)
                .and_then(|size| termios::tcsetwinsize(ours, size))
                .or_trace("copy the terminal's size");
        }
        target.note_signal(number);
        // A signal from a key such as Ctrl-C has reached the command already, since it is in our process group.
        if is_from_process || matches!(number, libc::SIGHUP | libc::SIGWINCH) {
            target.pid.into_iter().for_each(|pid| send(pid, number));
        }
    })
}

fn killer(target: Arc<Mutex<Target>>, process_tree: Arc<ProcessTree>) -> Killer {
    Arc::new(move |request| {
        let mut target = lock(&target);
        target.note_stop();
        target.is_being_killed = true;
        match request {
            KillRequest::Ask => process_tree.ask_to_end(target.pid),
            KillRequest::Force => process_tree.kill(target.pid),
        }
    })
}

fn serve_kill_requests(mut requests: File, kill: &Killer) {
    let mut request = [0];
    while requests.read_exact(&mut request).is_ok() {
        kill(if request[0] == KillRequest::Force as u8 { KillRequest::Force } else { KillRequest::Ask });
    }
}

pub fn write_error(bytes: &[u8]) {
    write_all(io::stderr().as_fd(), bytes).or_trace("write to stderr");
}

pub fn supervise(mut command: Command, options: Options, on_start: impl FnOnce(Killer)) -> io::Result<Exit> {
    let Options { mark, destination, kill_requests, keep, on_stop } = options;
    let channels = connect_output(&mut command, destination)?;
    if let Some(input) = terminal::input_for_background()? {
        command.stdin(input);
    }
    children::die_with_us(&mut command);
    // Start the watchdog first, so that it does not count as part of the job's process tree.
    let has_watchdog = !children::has_death_signal() && tell_watchdog("").is_ok();

    let signals = Signals::catch(&RELAYED)?;
    let process_tree = Arc::new(ProcessTree::adopt_orphans(mark));
    let mut child = command.spawn()?;
    drop(command);
    let pid = child.id();
    let report = |change: char| {
        if has_watchdog {
            tell_watchdog(&format!("{change} {pid}\n")).or_trace("tell the watchdog");
        }
    };
    report('+');
    let target = Arc::new(Mutex::new(Target { pid: Some(pid), on_stop: Some(on_stop), ..Target::default() }));
    relay_signals(signals, target.clone(), &channels)?;
    let kill = killer(target.clone(), process_tree.clone());
    on_start(kill.clone());
    if let Some(requests) = kill_requests {
        std::thread::Builder::new().spawn(move || serve_kill_requests(requests, &kill))?;
    }
    let (exited, exit_notice) = io::pipe()?;
    let (pumped, pumps) = mpsc::channel();
    for channel in channels {
        if let Some(terminal) = &channel.terminal {
            terminal.pass_keys(&channel.from).or_trace("pass keys to the command");
        }
        let (exited, keep, pumped) = (exited.try_clone()?, keep.clone(), pumped.clone());
        std::thread::Builder::new().spawn(move || pumped.send(channel.pump(&exited, &keep)))?;
    }
    drop(pumped);

    // Leave the command unreaped for now, so that its pid cannot be reused while a signal is on its way.
    children::collect_until_exit_of(pid)?;
    report('-');
    let ended = std::mem::take(&mut *lock(&target));
    let was_told_to_end = ended.is_ending_on_request();
    let status = child.wait()?;
    if ended.is_being_killed {
        process_tree.collect_all();
    }
    // List them before a pump starts a reader of its own, and look again once the output has drained.
    let survivors = process_tree.survivors();
    drop(exit_notice);
    let code = await_pumps(&pumps, super::group::exit_code(status), &keep, || {
        was_told_to_end || lock(&target).was_told_to_end
    });
    let left_running = survivors.into_iter().filter(|process| process.is_alive()).collect();
    Ok(Exit {
        code,
        signal: status.signal(),
        was_killed: was_told_to_end || status.signal().is_some(),
        left_running,
        failure: None,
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
