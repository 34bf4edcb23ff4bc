//! Opening the file: racing with other first openers, read-only in a sandbox, on a network home, or after it was deleted.

use std::fs::{self, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use waitfold_core::{Error, Result};
use waitfold_sys::backoff::Backoff;
use waitfold_sys::platform::{self, Lock, Stamp};
use waitfold_sys::trace::Trace;
use waitfold_sys::{lock, paths};

use super::schema;

/// Readers are held up only while a store is being created or recovered.
const READ_PATIENCE: Duration = Duration::from_millis(500);
/// Retries take processor time from the writer that holds the lock, so the pause grows. It stays short, or the longest
/// waiters would have the least chance.
const RETRIES: Backoff = Backoff::new(Duration::from_millis(1), Duration::from_millis(25));
/// Each process that finds the store unopened replays the whole WAL, so it is kept short.
const LONGEST_WAL: u64 = 256 * 1024;
const IDLE_CONNECTIONS: usize = 4;
/// A newer release may migrate a store that we have open. Each write checks for that, and reads do this often.
const CHECK_VERSION_EVERY: Duration = Duration::from_secs(1);

pub enum DbError {
    Sqlite(rusqlite::Error),
    Io(io::Error),
    Other(String),
}

impl From<rusqlite::Error> for DbError {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Sqlite(cause)
    }
}

impl From<io::Error> for DbError {
    fn from(cause: io::Error) -> Self {
        Self::Io(cause)
    }
}

impl DbError {
    fn code(&self) -> Option<ErrorCode> {
        if let Self::Sqlite(cause) = self { cause.sqlite_error_code() } else { None }
    }

    fn is_busy(&self) -> bool {
        matches!(
            self.code(),
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked | ErrorCode::FileLockingProtocolFailed)
        ) || matches!(self, Self::Io(cause) if cause.kind() == ErrorKind::WouldBlock)
    }

    fn is_read_only(&self) -> bool {
        let is_denied =
            |cause: &io::Error| matches!(cause.kind(), ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied);
        matches!(self.code(), Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen))
            || matches!(self, Self::Io(cause) if is_denied(cause))
    }

    fn explain(self, path: &Path) -> Error {
        // SQLite does not say why it cannot open a file. It needs up to four descriptors, as two pipes do.
        if self.code() == Some(ErrorCode::CannotOpen)
            && let Err(shortage) = io::pipe().and_then(|_first| io::pipe())
        {
            return Self::Io(shortage).explain(path);
        }
        let fix = match self.code() {
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => "; move it away, and a new one is made",
            _ if self.is_read_only() => "; in a sandbox, use the MCP tools, or run waitfold setup outside it",
            _ => "",
        };
        let cause: &dyn std::fmt::Display = match &self {
            Self::Sqlite(cause) => cause,
            Self::Io(cause) => cause,
            Self::Other(cause) => cause,
        };
        let error = Error::new(format_args!("cannot use the store {}: {cause}{fix}", path.display()));
        if self.is_busy() { error.transient() } else { error }
    }
}

struct Open {
    connection: Connection,
    /// The identity of the open file. `None` if the connection cannot see later writes, and so must not be reused.
    identity: Option<u64>,
    checked_at: Instant,
}

impl Open {
    fn new(connection: Connection, identity: Option<u64>) -> Self {
        Self { connection, identity, checked_at: Instant::now() }
    }
}

pub struct Pool {
    pub path: PathBuf,
    idle: Mutex<Vec<Open>>,
}

