//! A program on a pseudo-terminal.

use std::fs::File;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::Child;

use rustix::fs::{Mode, OFlags};
use rustix::pty;
use rustix::termios::{Winsize, tcsetwinsize};

use super::{Run, until};

/// A program whose controlling terminal is the other end of `keys`.
pub struct Terminal {
    pub child: Child,
    pub keys: File,
    pub screen: Vec<u8>,
}

impl Terminal {
    pub fn open(mut run: Run) -> Self {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let keys = File::from(rustix::fs::open("/dev/ptmx", flags, Mode::empty()).unwrap());
        pty::grantpt(&keys).and_then(|()| pty::unlockpt(&keys)).unwrap();
        let name = pty::ptsname(&keys, Vec::new()).unwrap();
        let theirs = File::from(rustix::fs::open(name, flags, Mode::empty()).unwrap());
        // macOS takes these only once the other end is open.
        rustix::io::ioctl_fionbio(&keys, true).unwrap();
        Self::resize(&keys, 24, 80);
        run.command.stdin(theirs.try_clone().unwrap()).stdout(theirs.try_clone().unwrap()).stderr(theirs);
        // SAFETY: the calls are async-signal-safe.
        unsafe {
            run.command.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
            });
        }
        Self { child: run.command.spawn().unwrap(), keys, screen: Vec::new() }
    }

    pub fn resize(keys: &File, ws_row: u16, ws_col: u16) {
        tcsetwinsize(keys, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    }

    pub fn shows(&mut self, text: &str) {
        until(&format!("the terminal shows {text:?}"), || {
            let _ = self.keys.read_to_end(&mut self.screen);
            String::from_utf8_lossy(&self.screen).contains(text)
        });
    }
}
