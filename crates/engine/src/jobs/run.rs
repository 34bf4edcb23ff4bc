//! The wrapper around a job.

use std::fs::File;
use std::io;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::error::Context;
use waitfold_core::jobs::{End, Job};
use waitfold_core::{Result, limits, redact};
use waitfold_store::lease::Lease;
use waitfold_store::live;
use waitfold_store::log::Draft;
use waitfold_sys::lock;
use waitfold_sys::platform::Access;
use waitfold_sys::platform::relay::{self, Exit, Keep};
use waitfold_sys::trace::Trace;
use waitfold_wait::App;

use super::output::Writer;
use super::{FOLDER, KILL, UNSENT, file_name, lease_of, naming, retention, run_subject};

/// The command is not kept waiting long for the store.
const START_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(250);
const ID_LENGTH: usize = 8;
/// A job that prints more than this has the total of all logs checked.
const LARGE_OUTPUT: u64 = 4 << 20;

/// What the wrapper of a detached job prints, once the job is on the log.
#[derive(Serialize, Deserialize)]
pub struct Started {
    pub id: String,
    pub name: String,
}

pub struct Wrapper<'a> {
    app: &'a App,
    pub job: Job,
    output: Writer,
    lease: Option<Lease>,
    kill_requests: Option<File>,
    is_registered: bool,
}

impl<'a> Wrapper<'a> {
    /// `argv` only describes the job.
    pub fn new(app: &'a App, name: Option<String>, argv: &[String]) -> Result<Self> {
        let name = name.unwrap_or_else(|| redact::program(argv));
        limits::check_name("--name", &name)?;
        let job = Job {
            id: format!("j{}", waitfold_sys::random_id(ID_LENGTH - 1)),
            name,
            command: redact::summary(argv),
            project: super::project(&app.store, &app.env.cwd),
            started_at: Timestamp::now(),
            wrapper: super::processes::own_identity(),
            end: None,
        };
        Ok(Self { app, job, output: Writer::default(), lease: None, kill_requests: None, is_registered: false })
    }

    /// Records the job's start. If that fails, the command can still be run.
    pub fn register(&mut self) -> Result<()> {
        // Check that the job can be encoded before creating any of its files.
        Draft::new(run_subject(&self.job.id), &self.job)?;
        let mut create_files = || -> io::Result<()> {
            let folder = self.app.store.side_folder(FOLDER, Access::Write)?;
            self.lease = Some(Lease::hold(&self.app.store, lease_of(&self.job.id))?);
            self.output = Writer::create(&self.app.store, &self.job.id)?;
            self.kill_requests = folder.create_pipe(&file_name(&self.job.id, KILL)).or_trace("make the pipe for kill");
            Ok(())
        };
        create_files().context(|| {
            format!("cannot write to {}", self.app.store.side_path(FOLDER).unwrap_or_default().display())
        })?;
        self.record_start()
    }

    fn record_start(&mut self) -> Result<()> {
        // Earlier runs must get their names before this one does.
        UNSENT.flush(&self.app.store, START_TIMEOUT);
        let subject = run_subject(&self.job.id);
        let drafts = [Draft::new(subject.clone(), &self.job)?, naming(&self.job)?, live::entry(&subject)];
        self.app.store.append(&drafts, START_TIMEOUT)?;
        self.is_registered = true;
        Ok(())
    }

    /// Runs `command` with our own input, output and signals, and records how it ends.
    pub fn run(mut self, command: Command) -> Exit {
        let output = Arc::new(Mutex::new(std::mem::take(&mut self.output)));
        let kept = output.clone();
        let kill_requests = self.kill_requests.take();
        let keep: Keep = Arc::new(move |bytes| lock(&kept).write(bytes));
        let exit = std::thread::scope(|scope| {
            let (_running, ended) = mpsc::channel();
            if self.lease.is_some() && !self.is_registered {
                std::thread::Builder::new()
                    .spawn_scoped(scope, || self.register_late(ended))
                    .or_trace("keep trying to record the job");
            }
            relay::run(command, kill_requests, &keep)
        });
        let mut output = lock(&output);
        self.job.end = Some(End {
            at: Timestamp::now(),
            exit_code: exit.code,
            was_killed: exit.was_killed,
            bytes: output.printed,
            output: output.excerpt(exit.code != 0 || exit.was_killed),
            left_running: super::processes::shortlist(&exit.left_running),
        });
        if self.lease.is_some() {
            self.record_end(output.printed);
        }
        exit
    }

    fn record_end(&mut self, printed: u64) {
        let App { store, env, .. } = self.app;
        let folder = store.side_folder(FOLDER, Access::Read);
        folder.and_then(|folder| folder.remove(&file_name(&self.job.id, KILL))).or_trace("remove the pipe for kill");
        // A damaged store would never accept the end from the outbox, and the job's files would pile up.
        if !self.is_registered && store.log().and_then(|log| log.head()).is_err_and(|error| !error.is_transient()) {
            return;
        }
        let submitted = UNSENT.submit(store, env, &self.job.id, &self.job, START_TIMEOUT);
        self.is_registered |= submitted.or_trace("record the job's end").is_some();
        if printed > LARGE_OUTPUT {
            store.request_maintenance();
        }
    }

    /// Retries the registration while the job runs: until it succeeds, the job's name means an earlier run.
    fn register_late(&mut self, ended: mpsc::Receiver<()>) {
        while ended.recv_timeout(RETRY) == Err(RecvTimeoutError::Timeout)
            && self.record_start().or_trace("record the job").is_none()
        {}
    }
}

impl Drop for Wrapper<'_> {
    /// Removes the files of a job that was never stored, since pruning finds files only through the log.
    fn drop(&mut self) {
        if self.lease.is_some() && !self.is_registered {
            retention::remove_files(&self.app.store, &self.job.id);
        }
    }
}
