//! A program and all that it starts, held in a job object. The system ends them when our handle closes.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle, RawHandle};
use std::os::windows::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::ptr::{null, null_mut};

use windows_sys::Win32::System::Diagnostics::ToolHelp as tool;
use windows_sys::Win32::System::JobObjects as job;
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, CREATE_SUSPENDED, OpenThread, ResumeThread, THREAD_SUSPEND_RESUME,
};

use super::{check, owned};

type Limits = job::JOBOBJECT_EXTENDED_LIMIT_INFORMATION;

/// What a shell reports for a program that was killed outright.
const KILLED: u32 = 137;

pub(super) struct JobObject(OwnedHandle);

impl JobObject {
    pub fn new(limits: u32) -> io::Result<Self> {
        // SAFETY: it takes no attributes and no name, and the handle is ours.
        let job = Self(unsafe { owned(job::CreateJobObjectW(null(), null())) }?);
        job.limit(limits | job::JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE).map(|()| job)
    }

    /// Replaces all its limits.
    pub fn limit(&self, flags: u32) -> io::Result<()> {
        let (mut limits, class) = (Limits::default(), job::JobObjectExtendedLimitInformation);
        limits.BasicLimitInformation.LimitFlags = flags;
        // SAFETY: the handle is open, and `limits` is the structure of `class`.
        check(unsafe {
            job::SetInformationJobObject(
                self.0.as_raw_handle(),
                class,
                (&raw const limits).cast(),
                size_of::<Limits>() as u32,
            )
        })
    }

    /// Assigns a suspended process to this job object, before it can start children, and resumes it.
    pub fn start(&self, process: RawHandle, pid: u32) -> io::Result<()> {
        let mut thread = tool::THREADENTRY32 { dwSize: size_of::<tool::THREADENTRY32>() as u32, ..Default::default() };
        // SAFETY: a wrong handle only fails, `thread` states its size, and the new handles are ours. The standard
        // library does not give out the first thread, so it is looked up.
        unsafe {
            check(job::AssignProcessToJobObject(self.0.as_raw_handle(), process))?;
            let threads = owned(tool::CreateToolhelp32Snapshot(tool::TH32CS_SNAPTHREAD, 0))?;
            check(tool::Thread32First(threads.as_raw_handle(), &mut thread))?;
            while thread.th32OwnerProcessID != pid {
                check(tool::Thread32Next(threads.as_raw_handle(), &mut thread))?;
            }
            let thread = owned(OpenThread(THREAD_SUSPEND_RESUME, 0, thread.th32ThreadID))?;
            check((ResumeThread(thread.as_raw_handle()) != u32::MAX).into())
        }
    }

    pub fn kill(&self) {
        // SAFETY: the handle is open.
        unsafe { job::TerminateJobObject(self.0.as_raw_handle(), KILLED) };
    }

    pub fn has_members(&self) -> bool {
        let counts = query::<job::JOBOBJECT_BASIC_ACCOUNTING_INFORMATION>(
            self.0.as_raw_handle(),
            job::JobObjectBasicAccountingInformation,
        );
        counts.is_some_and(|counts| counts.ActiveProcesses > 0)
    }
}

/// `T` is the structure of `class`, which holds plain numbers.
fn query<T: Default>(handle: RawHandle, class: job::JOBOBJECTINFOCLASS) -> Option<T> {
    let mut found = T::default();
    // SAFETY: the length is that of `found`, and a wrong handle only fails.
    let succeeded = unsafe {
        job::QueryInformationJobObject(handle, class, (&raw mut found).cast(), size_of::<T>() as u32, null_mut())
    };
    (succeeded != 0).then_some(found)
}

/// The limits of the job object that we are in ourselves, if any.
pub(super) fn own_limits() -> u32 {
    let limits = query::<Limits>(null_mut(), job::JobObjectExtendedLimitInformation);
    limits.map_or(0, |limits| limits.BasicLimitInformation.LimitFlags)
}

pub struct Group {
    pub child: tokio::process::Child,
    job: JobObject,
}

impl Group {
    /// It gets a hidden console of its own. A program cannot be called by another name here.
    pub fn spawn(mut command: Command, _name: &str) -> io::Result<Self> {
        let job = JobObject::new(0)?;
        command.creation_flags(CREATE_SUSPENDED | CREATE_NO_WINDOW);
        let child = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
        let (process, pid) = child.raw_handle().zip(child.id()).ok_or(io::ErrorKind::NotFound)?;
        job.start(process, pid)?;
        Ok(Self { child, job })
    }

    pub fn kill(&mut self) {
        self.job.kill();
    }
}

pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or(KILLED as i32)
}

/// Does nothing on Windows, where no process can leave its job object.
pub struct Orphans(());

impl Orphans {
    pub fn adopt() -> Self {
        Self(())
    }
}
