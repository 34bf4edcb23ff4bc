//! Signals, delivered through a plain pipe. Codex's sandbox forbids sending on a socket pair, which is what tokio uses.

use std::io::{self, PipeReader, Read};
use std::os::fd::IntoRawFd;
use std::sync::atomic::{AtomicI32, Ordering};

use libc::{SIGHUP, SIGINT, SIGTERM};

use super::kernel::children::is_from_process;
use crate::platform::signals::Signal;

/// The signals that ask a program to end.
pub const ENDING: [i32; 3] = [SIGHUP, SIGINT, SIGTERM];

static PIPE: AtomicI32 = AtomicI32::new(-1);

pub struct Signals(PipeReader);

extern "C" fn on_signal(number: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `info`, and `write` is async-signal-safe. It leaves errno alone unless 32,768
    // signals are unread.
    unsafe {
        let message = [number as u8, u8::from((*info).si_code <= 0)];
        libc::write(PIPE.load(Ordering::Relaxed), message.as_ptr().cast(), message.len());
    }
}

impl Signals {
    /// Catches `numbers` from now on, except those that we inherited as ignored, as under `nohup`. Call it once.
    pub fn catch(numbers: &[i32]) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        PIPE.store(writer.into_raw_fd(), Ordering::Relaxed);
        for &number in numbers {
            // SAFETY: a zeroed `sigaction` is valid, and the handler is async-signal-safe.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(number, std::ptr::null(), &mut action);
                if action.sa_sigaction != libc::SIG_IGN {
                    action.sa_sigaction = on_signal as *const () as usize;
                    action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
                    libc::sigaction(number, &action, std::ptr::null_mut());
                }
            }
        }
        Ok(Self(reader))
    }

    /// Calls `handle` for each signal, on a thread of its own.
    pub fn handle(mut self, mut handle: impl FnMut(Signal) + Send + 'static) -> io::Result<()> {
        let listen = move || {
            let mut message = [0; 2];
            while self.0.read_exact(&mut message).is_ok() {
                let number = message[0].into();
                handle(Signal { number, is_from_process: is_from_process(number, message[1] != 0) });
            }
        };
        std::thread::Builder::new().name("signals".into()).spawn(listen).map(drop)
    }
}

/// Makes a write past the file size limit an error that can be handled, where it would otherwise kill us.
pub fn survive_file_size_limit() {
    extern "C" fn nothing(_: i32) {}
    // SAFETY: the handler does nothing. Unlike ignoring the signal, it is not inherited by the programs that we run.
    unsafe { libc::signal(libc::SIGXFSZ, nothing as *const () as usize) };
}

/// Whether a terminal's Ctrl-C would pass us by, as after `&`.
pub fn is_in_background() -> bool {
    // SAFETY: a zeroed `sigaction` is valid, and this call only fills it in.
    let handler = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGINT, std::ptr::null(), &mut action);
        action.sa_sigaction
    };
    handler == libc::SIG_IGN || is_in_foreground() == Some(false)
}

/// Nothing if we have no controlling terminal.
pub(super) fn is_in_foreground() -> Option<bool> {
    super::terminal::is_in_foreground_of(std::fs::File::open("/dev/tty").ok()?)
}
