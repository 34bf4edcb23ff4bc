//! The log, and the side folder on this machine that holds the bell files, the outboxes and the locks.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use waitfold_core::error::Context;
use waitfold_core::liveness::Life;
use waitfold_core::{Cursor, Error, ErrorKind, Result, span, text};
use waitfold_sys::backoff::Backoff;
use waitfold_sys::clock::{Clock, SystemClock};
use waitfold_sys::diagnostics::LOG_VARIABLE;
use waitfold_sys::env::WRITABLE_VARIABLE;
use waitfold_sys::paths::Repository;
use waitfold_sys::platform::{Access, Folder, Lock, process};
use waitfold_sys::trace::Trace;
use waitfold_sys::{Env, lock};

use crate::log::memory::MemoryLog;
use crate::log::nats::{Address, LOGIN_VARIABLE, Nats};
use crate::log::sqlite::Sqlite;
use crate::log::{Draft, Log, Shared};

/// The variable that gives a helper the login to the store. A program that the helper runs must not see it.
pub const SECRET_VARIABLE: &str = LOGIN_VARIABLE;
/// How long a command waits for a busy store.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// Maintenance is due once in this many events.
const MAINTAIN_EVERY: Cursor = 256;
/// Between the tries of an update that another writer got ahead of.
const CONFLICT_RETRIES: Backoff = Backoff::new(Duration::from_micros(100), Duration::from_millis(10));
const MOST_UNREADABLE: usize = 8;
const LOCKS: &str = "locks";
const CLOCK_TRUSTED_FOR: Duration = Duration::from_secs(60);

struct Backend {
    log: Box<dyn Log>,
    side_folder: PathBuf,
    machine: OnceLock<String>,
    clock_lead: Mutex<Option<(Instant, SignedDuration)>>,
    /// What heartbeats said a moment ago, by name.
    recent_lives: Mutex<HashMap<String, (Instant, Life)>>,
    is_maintenance_due: AtomicBool,
    unreadable: Mutex<Vec<Error>>,
}

impl Backend {
    fn new(log: impl Log + 'static, side_folder: PathBuf) -> Self {
        Self {
            log: Box::new(log),
            side_folder,
            machine: OnceLock::new(),
            clock_lead: Mutex::default(),
            recent_lives: Mutex::default(),
            is_maintenance_due: AtomicBool::new(false),
            unreadable: Mutex::default(),
        }
    }

    fn locate(env: &Env, db: Option<&Path>) -> Result<Self> {
        let nowhere = |cause| Error::new(format_args!("there is no place for the store: {cause}; pass --db"));
        let given = db.or(env.var("WAITFOLD_DB").map(Path::new));
        if let Some(address) = given.and_then(|given| Address::parse(&given.to_string_lossy(), env)).transpose()? {
            let side_folder = address.side_folder(env)?;
            return Ok(Self::new(Nats::new(address), side_folder));
        }
        let path = given.map_or_else(|| env.default_store(), |path| env.absolute(path)).map_err(nowhere)?;
        let path: PathBuf = path.components().collect();
        let side_folder = path.with_added_extension("d");
        Ok(Self::new(Sqlite::new(&path, &side_folder), side_folder))
    }
}

/// A handle to the store. If its location cannot be resolved, only the calls that need the store fail.
#[derive(Clone)]
pub struct Store {
    backend: Result<Arc<Backend>>,
    clock: Arc<dyn Clock>,
}

impl Store {
    pub fn locate(env: &Env, db: Option<&Path>) -> Self {
        Self { backend: Backend::locate(env, db).map(Arc::new), clock: Arc::new(SystemClock) }
    }

    /// For tests that simulate time. Locks and job logs still need a folder.
    pub fn in_memory(side_folder: &Path, clock: Arc<dyn Clock>) -> Self {
        Self::with_log(MemoryLog::new(clock.clone()), side_folder, clock)
    }

