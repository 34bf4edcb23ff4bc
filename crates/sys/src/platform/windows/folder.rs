//! Calls relative to an open folder, which follow no reparse point. Only the native API has them.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::{null, null_mut};

use waitfold_core::text;
use windows_sys::Wdk::Foundation::OBJECT_ATTRIBUTES;
use windows_sys::Wdk::Storage::FileSystem as nt;
use windows_sys::Win32::Foundation::{
    ERROR_BAD_PATHNAME, ERROR_INVALID_FUNCTION, HANDLE, OBJ_CASE_INSENSITIVE, UNICODE_STRING,
};
use windows_sys::Win32::Storage::FileSystem as fs;
use windows_sys::Win32::System::IO::IO_STATUS_BLOCK;
use windows_sys::Win32::System::Pipes::{CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS};

use super::files::{information, open_for, verbatim_path_of};
use super::{check_status, is_error, owned, wide};
use crate::platform::Access;

/// A colon would name a stream of another file.
pub const SEPARATORS: [char; 3] = ['/', '\\', ':'];
const LONGEST_NAME: usize = 255;

pub fn open(path: &Path) -> io::Result<File> {
    let flags = fs::FILE_FLAG_BACKUP_SEMANTICS | fs::FILE_FLAG_OPEN_REPARSE_POINT;
    real_folder(File::options().read(true).custom_flags(flags).open(path)?)
}

fn real_folder(folder: File) -> io::Result<File> {
    let kind =
        information(&folder)?.dwFileAttributes & (fs::FILE_ATTRIBUTE_DIRECTORY | fs::FILE_ATTRIBUTE_REPARSE_POINT);
    if kind == fs::FILE_ATTRIBUTE_DIRECTORY { Ok(folder) } else { Err(ErrorKind::NotADirectory.into()) }
}

fn units(name: &str) -> io::Result<Vec<u16>> {
    let units: Vec<_> = name.encode_utf16().collect();
    if units.len() <= LONGEST_NAME { Ok(units) } else { Err(ErrorKind::InvalidFilename.into()) }
}

/// A reparse point is opened itself, and the caller refuses it.
fn open_in(folder: &File, name: &str, rights: u32, disposition: u32, kind: u32) -> io::Result<File> {
    let mut name = units(name)?;
    let bytes = size_of_val(&name[..]) as u16;
    let name = UNICODE_STRING { Length: bytes, MaximumLength: bytes, Buffer: name.as_mut_ptr() };
    let object = OBJECT_ATTRIBUTES {
        Length: size_of::<OBJECT_ATTRIBUTES>() as u32,
        RootDirectory: folder.as_raw_handle(),
        ObjectName: &name,
        Attributes: OBJ_CASE_INSENSITIVE,
        ..Default::default()
    };
    let mut handle = null_mut();
    // SAFETY: all pointers lead to locals that outlive the call, and on success the handle is ours.
    unsafe {
        check_status(nt::NtCreateFile(
            &mut handle,
            rights | fs::SYNCHRONIZE,
            &object,
            &mut IO_STATUS_BLOCK::default(),
            null(),
            fs::FILE_ATTRIBUTE_NORMAL,
            fs::FILE_SHARE_READ | fs::FILE_SHARE_WRITE | fs::FILE_SHARE_DELETE,
            disposition,
            kind | nt::FILE_OPEN_REPARSE_POINT | nt::FILE_SYNCHRONOUS_IO_NONALERT,
            null(),
            0,
        ))?;
        owned(handle).map(File::from)
    }
}

pub fn open_folder(folder: &File, name: &str) -> io::Result<File> {
    real_folder(open_in(folder, name, fs::FILE_GENERIC_READ, nt::FILE_OPEN, nt::FILE_DIRECTORY_FILE)?)
}

pub fn create_folder(folder: &File, name: &str) -> io::Result<()> {
    open_in(folder, name, fs::FILE_GENERIC_READ, nt::FILE_CREATE, nt::FILE_DIRECTORY_FILE).map(drop)
}

pub fn open_file(folder: &File, name: &str, access: Access) -> io::Result<File> {
    let (writing, disposition) = match access {
        Access::Read => (0, nt::FILE_OPEN),
        Access::Write => (fs::FILE_GENERIC_WRITE, nt::FILE_OPEN_IF),
        Access::New => (fs::FILE_GENERIC_WRITE, nt::FILE_CREATE),
    };
    open_in(folder, name, fs::FILE_GENERIC_READ | writing, disposition, nt::FILE_NON_DIRECTORY_FILE)
}

