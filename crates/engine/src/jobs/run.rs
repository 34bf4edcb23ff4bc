//! The wrapper around a job.

use std::fs::File;
use std::io;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::error::Context;
use waitfold_core::jobs::CommandHash;
use waitfold_core::jobs::Starter;
use waitfold_core::jobs::{End, Job};
use waitfold_core::scope::Caller;
use waitfold_core::{Error, Result, Span, limits, redact};
use waitfold_store::lease::Lease;
use waitfold_store::live;
use waitfold_store::log::Draft;
use waitfold_sys::helper::Tether;
use waitfold_sys::lock;
use waitfold_sys::platform::Access;
use waitfold_sys::platform::process;
use waitfold_sys::platform::relay::{self, Destination, Exit, Keep, KillRequest, Killer, OnStop};
use waitfold_sys::platform::signals;
use waitfold_sys::shell;
use waitfold_sys::trace::Trace;
use waitfold_wait::App;

use super::control::KILL_GRACE;
use super::output::Writer;
use super::starts::Claim;
use super::{FOLDER, JOB_VARIABLE, KILL, STOPPING, UNSENT, file_name, lease_of, naming, retention, run_subject};
use crate::callers;

/// The command is not kept waiting long for the store.
const START_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(250);
/// After this long the start goes to the outbox, where a wait sees it before taking an earlier run for it.
const FIRST_TRY: Duration = Duration::from_millis(100);
/// Enough to reach the shell or the host through build tools that run each other.
const ANCESTORS_KEPT: usize = 32;
const ID_LENGTH: usize = 8;
/// A job that prints more than this has the total of all logs checked.
const LARGE_OUTPUT: u64 = 4 << 20;

/// What the wrapper of a detached job prints, once the job is on the log and its command has started.
#[derive(Serialize, Deserialize)]
pub struct Started {
    pub id: String,
    pub name: String,
    /// Why the command could not be started. The job's record tells of that too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// How a job's command is run.
pub struct Options {
    pub destination: Destination,
    pub timeout: Option<Span>,
    /// The job ends when its starter does, unless it is released.
    pub is_tethered: bool,
}

pub struct Finished {
    pub exit: Exit,
    pub end: End,
}

pub fn new_id() -> String {
    format!("j{}", waitfold_sys::random_id(ID_LENGTH - 1))
}

/// Ends the job as `waitfold kill` would, if `is_due` returns true. That runs on a thread of its own, and may block.
fn end_if(kill: Killer, is_due: impl FnOnce() -> bool + Send + 'static) {
    let end = move || {
        if is_due() {
            kill(KillRequest::Ask);
            std::thread::sleep(KILL_GRACE.duration());
            kill(KillRequest::Force);
        }
    };
    std::thread::Builder::new().spawn(end).or_trace("watch over the job");
}

pub struct Wrapper<'a> {
    app: &'a App,
    pub job: Job,
    output: Writer,
    lease: Option<Lease>,
    kill_requests: Option<File>,
    is_registered: bool,
    /// Its start is waiting in the outbox, or has been delivered from there.
    is_in_outbox: bool,
}

impl<'a> Wrapper<'a> {
    /// `argv` only describes the job.
    pub fn new(app: &'a App, caller: &Caller, name: Option<String>, argv: &[String]) -> Result<Self> {
        let name = name.unwrap_or_else(|| redact::program(argv));
        limits::check_name("--name", &name)?;
        let job = Job {
            id: new_id(),
            name,
            command: redact::summary(argv),
            project: super::project(&app.store, &app.env.cwd),
            started_at: Timestamp::now(),
            wrapper: super::processes::own_identity(),
            starter: Starter {
                caller: callers::identify(caller),
                ancestors: process::ancestors().take(ANCESTORS_KEPT).map(|process| process.identity()).collect(),
                is_orphan: shell::has_lost_starter(),
                is_typed: shell::is_typed(),
                is_background: signals::is_in_background(),
                is_piped: false,
                replaces: false,
                folder: app.env.cwd.clone(),
                command: CommandHash::of(argv),
                call: None,
            },
            end: None,
            native: None,
        };
        Ok(Self {
            app,
            job,
            output: Writer::default(),
            lease: None,
            kill_requests: None,
            is_registered: false,
            is_in_outbox: false,
        })
    }

    /// Records the job's start. If that fails, the command can still be run.
    pub fn register(&mut self) -> Result<()> {
        // Check that the job can be encoded before creating any of its files.
        Draft::new(run_subject(&self.job.id), &self.job)?;
        let mut create_files = || -> io::Result<()> {
            let folder = self.app.store.data_folder(FOLDER, Access::Write)?;
            self.lease = Some(Lease::hold(&self.app.store, lease_of(&self.job.id))?);
            self.output = Writer::create(&self.app.store, &self.job.id)?;
            self.kill_requests = folder.create_pipe(&file_name(&self.job.id, KILL)).or_trace("make the pipe for kill");
            Ok(())
        };
        create_files().context(|| {
            format!("cannot write to {}", self.app.store.data_path(FOLDER).unwrap_or_default().display())
        })?;
        let store = &self.app.store;
        let claim = Claim::find(store, &self.job.name, &mut self.job.starter).or_trace("find the job's announcement");
        let recorded = match self.append_start() {
            Err(error) if error.is_transient() => self.keep_start().and_then(|()| self.deliver_start()),
            appended => appended,
        };
        self.is_registered = recorded.is_ok();
        if let Some(claim) = claim.flatten().filter(|_| self.is_registered) {
            claim.take(store, START_TIMEOUT).or_trace("remove the job's announcement");
        }
        recorded
    }

