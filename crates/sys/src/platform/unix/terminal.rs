//! The terminal that a command writes to, in place of the real one.
//!
//! The real one stays its input and its controlling terminal, so job control, password prompts and typing ahead need
//! nothing of us. But a pager or a full-screen program sets its modes on its output, and may read its keys there.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, PipeReader, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios, Winsize};

use crate::trace::Trace;

/// In packet mode, a read that starts with this is output. Any other is a notice.
const OUTPUT: u8 = 0;
/// While keys lie unread, nothing tells us that the command has begun to read, so we ask at growing intervals.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// So wide that a program cuts or wraps few of its lines.
const HIDDEN_SIZE: Winsize = Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };

pub struct Terminal {
    pub real: BorrowedFd<'static>,
    /// The device path of the command's side.
    name: CString,
    /// The real terminal's modes at the start.
    original: Termios,
    /// Whether we are notified when the command sets modes. Only Linux is known to do so.
    reports_mode_changes: bool,
    /// Whether we have changed the real terminal's modes.
    has_changed: bool,
}

fn open_side(name: &CStr, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(name, flags | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())
}

/// Our side of a new pseudo-terminal, the command's side, and the latter's path.
fn open_pair() -> io::Result<(OwnedFd, OwnedFd, CString)> {
    let ours = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&ours).and_then(|()| pty::unlockpt(&ours))?;
    let name = pty::ptsname(&ours, Vec::new())?;
    Ok((ours, open_side(&name, OFlags::RDWR)?, name))
}

/// Our side and the command's side of a terminal that mirrors none, and passes bytes on unchanged.
pub fn open_hidden() -> io::Result<(OwnedFd, OwnedFd)> {
    let (ours, theirs, _) = open_pair()?;
    let mut modes = termios::tcgetattr(&theirs)?;
    modes.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&ours, HIDDEN_SIZE)?;
    Ok((ours, theirs))
}

/// Whether we are in the foreground of `terminal`. Nothing unless it is our controlling terminal.
pub fn is_in_foreground_of(terminal: impl AsFd) -> Option<bool> {
    termios::tcgetpgrp(terminal).ok().map(|group| group == rustix::process::getpgrp())
}

/// Whether `terminal` would suspend us for reading it, or for setting its modes.
fn would_suspend(terminal: impl AsFd) -> bool {
    is_in_foreground_of(terminal) == Some(false)
}

/// Blocks until `terminal` has keys. Returns `false` if it has hung up.
fn await_keys(terminal: BorrowedFd<'_>) -> io::Result<bool> {
    let mut source = [PollFd::new(&terminal, PollFlags::IN)];
    rustix::io::retry_on_intr(|| poll(&mut source, None))?;
    Ok(source[0].revents() == PollFlags::IN)
}

/// If we were started with `&`: a pipe for the command to read, since the terminal would suspend it for reading keys.
/// The pipe gets what is typed whenever we are in the foreground.
pub fn input_for_background() -> io::Result<Option<PipeReader>> {
    let real = rustix::stdio::stdin();
    if !would_suspend(real) {
        return Ok(None);
    }
    let (input, mut typed) = io::pipe()?;
    let pass = move || -> io::Result<()> {
        let mut keys = [0; 4096];
        while await_keys(real)? {
            if would_suspend(real) {
                std::thread::sleep(LONGEST_PAUSE);
                continue;
            }
            match rustix::io::read(real, &mut keys)? {
                0 => break,
                length => typed.write_all(&keys[..length])?,
            }
        }
        Ok(())
    };
    std::thread::Builder::new().spawn(pass).map(|_| Some(input))
}

fn set_packet_mode(ours: &impl AsRawFd, is_on: bool) -> bool {
    // SAFETY: the request reads one `int`, which lasts for the call.
    unsafe { libc::ioctl(ours.as_raw_fd(), libc::TIOCPKT as _, &libc::c_int::from(is_on)) == 0 }
}

/// Whether a process is blocked reading the terminal. Such a reader holds a lock that even a zero-byte read needs.
fn has_reader(name: &CStr) -> bool {
    let read = open_side(name, OFlags::RDONLY | OFlags::NONBLOCK).and_then(|side| rustix::io::read(side, &mut [0; 0]));
    read == Err(Errno::AGAIN)
}

