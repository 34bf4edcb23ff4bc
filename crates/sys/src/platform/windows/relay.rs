//! The relay on Windows. The command shares our console, writes to pipes, and is held in a job object.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, IntoRawHandle};
use std::os::windows::process::CommandExt;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use windows_sys::Win32::Foundation::{
    CloseHandle, CompareObjectHandles, ERROR_OPERATION_ABORTED, HANDLE_FLAG_INHERIT, SetHandleInformation,
};
use windows_sys::Win32::System::Console::{
    GetStdHandle, STD_ERROR_HANDLE, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, SetStdHandle,
};
use windows_sys::Win32::System::IO::CancelIoEx;
use windows_sys::Win32::System::JobObjects::{JOB_OBJECT_LIMIT_BREAKAWAY_OK, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE};
use windows_sys::Win32::System::Pipes::{ConnectNamedPipe, DisconnectNamedPipe, PeekNamedPipe};
use windows_sys::Win32::System::Threading::{CREATE_BREAKAWAY_FROM_JOB, CREATE_NO_WINDOW, CREATE_SUSPENDED};

use super::group::{JobObject, exit_code, own_limits};
use super::{check, is_error};
use crate::platform::process::Process;
use crate::platform::relay::{BUFFER, Destination, Drain, Exit, Keep, KillRequest, Killer, Options, await_pumps};
use crate::platform::signals::{ENDING, Signals};
use crate::trace::Trace;

/// The polling interval after the exit. Neither an anonymous pipe nor an emptied job object can be waited on.
const STEP: Duration = Duration::from_millis(10);

impl Exit {
    /// Windows exit codes have 32 bits, and truncating one to eight could turn a failure into success.
    pub fn exit_like_child(&self) -> u8 {
        u8::try_from(self.code).unwrap_or_else(|_| std::process::exit(self.code))
    }
}

struct Run {
    job: JobObject,
    has_exited: AtomicBool,
    was_told_to_end: AtomicBool,
    is_being_killed: AtomicBool,
}

/// Carries the command's output to our stdout or stderr.
struct Channel {
    from: Arc<PipeReader>,
    /// Written as a file, since the standard streams refuse to give a console anything but UTF-8.
    to: File,
}

fn open_channel(to: BorrowedHandle<'_>) -> io::Result<(Channel, PipeWriter)> {
    let (from, theirs) = io::pipe()?;
    Ok((Channel { from: from.into(), to: to.try_clone_to_owned()?.into() }, theirs))
}

impl Channel {
    fn would_block(&self) -> bool {
        let mut waiting = 0;
        // SAFETY: the handle is open, and only the count is asked for.
        let is_open =
            unsafe { PeekNamedPipe(self.from.as_raw_handle(), null_mut(), 0, null_mut(), &mut waiting, null_mut()) };
        is_open != 0 && waiting == 0
    }

    fn pump(mut self, run: &Run, keep: &Keep) -> Option<io::Error> {
        let (mut failure, mut buffer, mut drain) = (None, vec![0; BUFFER], Drain::FRESH);
        while drain.has_room() && !drain.patience.is_zero() {
            let has_exited = run.has_exited.load(SeqCst);
            if has_exited && self.would_block() {
                std::thread::sleep(STEP);
                drain.patience = drain.patience.saturating_sub(STEP);
                continue;
            }
            let length = match (&*self.from).read(&mut buffer) {
                Err(cause) if is_error(&cause, ERROR_OPERATION_ABORTED) => continue,
                Ok(0) | Err(_) => break,
                Ok(length) => length,
            };
            keep(&buffer[..length]);
            match self.to.write_all(&buffer[..length]) {
                Err(cause) if cause.kind() == ErrorKind::BrokenPipe => break,
                Err(cause) if !self.to.is_terminal() => failure = Some(cause),
                _ => {}
            }
            drain.bytes += if has_exited { length } else { 0 };
        }
        failure
    }
}

/// Cancels pending reads, which would block for as long as a background child holds the pipe.
fn interrupt_reads(pipes: &[Weak<PipeReader>]) {
    while pipes.iter().any(|pipe| pipe.strong_count() > 0) {
        for pipe in pipes.iter().filter_map(Weak::upgrade) {
            // SAFETY: the handle is open.
            unsafe { CancelIoEx(pipe.as_raw_handle(), null()) };
        }
        std::thread::sleep(STEP);
    }
}

/// Windows cannot ask just these processes to end gracefully, so every request kills them.
fn killer(run: Arc<Run>) -> Killer {
    Arc::new(move |_| {
        run.was_told_to_end.store(true, SeqCst);
        run.is_being_killed.store(true, SeqCst);
        run.job.kill();
    })
}

/// A job's processes die with a wrapper that is killed, and Windows does not show us the variables of others.
pub fn end_marked(_variable: &str, _value: &str, _grace: Duration) -> Vec<Process> {
    Vec::new()
}

/// No console suspends a process.
pub fn resume(_: &Process) {}

fn open_null() -> io::Result<File> {
    File::options().write(true).open("NUL")
}

