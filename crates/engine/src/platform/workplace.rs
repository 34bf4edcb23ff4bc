//! The folder that a program is to run in.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Has `command` run in the folder that is at `path` now, whatever is put there later. Gives that folder's real path.
pub fn pin_folder(command: &mut Command, path: &Path) -> io::Result<PathBuf> {
    let folder = File::options().read(true).custom_flags(libc::O_DIRECTORY).open(path)?;
    let real = super::path_of(&folder)?;
    // SAFETY: `fchdir` is async-signal-safe.
    unsafe { command.pre_exec(move || Ok(rustix::process::fchdir(&folder)?)) };
    Ok(real)
}
