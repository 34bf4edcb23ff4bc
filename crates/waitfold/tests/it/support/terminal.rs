//! A program on a pseudo-terminal.

use std::fs::File;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::Child;

use rustix::pty::{self, OpenptFlags};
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
        let keys = File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
        pty::unlockpt(&keys).unwrap();
        rustix::io::ioctl_fionbio(&keys, true).unwrap();
        Self::resize(&keys, 24, 80);
        let theirs = pty::ioctl_tiocgptpeer(&keys, OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC);
        let theirs = File::from(theirs.unwrap());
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