    fn append_start(&self) -> Result<()> {
        // Earlier runs must get their names before this one does.
        UNSENT.flush(&self.app.store, FIRST_TRY);
        let subject = run_subject(&self.job.id);
        let drafts = [Draft::new(subject.clone(), &self.job)?, naming(&self.job)?, live::entry(&subject)];
        self.app.store.append(&drafts, FIRST_TRY).map(drop)
    }

    fn keep_start(&mut self) -> Result<()> {
        let in_order_of_starts = format!("{}-{}", self.job.started_at.as_microsecond(), self.job.id);
        UNSENT.add(&self.app.store, &in_order_of_starts, &self.job)?;
        self.is_in_outbox = true;
        Ok(())
    }

    fn deliver_start(&self) -> Result<()> {
        super::store_what_is_missing(&self.app.store, &self.job, START_TIMEOUT)?;
        UNSENT.flush(&self.app.store, FIRST_TRY);
        Ok(())
    }

    /// Runs `command` with our own input and signals, and records how it ends. `on_start` is called once it
    /// runs.
    pub fn run(mut self, mut command: Command, options: &Options, on_start: impl FnOnce()) -> Finished {
        command.env(JOB_VARIABLE, &self.job.id);
        let output = Arc::new(Mutex::new(std::mem::take(&mut self.output)));
        let kept = output.clone();
        let keep: Keep = Arc::new(move |bytes| lock(&kept).write(bytes));
        let relayed = relay::Options {
            mark: Some(relay::Mark { variable: JOB_VARIABLE, value: self.job.id.clone() }),
            destination: options.destination,
            kill_requests: self.kill_requests.take(),
            keep,
            on_stop: self.stop_marker(),
        };
        let is_overdue = Arc::new(AtomicBool::new(false));
        let watch_over = |kill: Killer| {
            if let Some(timeout) = options.timeout {
                let is_overdue = is_overdue.clone();
                end_if(kill.clone(), move || {
                    std::thread::sleep(timeout.duration());
                    is_overdue.store(true, Ordering::SeqCst);
                    true
                });
            }
            if options.is_tethered {
                end_if(kill, || !Tether::is_released());
            }
            on_start();
        };
        let exit = std::thread::scope(|scope| {
            let (_running, ended) = mpsc::channel();
            if self.lease.is_some() && !self.is_registered {
                std::thread::Builder::new()
                    .spawn_scoped(scope, || self.register_late(ended))
                    .or_trace("keep trying to record the job");
            }
            relay::run(command, relayed, watch_over)
        });
        let output = lock(&output);
        let end = End {
            at: Timestamp::now(),
            exit_code: exit.code,
            was_killed: exit.was_killed,
            bytes: output.printed,
            output: output.excerpt(exit.code != 0 || exit.was_killed),
            left_running: super::processes::shortlist(&exit.left_running),
            leftovers: super::processes::identities(&exit.left_running),
            timed_out_after: options.timeout.filter(|_| exit.was_killed && is_overdue.load(Ordering::SeqCst)),
        };
        self.finish(end.clone());
        Finished { exit, end }
    }

    /// Records that the command will not be run.
    pub fn abandon(mut self, exit_code: i32, error: &Error) {
        self.finish(End { at: Timestamp::now(), exit_code, output: format!("waitfold: {error}"), ..End::default() });
    }

    fn finish(&mut self, end: End) {
        let printed = end.bytes;
        self.job.end = Some(end);
        if self.lease.is_some() {
            self.record_end(printed);
        }
    }

    fn stop_marker(&self) -> OnStop {
        let store = self.app.store.clone();
        let name = file_name(&self.job.id, STOPPING);
        let has_files = self.lease.is_some();
        Arc::new(move || {
            if has_files {
                let marker =
                    store.data_folder(FOLDER, Access::Write).and_then(|folder| folder.file(&name, Access::New));
                marker.or_trace("mark the job as stopping");
            }
        })
    }

    fn record_end(&mut self, printed: u64) {
        let App { store, env, .. } = self.app;
        let folder = store.data_folder(FOLDER, Access::Read);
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

    /// Retries the registration while the job runs. Until it succeeds, no other machine knows of the job.
    fn register_late(&mut self, ended: mpsc::Receiver<()>) {
        while !self.is_registered && ended.recv_timeout(RETRY) == Err(RecvTimeoutError::Timeout) {
            self.is_registered = self.deliver_start().or_trace("record the job").is_some();
        }
    }
}

impl Drop for Wrapper<'_> {
    /// Removes the files of a job that was never stored, since pruning finds files only through the log.
    fn drop(&mut self) {
        if self.lease.is_some() && !self.is_registered && !self.is_in_outbox {
            retention::remove_files(&self.app.store, &self.job.id);
        }
    }
}
