//! What the tests need of Windows.

use std::ffi::{CStr, OsString, c_char, c_void};
use std::os::windows::fs::{symlink_dir, symlink_file};
use std::os::windows::io::{AsRawHandle, AsRawSocket, FromRawHandle, OwnedHandle, RawHandle};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::ptr::{null, null_mut, without_provenance};

use super::{skip, stand_ins};

pub const SIGHUP: i32 = 1;
pub const SIGINT: i32 = 2;
pub const SIGKILL: i32 = 9;
pub const SIGTERM: i32 = 15;
pub const SIGCONT: i32 = 18;
pub const SIGSTOP: i32 = 19;

const CTRL_BREAK_EVENT: usize = 1;
const CTRL_CLOSE_EVENT: usize = 2;
const CTRL_SHUTDOWN_EVENT: usize = 6;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn GetModuleHandleA(name: *const c_char) -> *const c_void;
    fn GetProcAddress(module: *const c_void, name: *const c_char) -> *const c_void;
    fn TerminateProcess(process: RawHandle, code: u32) -> i32;
    fn CreateRemoteThread(
        process: RawHandle,
        attributes: *const c_void,
        stack_size: usize,
        start: *const c_void,
        argument: *const c_void,
        flags: u32,
        id: *mut u32,
    ) -> RawHandle;
}

#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtSuspendProcess(process: RawHandle) -> i32;
    fn NtResumeProcess(process: RawHandle) -> i32;
}

#[link(name = "ws2_32")]
unsafe extern "system" {
    fn listen(socket: usize, backlog: i32) -> i32;
}

pub fn prepare(_: &mut Command) {}

/// Does what comes closest to the Unix signal.
pub fn send(child: &Child, signal: i32) {
    let process = child.as_raw_handle();
    match signal {
        // SAFETY: the handle is open for as long as the child is borrowed.
        SIGKILL => _ = unsafe { TerminateProcess(process, 137) },
        // SAFETY: as above.
        SIGSTOP => assert_eq!(unsafe { NtSuspendProcess(process) }, 0),
        // SAFETY: as above.
        SIGCONT => assert_eq!(unsafe { NtResumeProcess(process) }, 0),
        SIGINT => send_console_event(child, CTRL_BREAK_EVENT),
        SIGHUP => send_console_event(child, CTRL_CLOSE_EVENT),
        SIGTERM => send_console_event(child, CTRL_SHUTDOWN_EVENT),
        _ => panic!("Windows has nothing like signal {signal}"),
    }
}

/// Starts the thread that a console would start for the event. The console itself would tell every test's processes.
fn send_console_event(child: &Child, event: usize) {
    let start = exported(c"kernelbase.dll", c"CtrlRoutine");
    assert!(!start.is_null());
    // SAFETY: the library lies at one address in every process, and the routine takes the event's number.
    let thread = unsafe {
        CreateRemoteThread(child.as_raw_handle(), null(), 0, start, without_provenance(event), 0, null_mut())
    };
    assert!(!thread.is_null(), "{}", std::io::Error::last_os_error());
    // SAFETY: the handle is open, and ours alone.
    drop(unsafe { OwnedHandle::from_raw_handle(thread) });
}

/// Null if the library has no such function.
fn exported(library: &CStr, name: &CStr) -> *const c_void {
    // SAFETY: both strings end in a NUL.
    unsafe { GetProcAddress(GetModuleHandleA(library.as_ptr()), name.as_ptr()) }
}

pub fn fatal_signal(_: ExitStatus) -> Option<i32> {
    None
}

pub fn link(target: &Path, link: &Path, is_to_folder: bool) {
    // A link's target is not read with `/` for a separator.
    let target = PathBuf::from_iter(target.components());
    let made = if is_to_folder { symlink_dir(target, link) } else { symlink_file(target, link) };
    made.expect("links need Developer Mode or an administrator");
}

pub fn listen_on(socket: &impl AsRawSocket, backlog: i32) {
    // SAFETY: `listen` takes no pointer, and the socket is open.
    assert_eq!(unsafe { listen(socket.as_raw_socket() as usize, backlog) }, 0);
}

/// Only whether its owner may write has a meaning here.
pub fn set_mode(path: impl AsRef<Path>, mode: u32) {
    let mut permissions = path.as_ref().metadata().unwrap().permissions();
    permissions.set_readonly(mode & 0o200 == 0);
    std::fs::set_permissions(path, permissions).unwrap();
}

pub fn program_folders() -> Vec<PathBuf> {
    let system = PathBuf::from(std::env::var_os("SystemRoot").unwrap()).join("System32");
    let tools = ["git", "openssl"].into_iter().filter_map(|tool| Some(skip::installed(tool)?.parent()?.into()));
    [stand_ins::folder().into(), system].into_iter().chain(tools).collect()
}

pub fn variables(home: &Path, tmp: &Path) -> Vec<(OsString, OsString)> {
    let own = [("USERPROFILE", home), ("TEMP", tmp), ("TMP", tmp)].map(|(name, path)| (name.into(), path.into()));
    let inherited = ["SystemRoot", "ComSpec", "PATHEXT"].into_iter();
    inherited.filter_map(|name| Some((name.into(), std::env::var_os(name)?))).chain(own).collect()
}

pub fn is_wine() -> bool {
    !exported(c"ntdll.dll", c"wine_get_version").is_null()
}
