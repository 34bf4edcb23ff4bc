//! The wrapper around a job.

use std::fs::File;
use std::io;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use waitfold_core::error::Context;
use waitfold_core::jobs::{End, Job};
use waitfold_core::{Result, limits, redact};

use super::output::Writer;
use super::{FOLDER, KILL, LOCK, file_name, run_subject};
use crate::heartbeat::Heartbeat;
use crate::platform::relay::{self, Exit, Keep};
use crate::platform::{Access, Lock};
use crate::store::PATIENCE;
use crate::{Engine, lock};

/// The command is not kept waiting long for the store.
const START_PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(250);
const ID_LENGTH: usize = 8;

pub struct Wrapper<'a> {
    engine: &'a Engine,
    pub job: Job,
    output: Writer,
    lock: Option<File>,
    heartbeat: Option<Heartbeat>,
    kill_requests: Option<File>,
    is_registered: bool,
}

impl<'a> Wrapper<'a> {
    /// `argv` only describes the job.
    pub fn new(engine: &'a Engine, name: Option<String>, argv: &[String]) -> Result<Self> {
        let name = name.unwrap_or_else(|| redact::program(argv));
        limits::check_name("--name", &name)?;
        let job = Job {
            id: format!("j{}", crate::random_id(ID_LENGTH - 1)),
            name,
            command: redact::summary(argv),
            project: super::project(&engine.store, &engine.env.cwd),
            started_at: Timestamp::now(),
            end: None,
        };
        Ok(Self {
            engine,
            job,
            output: Writer::default(),
            lock: None,
            heartbeat: None,
            kill_requests: None,
            is_registered: false,
        })
    }

    /// Makes the job known. If that fails, the command can still be run.
    pub fn register(&mut self) -> Result<()> {
        let mut create_files = || -> io::Result<()> {
            let folder = self.engine.store.side_folder(FOLDER, Access::Write)?;
            Lock::Exclusive.take(self.lock.insert(folder.file(&file_name(&self.job.id, LOCK), Access::New)?))?;
            self.output = Writer::create(&self.engine.store, &self.job.id)?;
            self.kill_requests = folder.create_pipe(&file_name(&self.job.id, KILL)).ok();
            Ok(())
        };
        create_files().context(|| {
            format!("cannot write to {}", self.engine.store.side_path(FOLDER).unwrap_or_default().display())
        })?;
        self.heartbeat = Heartbeat::start(&self.engine.store, &self.job.id);
        self.record(START_PATIENCE)
    }

    fn record(&mut self, patience: Duration) -> Result<()> {
        let drafts = super::drafts(&self.job);
        self.engine.store.append(if self.is_registered { &drafts[..1] } else { &drafts }, patience)?;
        self.is_registered = true;
        Ok(())
    }

    /// Runs `command` with our own input, output and signals, and records how it ends.
    pub fn run(mut self, command: Command) -> Exit {
        let output = Arc::new(Mutex::new(std::mem::take(&mut self.output)));
        let (kept, kill_requests) = (output.clone(), self.kill_requests.take());
        let keep: Keep = Arc::new(move |bytes| lock(&kept).write(bytes));
        let exit = std::thread::scope(|scope| {
            let (_running, ended) = mpsc::channel();
            if self.lock.is_some() && !self.is_registered {
                let _ = std::thread::Builder::new().spawn_scoped(scope, || self.register_late(ended));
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
        });
        if let Ok(folder) = self.engine.store.side_folder(FOLDER, Access::Read) {
            let _ = folder.remove(&file_name(&self.job.id, KILL));
        }
        let has_other_way = self.is_registered || self.heartbeat.is_some();
        if self.lock.is_some() && self.record(if has_other_way { START_PATIENCE } else { PATIENCE }).is_err() {
            // Whoever finds the lock free reads it from there.
            self.lock.iter().for_each(|lock| _ = serde_json::to_writer(io::BufWriter::new(lock), &self.job.end));
            self.is_registered |= self.heartbeat.is_some() && super::unsent::add(self.engine, &self.job).is_ok();
        }
        exit
    }

    /// Until the job is on the log, its name means an earlier run.
    fn register_late(&mut self, ended: mpsc::Receiver<()>) {
        while ended.recv_timeout(RETRY) == Err(RecvTimeoutError::Timeout) && self.record(START_PATIENCE).is_err() {}
    }
}

impl Drop for Wrapper<'_> {
    /// Pruning finds a job's files through the log.
    fn drop(&mut self) {
        if self.lock.is_some() && !self.is_registered {
            super::forget(&self.engine.store, &run_subject(&self.job.id));
        }
    }
}