    pub fn with_log(log: impl Log + 'static, side_folder: &Path, clock: Arc<dyn Clock>) -> Self {
        Self { backend: Ok(Arc::new(Backend::new(log, side_folder.into()))), clock }
    }

    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.clock
    }

    fn backend(&self) -> Result<&Backend> {
        self.backend.as_deref().map_err(Clone::clone)
    }

    pub fn log(&self) -> Result<&dyn Log> {
        Ok(&*self.backend()?.log)
    }

    /// Appends as [`Log::append`] does. `patience` is for a store that is busy or away: the round trip to a server that
    /// answers comes on top.
    pub fn append(&self, drafts: &[Draft], patience: Duration) -> Result<Option<Cursor>> {
        let appended =
            self.log()?.append(drafts, patience + self.shared().map_or(Duration::ZERO, Shared::network_allowance))?;
        tracing::debug!(subject = drafts.last().map(|draft| draft.subject.as_str()), cursor = appended, "append");
        if appended.is_some_and(|cursor| cursor % MAINTAIN_EVERY < drafts.len() as Cursor) {
            self.request_maintenance();
        }
        Ok(appended)
    }

    /// Appends one event whatever came before it.
    pub fn publish(&self, draft: Draft) -> Result<Cursor> {
        self.append(&[Draft { expected: None, ..draft }], PATIENCE)?
            .ok_or_else(|| Error::new("the store refused the event"))
    }

    /// Compare-and-append. `attempt` reads the log, and gives drafts that expect what it read. It runs again until no
    /// other writer comes between. The result is its value and the last draft's cursor, if there was any draft.
    pub fn update<T, E: From<Error>>(
        &self,
        patience: Duration,
        mut attempt: impl FnMut() -> Result<(T, Vec<Draft>), E>,
    ) -> Result<(T, Option<Cursor>), E> {
        let began = Instant::now();
        let mut backoff = CONFLICT_RETRIES;
        loop {
            let (value, drafts) = attempt()?;
            if drafts.is_empty() {
                return Ok((value, None));
            }
            if let Some(cursor) = self.append(&drafts, patience.saturating_sub(began.elapsed()))? {
                return Ok((value, Some(cursor)));
            }
            if began.elapsed() > patience {
                return Err(Error::new("others kept changing the same record").transient().into());
            }
            backoff.sleep();
        }
    }

    /// For a listing, in which one unreadable record must not hide the rest. Its error is kept for [`Self::take_unreadable`].
    pub fn skip_unreadable<T>(&self, read: Result<T>) -> Result<Option<T>> {
        match read {
            Err(error) if matches!(error.kind, ErrorKind::Damaged | ErrorKind::NewerFormat) => {
                tracing::warn!("{error}");
                let mut unreadable = lock(&self.backend()?.unreadable);
                if unreadable.len() < MOST_UNREADABLE && !unreadable.contains(&error) {
                    unreadable.push(error);
                }
                Ok(None)
            }
            read => read.map(Some),
        }
    }

    /// What the listings since the last call have left out. Whoever shows a listing shows these too.
    pub fn take_unreadable(&self) -> Vec<Error> {
        self.backend().map_or(Vec::new(), |backend| std::mem::take(&mut lock(&backend.unreadable)))
    }

    pub fn request_maintenance(&self) {
        if let Ok(backend) = self.backend() {
            backend.is_maintenance_due.store(true, Ordering::Relaxed);
        }
    }

    pub fn take_maintenance_request(&self) -> bool {
        self.backend().is_ok_and(|backend| backend.is_maintenance_due.swap(false, Ordering::Relaxed))
    }

    /// No call to a server goes on past `deadline`, reads included, for the rest of this process.
    pub fn finish_by(&self, deadline: Instant) {
        if let Some(shared) = self.shared() {
            shared.finish_by(deadline);
        }
    }

    pub fn has_login_in_address(&self) -> bool {
        self.shared().is_some_and(|shared| shared.login().is_some())
    }

    /// Runs this program again, on the same store.
    pub fn helper_command(&self, env: &Env) -> Result<Command> {
        let mut command = Command::new(process::own_program().context(|| "cannot find our own program")?);
        command.arg("--db").arg(self.log()?.location());
        // A helper may work in another folder.
        command.envs(env.path(LOG_VARIABLE).map(|path| (LOG_VARIABLE, path)));
        if let Some(places) = &env.writable {
            command.env(WRITABLE_VARIABLE, serde_json::to_string(places).context(|| "cannot name the project")?);
        }
        // Pass the login in the environment, since any user can read arguments.
        command.envs(self.shared().and_then(Shared::login).map(|login| (LOGIN_VARIABLE, login)));
        Ok(command)
    }

    /// Takes the lock of this name without waiting. Nothing if another process has it.
    pub fn try_lock(&self, name: &str) -> io::Result<Option<File>> {
        let file = self.side_folder(LOCKS, Access::Write)?.file(name, Access::Write)?;
        match Lock::Exclusive.try_take(&file) {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }

    pub fn side_path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.backend()?.side_folder.join(name))
    }

    pub fn side_folder(&self, name: &str, access: Access) -> io::Result<Folder> {
        Folder::open(&self.backend().map_err(io::Error::other)?.side_folder, access)?.folder(name, access)
    }

    /// Nothing if only this machine uses the store.
    pub fn shared(&self) -> Option<&dyn Shared> {
        self.log().ok()?.shared()
    }

    pub fn recent_lives(&self) -> Option<&Mutex<HashMap<String, (Instant, Life)>>> {
        Some(&self.backend().ok()?.recent_lives)
    }

    /// Tells this machine from the others that share the store.
    pub fn machine(&self) -> Option<&str> {
        self.shared()?;
        Some(self.backend().ok()?.machine.get_or_init(|| {
            // Neither source is unique alone: clones of one image share a name, and machines with one home share a side
            // folder.
            let token = self
                .machine_token()
                .or_trace("read this machine's token")
                .unwrap_or_else(|| waitfold_sys::random_id(16));
            format!("{:x}", text::fingerprint(&(token + process::machine()).into_bytes()))
        }))
    }

    fn machine_token(&self) -> io::Result<String> {
        let mut file = self.side_folder(LOCKS, Access::Write)?.file("machine", Access::Write)?;
        Lock::Exclusive.take(&file)?;
        let mut token = io::read_to_string(Read::take(&file, 64))?;
        if token.is_empty() {
            token = waitfold_sys::random_id(16);
            io::Write::write_all(&mut file, token.as_bytes())?;
        }
        Ok(token)
    }

    /// Whether something that names `machine` as its origin comes from another one.
    pub fn is_foreign(&self, machine: Option<&str>) -> bool {
        self.machine().is_some_and(|ours| machine != Some(ours))
    }

    /// What all users of the store call `repository`: on one machine its path, and among several its remote if it has one.
    pub fn name_of(&self, repository: &Repository) -> String {
        let remote = self.shared().and_then(|_| repository.remote_name());
        remote.unwrap_or_else(|| repository.shared.to_string_lossy().into())
    }

    /// How far the clock that stamps the events is ahead of ours.
    pub fn clock_lead(&self) -> SignedDuration {
        let (Some(shared), Ok(backend)) = (self.shared(), self.backend()) else { return SignedDuration::ZERO };
        let mut known = lock(&backend.clock_lead);
        if known.is_none_or(|(at, _)| at.elapsed() > CLOCK_TRUSTED_FOR)
            && let Some(time) = shared.time().or_trace("ask the server's time")
        {
            *known = Some((Instant::now(), time.duration_since(Timestamp::now())));
        }
        known.map_or(SignedDuration::ZERO, |(_, lead)| lead)
    }

    /// The time by the clock that stamps the events.
    pub fn now(&self) -> Timestamp {
        let lead = self.clock_lead();
        span::shifted(self.clock.now(), lead)
    }

    /// A time by the clock that stamps the events, as our own clock has it.
    pub fn local_time(&self, stamped: Timestamp) -> Timestamp {
        span::shifted(stamped, -self.clock_lead())
    }
}