fn are_alike(a: &Termios, b: &Termios) -> bool {
    let of = |modes: &Termios| {
        let timing = [SpecialCodeIndex::VMIN, SpecialCodeIndex::VTIME].map(|code| modes.special_codes[code]);
        (modes.input_modes, modes.output_modes, modes.local_modes, timing)
    };
    of(a) == of(b)
}

impl Terminal {
    /// Opens a pseudo-terminal that mirrors `real`. Also returns our side and the command's side.
    pub fn open(real: BorrowedFd<'static>) -> io::Result<(Self, OwnedFd, OwnedFd)> {
        let (ours, theirs, name) = open_pair()?;
        let original = termios::tcgetattr(real)?;
        let mut modes = original.clone();
        // The real terminal does the translating and the echoing. With EXTPROC, each change of modes is also a notice.
        modes.output_modes.remove(OutputModes::OPOST);
        modes.local_modes.insert(LocalModes::EXTPROC);
        termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
        termios::tcsetwinsize(&ours, termios::tcgetwinsize(real)?)?;
        let reports_mode_changes = !super::is_macos() && set_packet_mode(&ours, true);
        Ok((Self { real, name, original, reports_mode_changes, has_changed: false }, ours, theirs))
    }

    /// The output in what was `read` from our side.
    pub fn extract_output<'a>(&mut self, ours: BorrowedFd<'_>, read: &'a [u8]) -> &'a [u8] {
        match read {
            _ if !self.reports_mode_changes => read,
            [OUTPUT, output @ ..] => output,
            _ => {
                self.follow_modes(ours).or_trace("copy the terminal's modes");
                &[]
            }
        }
    }

    /// Copies the command's modes to the real terminal.  In the background they belong to the shell, and are left alone.
    fn follow_modes(&mut self, ours: BorrowedFd<'_>) -> rustix::io::Result<()> {
        let mut wanted = termios::tcgetattr(ours)?;
        if !wanted.local_modes.contains(LocalModes::EXTPROC) {
            wanted.local_modes.insert(LocalModes::EXTPROC);
            termios::tcsetattr(ours, OptionalActions::Now, &wanted)?;
        }
        if would_suspend(self.real) {
            return Ok(());
        }
        wanted.local_modes.set(LocalModes::EXTPROC, self.original.local_modes.contains(LocalModes::EXTPROC));
        wanted.output_modes.set(OutputModes::OPOST, self.original.output_modes.contains(OutputModes::OPOST));
        let had_changed = std::mem::replace(&mut self.has_changed, !are_alike(&wanted, &self.original));
        if had_changed || self.has_changed {
            termios::tcsetattr(self.real, OptionalActions::Now, &wanted)
        } else {
            Ok(())
        }
    }

    pub fn passes_keys(&self) -> bool {
        self.reports_mode_changes
    }

    /// From now on, forwards keys while a process is reading the command's side. Otherwise they stay on the real
    /// terminal.
    pub fn pass_keys(&self, ours: &OwnedFd) -> io::Result<()> {
        let (real, name, ours) = (self.real, self.name.clone(), File::from(ours.try_clone()?));
        let pass = move || -> io::Result<()> {
            let (mut keys, mut pause) = ([0; 4096], FIRST_PAUSE);
            while await_keys(real)? {
                if would_suspend(real) || !has_reader(&name) {
                    std::thread::sleep(pause);
                    pause = (pause * 2).min(LONGEST_PAUSE);
                    continue;
                }
                match rustix::io::read(real, &mut keys)? {
                    0 => (&ours).write_all(&[termios::tcgetattr(real)?.special_codes[SpecialCodeIndex::VEOF]])?,
                    length => (&ours).write_all(&keys[..length])?,
                }
                pause = FIRST_PAUSE;
            }
            Ok(())
        };
        if self.passes_keys() { std::thread::Builder::new().spawn(pass).map(drop) } else { Ok(()) }
    }

    /// Turns packet mode off, so that the next reader of our side gets plain output.
    pub fn leave_packet_mode(&self, ours: BorrowedFd<'_>) {
        if self.reports_mode_changes {
            set_packet_mode(&ours, false);
        }
    }
}