impl Pool {
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), idle: Mutex::default() }
    }

    /// A store that does not exist reads as empty.
    pub fn read<T: Default>(&self, query: impl Fn(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.run(false, READ_PATIENCE, query).map(Option::unwrap_or_default)
    }

    pub fn write<T: Default>(
        &self,
        patience: Duration,
        change: impl Fn(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let written = self.run(true, patience, |connection| {
            let written = change(connection)?;
            if self.sibling("-wal").metadata().is_ok_and(|wal| wal.len() > LONGEST_WAL) {
                // If readers are in the way, a later writer does it.
                connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").or_trace("checkpoint the WAL");
            }
            Ok(written)
        });
        written.map(Option::unwrap_or_default)
    }

    /// SQLite's own busy handler is not used: it is skipped in some races, and its long sleeps starve a writer.
    fn run<T>(
        &self,
        creates: bool,
        patience: Duration,
        work: impl Fn(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        let began = Instant::now();
        let mut backoff = RETRIES;
        let mut held = None;
        let done = loop {
            let mut attempt = || {
                if held.is_none() {
                    held = self.connection(creates)?;
                }
                Ok::<_, DbError>(held.as_mut().map(|open| work(&mut open.connection)).transpose()?)
            };
            match attempt() {
                Err(error) if error.is_busy() && began.elapsed() < patience => {
                    backoff.sleep();
                }
                done => break done,
            }
        };
        let is_sound = done.as_ref().err().is_none_or(DbError::is_busy);
        let done = done.map_err(|error| error.explain(&self.path));
        let mut idle = lock(&self.idle);
        let has_room = idle.len() < IDLE_CONNECTIONS;
        idle.extend(held.filter(|open| has_room && is_sound && open.identity.is_some()));
        done
    }

    fn sibling(&self, suffix: &str) -> PathBuf {
        let mut path = self.path.clone().into_os_string();
        path.push(suffix);
        path.into()
    }

    fn connection(&self, creates: bool) -> Result<Option<Open>, DbError> {
        let mut idle = lock(&self.idle);
        let metadata = match self.path.symlink_metadata() {
            Err(cause) if cause.kind() == ErrorKind::NotFound && !creates => return Ok(None),
            Err(cause) if cause.kind() == ErrorKind::NotFound => self.create()?,
            found => found?,
        };
        if !metadata.is_file() {
            return Err(DbError::Other("it is a link or a folder, not a plain file".into()));
        }
        let identity = Some(Stamp::completing(&self.path, &metadata)?.identity);
        idle.retain(|open| open.identity == identity);
        let kept = idle.pop();
        drop(idle);
        if let Some(mut open) = kept {
            if creates || open.checked_at.elapsed() > CHECK_VERSION_EVERY {
                schema::own_version(&open.connection)?;
                open.checked_at = Instant::now();
            }
            return Ok(Some(open));
        }

        let folder = paths::real(self.path.parent().unwrap_or(&self.path));
        let real = folder.join(self.path.file_name().unwrap_or_default());
        match open(&real, creates, || platform::is_remote(&folder)) {
            // With no WAL the file is complete, but SQLite can open it normally only if it may create a WAL.
            Err(error) if error.is_read_only() && !creates && !self.sibling("-wal").exists() => {
                let mut address = url::Url::from_file_path(&real).map_err(|()| error)?;
                address.set_query(Some("immutable=1"));
                let connection = Connection::open_with_flags(
                    address.as_str(),
                    OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NOFOLLOW,
                )?;
                Ok((schema::version(&connection)? == schema::VERSION).then_some(Open::new(connection, None)))
            }
            opened => Ok(opened?.map(|connection| Open::new(connection, identity))),
        }
    }

    /// Creates the file for its owner only. SQLite would let everyone read it.
    fn create(&self) -> io::Result<fs::Metadata> {
        let folder = self.path.parent().unwrap_or(&self.path);
        platform::create_private_folders(folder)?;
        // A deleted store may have left its WAL and index, still in use, and SQLite would take them for the new one's.
        // Creators take turns, or one could remove what another has just made.
        let turn = platform::open_folder_lock(folder);
        match turn.as_ref().map(|turn| Lock::Exclusive.try_take(turn)) {
            Ok(Err(TryLockError::WouldBlock)) => return Err(ErrorKind::WouldBlock.into()),
            Ok(Ok(())) if self.path.symlink_metadata().is_err() => {
                ["-wal", "-shm"].into_iter().for_each(|suffix| drop(fs::remove_file(self.sibling(suffix))));
            }
            _ => {}
        }
        match platform::create_private_file(&self.path) {
            Err(cause) if cause.kind() != ErrorKind::AlreadyExists => Err(cause),
            _ => self.path.symlink_metadata(),
        }
    }
}

fn open(path: &Path, creates: bool, is_remote: impl Fn() -> bool) -> Result<Option<Connection>, DbError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX | OpenFlags::SQLITE_OPEN_NOFOLLOW;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(Duration::ZERO)?;
    // The WAL and its index stay, which saves each hook a checkpoint and lets a sandboxed reader in.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    // Otherwise a statement is compiled again each time that its limit is bound.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    let version = schema::version(&connection)?;
    if version == 0 && !creates {
        return Ok(None);
    }
    // On macOS a plain sync stops at the drive's cache, and only `fullfsync` makes a commit survive power loss.
    // Keep the page cache small: rereading a page costs less than allocating memory for it.
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_size = 24")?;
    if version == 0 {
        // WAL needs memory that all writers share, and corrupts a file that machines share.
        connection.pragma_update(None, "journal_mode", if is_remote() { "DELETE" } else { "WAL" })?;
    }
    if version < schema::VERSION {
        schema::migrate(&mut connection)?;
    }
    Ok(Some(connection))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wal_is_used_except_on_a_network_file_system() {
        for (is_remote, expected) in [(false, "wal"), (true, "delete")] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let Ok(Some(connection)) = open(&paths::real(file.path()), true, || is_remote) else {
                panic!("cannot open")
            };
            assert_eq!(
                connection.pragma_query_value(None, "journal_mode", |row| row.get::<_, String>(0)).unwrap(),
                expected
            );
        }
    }

    #[test]
    fn the_linked_sqlite_is_past_the_wal_reset_race() {
        assert!(rusqlite::version_number() >= 3_051_003);
    }
}
