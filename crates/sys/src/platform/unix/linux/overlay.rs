//! Overlay mounts in a mount namespace of one program's own. Without privileges, that takes a user namespace too.

use std::ffi::{CStr, CString};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::ptr::null;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};

use crate::platform::overlay::Overlay;

fn check(result: libc::c_int) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Has the overlays mounted for `command` and all that it starts. If the system refuses, the command cannot be spawned.
pub fn mount_for(command: &mut Command, overlays: &[Overlay]) -> io::Result<()> {
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let spell = |path: &Path| CString::new(path.as_os_str().as_bytes());
    let mut mounts = Vec::new();
    for Overlay { original, changes, scratch, place } in overlays {
        // In a user namespace, only what has our own user and group can be changed.
        let owner = original.metadata()?;
        if user != 0 && (owner.uid(), owner.gid()) != (user, group) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        mounts.push([spell(original)?, spell(changes)?, spell(scratch)?, spell(place)?]);
    }
    let maps = [user, group].map(|id| format!("{id} {id} 1"));
    let enter = move || enter_namespace(&maps).and_then(|()| mounts.iter().try_for_each(mount));
    // SAFETY: the closure only makes system calls and formats numbers on the stack, which is async-signal-safe.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

fn enter_namespace([users, groups]: &[String; 2]) -> io::Result<()> {
    // SAFETY: `unshare` touches no memory, and a forked child has one thread.
    let unshare = |flags| check(unsafe { libc::unshare(flags) });
    if unshare(libc::CLONE_NEWNS).is_err() {
        unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS)?;
        for (file, text) in
            [(c"/proc/self/setgroups", "deny"), (c"/proc/self/uid_map", users), (c"/proc/self/gid_map", groups)]
        {
            rustix::io::write(
                rustix::fs::open(file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?,
                text.as_bytes(),
            )?;
        }
    }
    // SAFETY: the path is a C string, and a change of propagation reads no other argument.
    check(unsafe { libc::mount(null(), c"/".as_ptr(), null(), libc::MS_REC | libc::MS_SLAVE, null()) })
}

fn open_folder(path: &CStr) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// The folders are named by descriptors, so that no link can be swapped in and no comma needs escaping.
fn mount([original, changes, scratch, place]: &[CString; 4]) -> io::Result<()> {
    let folders = [open_folder(original)?, open_folder(changes)?, open_folder(scratch)?, open_folder(place)?];
    let [lower, upper, work, place] = folders.each_ref().map(AsRawFd::as_raw_fd);
    let (mut options, mut target) = ([0_u8; 192], [0_u8; 32]);
    let fd = "/proc/self/fd";
    // Without `volatile`, the program's exit would flush the whole file system.
    write!(&mut options[..], "lowerdir={fd}/{lower},upperdir={fd}/{upper},workdir={fd}/{work},userxattr,volatile")?;
    write!(&mut target[..], "{fd}/{place}")?;
    let kind = c"overlay".as_ptr();
    // SAFETY: both buffers are longer than their texts, so each ends in a zero.
    check(unsafe { libc::mount(kind, target.as_ptr().cast(), kind, 0, options.as_ptr().cast()) })
}