fn serve_kill_requests(mut requests: File, kill: &Killer) {
    loop {
        // SAFETY: the handle is open and synchronous. It fails if the writer came first, and then the read succeeds.
        unsafe { ConnectNamedPipe(requests.as_raw_handle(), null_mut()) };
        if requests.read_exact(&mut [0]).is_ok() {
            kill(KillRequest::Force);
        }
        // SAFETY: the handle is open.
        if unsafe { DisconnectNamedPipe(requests.as_raw_handle()) } == 0 {
            return;
        }
    }
}

pub fn write_error(bytes: &[u8]) {
    io::stderr().write_all(bytes).or_trace("write to stderr");
}

pub fn supervise(mut command: Command, options: Options, on_start: impl FnOnce(Killer)) -> io::Result<Exit> {
    let Options { destination, kill_requests, keep, on_stop, .. } = options;
    let (stdout, stderr) = (io::stdout(), io::stderr());
    let nothing = (destination != Destination::Shown).then(open_null).transpose()?;
    // SAFETY: it only compares two handles.
    let is_one_place = unsafe { CompareObjectHandles(stdout.as_raw_handle(), stderr.as_raw_handle()) } != 0
        || (stdout.is_terminal() && stderr.is_terminal())
        || nothing.is_some();
    let (channel, theirs) = open_channel(nothing.as_ref().map_or(stdout.as_handle(), File::as_handle))?;
    let apart = (!is_one_place).then(|| open_channel(stderr.as_handle())).transpose()?;
    let (second, for_errors) = apart.unzip();
    command.stderr(for_errors.map_or_else(|| theirs.try_clone(), Ok)?).stdout(theirs).creation_flags(CREATE_SUSPENDED);

    let run = Arc::new(Run {
        job: JobObject::new(JOB_OBJECT_LIMIT_BREAKAWAY_OK)?,
        has_exited: false.into(),
        was_told_to_end: false.into(),
        is_being_killed: false.into(),
    });
    // The console tells the command too, so there is nothing to pass on.
    let told = run.clone();
    Signals::catch(&ENDING)?.handle(move |_| {
        told.was_told_to_end.store(true, SeqCst);
        on_stop();
    })?;
    keep_streams_to_ourselves();
    let mut child = command.spawn()?;
    drop(command);
    run.job.start(child.as_raw_handle(), child.id()).inspect_err(|_| drop(child.kill()))?;
    let kill = killer(run.clone());
    on_start(kill.clone());
    if let Some(requests) = kill_requests {
        std::thread::Builder::new().spawn(move || serve_kill_requests(requests, &kill))?;
    }
    let (mut pipes, (pumped, pumps)) = (Vec::new(), mpsc::channel());
    for channel in std::iter::once(channel).chain(second) {
        pipes.push(Arc::downgrade(&channel.from));
        let (run, keep, pumped) = (run.clone(), keep.clone(), pumped.clone());
        std::thread::Builder::new().spawn(move || pumped.send(channel.pump(&run, &keep)))?;
    }
    drop(pumped);

    let status = child.wait()?;
    let was_killed = run.was_told_to_end.load(SeqCst);
    while run.is_being_killed.load(SeqCst) && run.job.has_members() {
        std::thread::sleep(STEP);
    }
    // What the command left behind outlives us, as it would outlive a shell.
    run.job.limit(JOB_OBJECT_LIMIT_BREAKAWAY_OK).or_trace("release the command's children");
    run.has_exited.store(true, SeqCst);
    std::thread::Builder::new().spawn(move || interrupt_reads(&pipes))?;
    let code = await_pumps(&pumps, exit_code(status), &keep, || run.was_told_to_end.load(SeqCst));
    Ok(Exit { code, signal: None, was_killed, left_running: Vec::new(), failure: None })
}

/// Makes our standard handles non-inheritable, or a child would keep our reader from seeing end of file.
fn keep_streams_to_ourselves() {
    for stream in [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE] {
        // SAFETY: a missing handle only fails.
        unsafe { SetHandleInformation(GetStdHandle(stream), HANDLE_FLAG_INHERIT, 0) };
    }
}

/// Makes `command` outlive us. The spawn is denied if our job object kills on close and forbids breakaway.
pub fn detach(command: &mut Command) {
    keep_streams_to_ourselves();
    let leaves = own_limits() & (JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_BREAKAWAY_OK) != 0;
    command.creation_flags(CREATE_NO_WINDOW | if leaves { CREATE_BREAKAWAY_FROM_JOB } else { 0 });
}

/// Only for a process that [`detach`] started, whose two streams have a handle each.
pub fn close_output() -> io::Result<()> {
    for stream in [STD_OUTPUT_HANDLE, STD_ERROR_HANDLE] {
        let nothing = open_null()?.into_raw_handle();
        // SAFETY: the standard library asks for the handle anew at each write, so nothing keeps the old one.
        unsafe {
            let old = GetStdHandle(stream);
            check(SetStdHandle(stream, nothing))?;
            CloseHandle(old);
        }
    }
    Ok(())
}
