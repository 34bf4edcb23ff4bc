//! The process table on Windows.

pub use std::env::current_exe as own_program;
use std::ffi::c_void;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::Arc;

use tokio::sync::Notify;
use windows_sys::Wdk::System::Threading as nt;
use windows_sys::Win32::Foundation::{
    ERROR_INVALID_PARAMETER, ERROR_NO_MORE_FILES, FILETIME, INVALID_HANDLE_VALUE, UNICODE_STRING, WAIT_OBJECT_0,
};
use windows_sys::Win32::Security::{IsTokenRestricted, TOKEN_QUERY};
use windows_sys::Win32::System::Diagnostics::ToolHelp as tool;
use windows_sys::Win32::System::Registry::{HKEY_LOCAL_MACHINE, RRF_RT_REG_SZ, RegGetValueW};
use windows_sys::Win32::System::Threading as threading;

pub use self::look as look_local;
use super::{check, check_status, is_error, owned, read_path, timestamp, wide};
use crate::platform::process::Process;
pub use crate::platform::unobserved::{activity, folder, sockets, tcp_sockets};

/// Git Bash and WSL number their processes themselves.
pub const HAS_FOREIGN_PIDS: bool = true;
pub const TICKS_PER_SECOND: u64 = 1_000_000;

/// Nothing if there is no such process.
fn open(pid: u32) -> io::Result<Option<OwnedHandle>> {
    // Every pid is a multiple of 4, and the call would round any other down to some process.
    if !pid.is_multiple_of(4) {
        return Ok(None);
    }
    let rights = threading::PROCESS_QUERY_LIMITED_INFORMATION | threading::PROCESS_SYNCHRONIZE;
    // SAFETY: it takes any number, and the handle is ours.
    match unsafe { owned(threading::OpenProcess(rights, 0, pid)) } {
        Err(cause) if is_error(&cause, ERROR_INVALID_PARAMETER) => Ok(None),
        opened => opened.map(Some),
    }
}

/// In microseconds since 1970, which a JSON number holds exactly.
fn start_of(process: &OwnedHandle) -> io::Result<u64> {
    let mut times = [FILETIME::default(); 4];
    let [created, exited, kernel, user] = &mut times;
    // SAFETY: the handle is open, and each time has its own place.
    check(unsafe { threading::GetProcessTimes(process.as_raw_handle(), created, exited, kernel, user) })?;
    Ok(timestamp(i64::from(created.dwHighDateTime) << 32 | i64::from(created.dwLowDateTime)).as_microsecond() as u64)
}

fn image(process: &OwnedHandle) -> Option<PathBuf> {
    let fill = |buffer, mut length| {
        // SAFETY: the handle is open, and `length` is the buffer's.
        let succeeded =
            unsafe { threading::QueryFullProcessImageNameW(process.as_raw_handle(), 0, buffer, &mut length) };
        if succeeded != 0 { length } else { 0 }
    };
    read_path(fill).ok()
}

