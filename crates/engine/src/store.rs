//! The log, and the folder on this machine that holds the bell, the spool and the locks.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use waitfold_core::{Cursor, Error, Result, text};

use crate::log::nats::{Address, Nats};
use crate::log::sqlite::Sqlite;
use crate::log::{Draft, Log, Shared};
use crate::paths::Repository;
use crate::platform::{Access, Folder, Lock, process};
use crate::{Env, heartbeat, lock, retention};

/// How long a command waits for a busy store.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// About one append in this many also prunes.
const PRUNE_EVERY: u32 = 64;
const CLOCK_TRUSTED_FOR: Duration = Duration::from_secs(60);

struct Place {
    log: Box<dyn Log>,
    side_folder: PathBuf,
    machine: OnceLock<String>,
    clock_lead: Mutex<Option<(Instant, SignedDuration)>>,
    findings: heartbeat::Findings,
}

impl Place {
    fn new(log: impl Log + 'static, side_folder: PathBuf) -> Self {
        let (machine, clock_lead, findings) = Default::default();
        Self { log: Box::new(log), side_folder, machine, clock_lead, findings }
    }

    fn locate(env: &Env, db: Option<&Path>) -> Result<Self> {
        let nowhere = |cause| Error::new(format_args!("there is no place for the store: {cause}; pass --db"));
        let given = db.or(env.var("WAITFOLD_DB").map(Path::new));
        if let Some(address) = given.and_then(|given| Address::parse(&given.to_string_lossy(), env)).transpose()? {
            let side_folder = address.side_folder(env)?;
            return Ok(Self::new(Nats::new(address), side_folder));
        }
        let path = given.map_or_else(|| Store::default_path(env), |path| env.absolute(path)).map_err(nowhere)?;
        let path: PathBuf = path.components().collect();
        let side_folder = path.with_added_extension("d");
        Ok(Self::new(Sqlite::new(&path, &side_folder), side_folder))
    }
}

/// Where there is no place for a store, only the requests that need one fail.
#[derive(Clone)]
pub struct Store(Result<Arc<Place>>);

impl Store {
    pub fn locate(env: &Env, db: Option<&Path>) -> Self {
        Self(Place::locate(env, db).map(Arc::new))
    }

    pub fn default_path(env: &Env) -> Result<PathBuf> {
        Ok(env.xdg("XDG_STATE_HOME", ".local/state")?.join("waitfold/events.sqlite3"))
    }

    fn place(&self) -> Result<&Place> {
        self.0.as_deref().map_err(Clone::clone)
    }

    pub fn log(&self) -> Result<&dyn Log> {
        Ok(&*self.place()?.log)
    }

    /// Appends as [`Log::append`] does, and now and then prunes old history. `patience` is for a store that is busy or
    /// away: the journey to a server that answers comes on top.
    pub fn append(&self, drafts: &[Draft], patience: Duration) -> Result<Option<Cursor>> {
        let appended = self.log()?.append(drafts, patience + self.shared().map_or(Duration::ZERO, Shared::journey))?;
        if appended.is_some() && fastrand::u32(..PRUNE_EVERY) == 0 {
            if self.shared().is_none() {
                retention::tidy(self);
            } else {
                // It takes many round trips, so only the processes that stay will get through it.
                let store = self.clone();
                let _ = std::thread::Builder::new().name("tidy".into()).spawn(move || retention::tidy(&store));
            }
        }
        Ok(appended)
    }

    /// Appends one event whatever came before it.
    pub fn publish(&self, draft: Draft) -> Result<Cursor> {
        self.append(&[Draft { expected: None, ..draft }], PATIENCE).map(Option::unwrap_or_default)
    }

    pub fn side_path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.place()?.side_folder.join(name))
    }

    pub fn side_folder(&self, name: &str, access: Access) -> io::Result<Folder> {
        Folder::open(&self.place().map_err(io::Error::other)?.side_folder, access)?.folder(name, access)
    }

    /// Nothing if only this machine uses the store.
    pub fn shared(&self) -> Option<&dyn Shared> {
        self.log().ok()?.shared()
    }

    pub(crate) fn findings(&self) -> Option<&heartbeat::Findings> {
        Some(&self.place().ok()?.findings)
    }

    /// Tells this machine from the others that share the store.
    pub fn machine(&self) -> Option<&str> {
        self.shared()?;
        Some(self.place().ok()?.machine.get_or_init(|| {
            // Clones of one image have the same name, and machines with one home have the same side folder.
            let token = self.machine_token().unwrap_or_else(|_| crate::random_id(16));
            format!("{:x}", text::fingerprint(&(token + process::machine()).into_bytes()))
        }))
    }

    fn machine_token(&self) -> io::Result<String> {
        let mut file = self.side_folder("locks", Access::Write)?.file("machine", Access::Write)?;
        Lock::Exclusive.take(&file)?;
        let mut token = io::read_to_string(Read::take(&file, 64))?;
        if token.is_empty() {
            token = crate::random_id(16);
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
        let (Some(shared), Ok(place)) = (self.shared(), self.place()) else { return SignedDuration::ZERO };
        let mut known = lock(&place.clock_lead);
        if known.is_none_or(|(at, _)| at.elapsed() > CLOCK_TRUSTED_FOR)
            && let Ok(time) = shared.time()
        {
            *known = Some((Instant::now(), time.duration_since(Timestamp::now())));
        }
        known.map_or(SignedDuration::ZERO, |(_, lead)| lead)
    }

    /// The time by the clock that stamps the events.
    pub fn now(&self) -> Timestamp {
        let lead = self.clock_lead();
        waitfold_core::span::shifted(Timestamp::now(), lead)
    }
}
