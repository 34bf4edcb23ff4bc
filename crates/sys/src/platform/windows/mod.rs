//! Windows. Each item is described beside its sibling in `unix/`; comments here say what differs.

pub mod files;
pub mod folder;
pub mod folder_entry;
pub mod group;
pub mod net;
pub mod process;
pub mod programs;
pub mod relay;
pub mod signals;
pub mod stdout;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::io::{FromRawHandle, OwnedHandle};
use std::path::PathBuf;

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE, NTSTATUS, RtlNtStatusToDosError};

/// For a call that returns zero on failure.
fn check(succeeded: i32) -> io::Result<()> {
    if succeeded != 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn check_status(status: NTSTATUS) -> io::Result<()> {
    if status >= 0 {
        return Ok(());
    }
    // SAFETY: it only translates a number.
    Err(io::Error::from_raw_os_error(unsafe { RtlNtStatusToDosError(status) } as i32))
}

fn is_error(cause: &io::Error, code: u32) -> bool {
    cause.raw_os_error() == Some(code as i32)
}

/// # Safety
/// `handle` is what a call has just returned for us to close, or its sign of failure.
unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: as the caller promises.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// With a final NUL.
fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// Runs a call that fills a buffer with a path and gives its length, or zero on failure.
fn read_path(fill: impl FnOnce(*mut u16, u32) -> u32) -> io::Result<PathBuf> {
    const LONGEST: usize = 1 << 15;
    let mut buffer = vec![0; LONGEST];
    match fill(buffer.as_mut_ptr(), LONGEST as u32) as usize {
        0 => Err(io::Error::last_os_error()),
        LONGEST.. => Err(io::ErrorKind::InvalidFilename.into()),
        length => Ok(OsString::from_wide(&buffer[..length]).into()),
    }
}

/// From the tenths of a microsecond since 1601 that Windows counts.
fn timestamp(ticks: i64) -> jiff::Timestamp {
    const AT_UNIX_EPOCH: i128 = 116_444_736_000_000_000;
    jiff::Timestamp::from_nanosecond((i128::from(ticks) - AT_UNIX_EPOCH) * 100).unwrap_or_default()
}

/// Windows has no sessions of this kind.
pub fn session_of(_pid: u32) -> Option<u32> {
    None
}