/// Without `.exe`, as on other systems.
fn name_of(program: &Path) -> String {
    program.file_stem().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// `into` is the structure of `class`, or plain numbers.
fn query<T: ?Sized>(process: &OwnedHandle, class: nt::PROCESSINFOCLASS, into: &mut T) -> io::Result<()> {
    let (length, into) = (size_of_val(into) as u32, std::ptr::from_mut(into).cast());
    // SAFETY: the handle is open, and the length is that of `into`.
    check_status(unsafe { nt::NtQueryInformationProcess(process.as_raw_handle(), class, into, length, null_mut()) })
}

pub fn look(pid: u32) -> io::Result<Option<Process>> {
    let Some(process) = open(pid)? else { return Ok(None) };
    // SAFETY: the handle is open. A process that has exited stays for as long as anyone has one.
    if unsafe { threading::WaitForSingleObject(process.as_raw_handle(), 0) } == WAIT_OBJECT_0 {
        return Ok(None);
    }
    let (started, mut basics) = (start_of(&process)?, threading::PROCESS_BASIC_INFORMATION::default());
    query(&process, nt::ProcessBasicInformation, &mut basics)?;
    // An orphan keeps its parent's pid, which a younger process may have by now.
    let is_older = |parent: OwnedHandle| start_of(&parent).is_ok_and(|theirs| theirs <= started);
    let parent = basics.InheritedFromUniqueProcessId as u32;
    let parent = if open(parent).ok().flatten().is_some_and(is_older) { parent } else { 0 };
    Ok(Some(Process { pid, parent, name: name_of(&image(&process).unwrap_or_default()), started }))
}

pub fn own() -> Option<Process> {
    Process::find(std::process::id())
}

/// All processes. A process that we may not open is listed with its name only.
pub fn all() -> io::Result<Vec<Process>> {
    // SAFETY: it takes plain numbers, and the handle is ours.
    let table = unsafe { owned(tool::CreateToolhelp32Snapshot(tool::TH32CS_SNAPPROCESS, 0)) }?;
    let mut entry = tool::PROCESSENTRY32W { dwSize: size_of::<tool::PROCESSENTRY32W>() as u32, ..Default::default() };
    let mut processes = Vec::new();
    // SAFETY: the handle is open, and `entry` states its size.
    check(unsafe { tool::Process32FirstW(table.as_raw_handle(), &mut entry) })?;
    loop {
        let pid = entry.th32ProcessID;
        processes.extend(look(pid).unwrap_or_else(|_| {
            let file = String::from_utf16_lossy(entry.szExeFile.split(|unit| *unit == 0).next()?);
            Some(Process { pid, parent: 0, name: name_of(Path::new(&file)), started: 0 })
        }));
        // SAFETY: as above.
        match check(unsafe { tool::Process32NextW(table.as_raw_handle(), &mut entry) }) {
            Err(cause) if is_error(&cause, ERROR_NO_MORE_FILES) => return Ok(processes),
            next => next?,
        }
    }
}

pub fn local_pid(pid: u32) -> Option<u32> {
    Some(pid)
}

pub fn is_busy(_: u32) -> bool {
    false
}

pub fn argv(pid: u32) -> Option<Vec<String>> {
    // A `UNICODE_STRING`, and after it the text that it points to, of at most 64 KiB.
    let mut buffer = vec![0_u64; (size_of::<UNICODE_STRING>() + (1 << 16)) / 8];
    query(&open(pid).ok()??, nt::ProcessCommandLineInformation, &mut buffer[..]).ok()?;
    // SAFETY: the buffer is aligned for the structure, and the call has filled it as described.
    let line = unsafe {
        let line = buffer.as_ptr().cast::<UNICODE_STRING>().read();
        (line.Length > 0).then(|| std::slice::from_raw_parts(line.Buffer, usize::from(line.Length) / 2))?
    };
    Some(crate::platform::windows_syntax::words(&String::from_utf16_lossy(line)).0)
}

/// Unavailable: Windows keeps the environment only in the other process's memory.
pub fn environment(_: u32) -> Option<Vec<String>> {
    None
}

pub fn program(pid: u32) -> Option<PathBuf> {
    image(&open(pid).ok()??)
}

/// Needs no boot id, since start times here are dates. Cloned machines differ in their names.
pub fn pid_scope() -> Option<[Vec<u8>; 3]> {
    let read = |key: &str, name: &str| {
        let (key, name, mut value, mut length) = (wide(key), wide(name), vec![0_u8; 256], 256);
        let into = value.as_mut_ptr().cast();
        // SAFETY: both names end in a NUL, and `length` is that of `value`.
        let error = unsafe {
            RegGetValueW(HKEY_LOCAL_MACHINE, key.as_ptr(), name.as_ptr(), RRF_RT_REG_SZ, null_mut(), into, &mut length)
        };
        (error == 0).then_some(value)
    };
    let id = read(r"SOFTWARE\Microsoft\Cryptography", "MachineGuid")?;
    let name = read(r"SYSTEM\CurrentControlSet\Control\ComputerName\ActiveComputerName", "ComputerName")?;
    Some([[id, name].concat(), Vec::new(), Vec::new()])
}

/// A wait in the system's thread pool.
struct Registration {
    handle: usize,
    exited: Arc<Notify>,
    _process: OwnedHandle,
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: the wait is ours. The call returns only when no callback runs, so `exited` can go afterwards.
        unsafe { threading::UnregisterWaitEx(self.handle as _, INVALID_HANDLE_VALUE) };
    }
}

pub fn exit_of(pid: u32) -> Option<impl Future<Output = ()> + use<>> {
    unsafe extern "system" fn on_exit(exited: *mut c_void, _: bool) {
        // SAFETY: the registration keeps it alive.
        unsafe { &*exited.cast::<Notify>() }.notify_one();
    }
    let (process, exited, mut handle) = (open(pid).ok()??, Arc::new(Notify::new()), null_mut());
    // SAFETY: the process and `exited` stay until the wait is unregistered.
    check(unsafe {
        threading::RegisterWaitForSingleObject(
            &mut handle,
            process.as_raw_handle(),
            Some(on_exit),
            Arc::as_ptr(&exited).cast(),
            threading::INFINITE,
            threading::WT_EXECUTEONLYONCE,
        )
    })
    .ok()?;
    let registration = Registration { handle: handle as usize, exited, _process: process };
    Some(async move {
        registration.exited.notified().await;
        drop(registration);
    })
}

/// Codex runs its commands with a restricted token.
pub fn is_in_sandbox() -> bool {
    let mut token = null_mut();
    // SAFETY: our own process is always open, and on success the token's handle is ours.
    unsafe {
        let opened = check(threading::OpenProcessToken(threading::GetCurrentProcess(), TOKEN_QUERY, &mut token));
        opened.and_then(|()| owned(token)).map_or(true, |token| IsTokenRestricted(token.as_raw_handle()) != 0)
    }
}

pub fn machine() -> Option<Vec<u8>> {
    pid_scope().map(|[machine, ..]| machine)
}

/// There are no pid namespaces.
pub fn sandbox_pid(_: u32) -> Option<u32> {
    None
}

/// There is no job control.
pub fn is_stopped_or_has_stopped_child(_: u32) -> bool {
    false
}