pub fn inspect(file: &File) -> io::Result<(bool, bool)> {
    let found = information(file)?;
    Ok((found.dwFileAttributes & fs::FILE_ATTRIBUTE_REPARSE_POINT == 0, found.nNumberOfLinks > 1))
}

/// Pipes have a namespace of their own, so the folder is a part of the name.
fn pipe_path(folder: &File, name: &str) -> io::Result<String> {
    let key = text::fingerprint(verbatim_path_of(folder)?.as_os_str().as_encoded_bytes());
    Ok(format!(r"\\.\pipe\waitfold-{key:x}-{name}"))
}

/// By default only the pipe's creator and administrators may write to it. The pipe has one instance, so only one writer can connect at a time.
pub fn create_pipe(folder: &File, name: &str) -> io::Result<File> {
    let (path, mode) = (wide(pipe_path(folder, name)?), fs::PIPE_ACCESS_INBOUND | fs::FILE_FLAG_FIRST_PIPE_INSTANCE);
    // SAFETY: the path ends in a NUL, and the handle is ours.
    unsafe { owned(CreateNamedPipeW(path.as_ptr(), mode, PIPE_REJECT_REMOTE_CLIENTS, 1, 0, 64, 0, null())) }
        .map(File::from)
}

pub fn open_pipe(folder: &File, name: &str) -> io::Result<File> {
    File::options().write(true).security_qos_flags(fs::SECURITY_IDENTIFICATION).open(pipe_path(folder, name)?)
}

/// Lists by path, which could be redirected meanwhile. That is harmless: each name is then opened through `folder`.
pub fn names(folder: &File) -> io::Result<Vec<String>> {
    verbatim_path_of(folder)?.read_dir()?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

fn set<T>(file: &File, class: nt::FILE_INFORMATION_CLASS, value: &T) -> io::Result<()> {
    let (value, length) = (std::ptr::from_ref(value).cast(), size_of::<T>() as u32);
    // SAFETY: the handle is open and synchronous, and the length is that of the value, which is only read.
    check_status(unsafe {
        nt::NtSetInformationFile(file.as_raw_handle(), &mut IO_STATUS_BLOCK::default(), value, length, class)
    })
}

/// `FILE_RENAME_INFORMATION`, with room for a name. A null folder renames the file within its parent directory.
#[repr(C)]
struct RenameInfo {
    flags: u32,
    folder: HANDLE,
    name_bytes: u32,
    name: [u16; LONGEST_NAME],
}

/// As on Unix, a file that is open can be replaced. The older call is for volumes that cannot do that.
pub fn rename(folder: &File, from: &str, to: &str) -> io::Result<()> {
    let (file, to) = (open_in(folder, from, fs::DELETE, nt::FILE_OPEN, 0)?, units(to)?);
    let mut renaming = RenameInfo {
        flags: nt::FILE_RENAME_REPLACE_IF_EXISTS | nt::FILE_RENAME_POSIX_SEMANTICS,
        folder: null_mut(),
        name_bytes: size_of_val(&to[..]) as u32,
        name: [0; LONGEST_NAME],
    };
    renaming.name[..to.len()].copy_from_slice(&to);
    let older = |folder| RenameInfo { flags: nt::FILE_RENAME_REPLACE_IF_EXISTS, folder, ..renaming };
    set(&file, nt::FileRenameInformationEx, &renaming)
        .or_else(|_| set(&file, nt::FileRenameInformation, &older(null_mut())))
        .or_else(|cause| match is_error(&cause, ERROR_BAD_PATHNAME) {
            // Wine needs the folder, which a network share refuses.
            true => set(&file, nt::FileRenameInformation, &older(folder.as_raw_handle())),
            false => Err(cause),
        })
}

/// As on Unix, the name goes at once even if the file is open.
pub fn remove(folder: &File, name: &str) -> io::Result<()> {
    let file = open_in(folder, name, fs::DELETE, nt::FILE_OPEN, nt::FILE_NON_DIRECTORY_FILE)?;
    set(&file, nt::FileDispositionInformationEx, &(nt::FILE_DISPOSITION_DELETE | nt::FILE_DISPOSITION_POSIX_SEMANTICS))
        .or_else(|_| set(&file, nt::FileDispositionInformation, &true))
}

pub fn sync(folder: &File) -> io::Result<()> {
    match open_for(&verbatim_path_of(folder)?, fs::FILE_WRITE_DATA)?.sync_all() {
        // Network shares do not support this call.
        Err(cause) if is_error(&cause, ERROR_INVALID_FUNCTION) => Ok(()),
        synced => synced,
    }
}
