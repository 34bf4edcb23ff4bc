//! What Linux and macOS do alike.

use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

pub use libc::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGSTOP, SIGTERM};

use super::has_linux_ways;

pub fn prepare(command: &mut Command) {
    // Tests that were started in the background, or under `nohup`, would pass these on as ignored.
    let heed_signals = || {
        // SAFETY: the default action is valid for each of these signals.
        let heed = |signal| _ = unsafe { libc::signal(signal, libc::SIG_DFL) };
        [SIGHUP, SIGINT, libc::SIGQUIT].into_iter().for_each(heed);
        Ok(())
    };
    // SAFETY: `signal` is async-signal-safe.
    unsafe { command.pre_exec(heed_signals) };
}

pub fn send(child: &Child, signal: i32) {
    // SAFETY: `kill` takes no pointer, and the child has not been reaped, so the pid is still its own.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

pub fn fatal_signal(status: ExitStatus) -> Option<i32> {
    status.signal()
}

pub fn link(target: &Path, link: &Path, _is_to_folder: bool) {
    std::os::unix::fs::symlink(target, link).unwrap();
}

pub fn listen_on(socket: &impl AsRawFd, backlog: i32) {
    // SAFETY: `listen` takes no pointer, and the descriptor is open.
    assert_eq!(unsafe { libc::listen(socket.as_raw_fd(), backlog) }, 0);
}

pub fn set_mode(path: impl AsRef<Path>, mode: u32) {
    std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
}

pub fn program_folders() -> Vec<PathBuf> {
    let stand_ins = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stand-ins");
    let stand_ins = (!has_linux_ways()).then_some(stand_ins);
    stand_ins.into_iter().chain(["/usr/bin", "/bin"]).map(Into::into).collect()
}

pub fn variables(home: &Path, tmp: &Path) -> Vec<(OsString, OsString)> {
    vec![("HOME".into(), home.into()), ("TMPDIR".into(), tmp.into())]
}

pub fn is_wine() -> bool {
    false
}
