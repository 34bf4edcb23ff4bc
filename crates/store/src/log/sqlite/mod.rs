//! The log in one SQLite file. No server runs: a writer rings bell files after its commit, and waiters watch those.

mod bells;
mod connection;
mod query;
mod schema;

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};
use waitfold_core::{Cursor, Result};

use self::connection::Pool;
use self::query::{COLUMNS, Direction, event, range_under, signed};
use super::{Draft, END, Event, Filter, Listener, Log, Notice, Subject};

pub struct Sqlite {
    pool: Pool,
    data_folder: PathBuf,
}

impl Sqlite {
    /// Nothing is opened until it is needed, and nothing is created until something is appended.
    pub fn new(path: &Path, data_folder: &Path) -> Self {
        Self { pool: Pool::new(path), data_folder: data_folder.into() }
    }

    fn select(&self, filter: Filter<'_>, direction: Direction, cursor: Cursor, limit: usize) -> Result<Vec<Event>> {
        self.pool.read(|connection| query::select(connection, filter, direction, cursor, limit))
    }
}

fn append_all(connection: &mut Connection, drafts: &[Draft]) -> rusqlite::Result<Option<Cursor>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let at = Timestamp::now().as_microsecond();
    for Draft { subject, body, expected } in drafts {
        if let Some(expected) = expected {
            let mut last = transaction.prepare_cached("SELECT max(seq) FROM events WHERE subject = ?")?;
            if last.query_row([subject.as_str()], |row| row.get::<_, Option<i64>>(0))?.unwrap_or(0) != signed(*expected)
            {
                return Ok(None);
            }
        }
        let topic = subject.topic().unwrap_or(subject.as_str());
        let mut insert =
            transaction.prepare_cached("INSERT INTO events (subject, topic, at, body) VALUES (?, ?, ?, ?)")?;
        insert.execute(params![subject.as_str(), topic, at, body])?;
    }
    let seq = transaction.last_insert_rowid() as Cursor;
    transaction.commit().map(|()| Some(seq))
}

impl Log for Sqlite {
    fn append(&self, drafts: &[Draft], patience: Duration) -> Result<Option<Cursor>> {
        self.pool.write(patience, |connection| {
            let appended = append_all(connection, drafts)?;
            if let Some(last) = appended {
                bells::ring(&self.data_folder, drafts, last);
            }
            Ok(appended)
        })
    }

    fn last(&self, subject: &Subject) -> Result<Option<Event>> {
        Ok(self.read_back(Filter::Only(subject), END, 1)?.pop())
    }

    fn count(&self, prefix: &Subject, limit: usize) -> Result<usize> {
        self.pool.read(|connection| Ok(query::count(connection, prefix, signed(limit as u64))? as usize))
    }

    fn last_each(&self, prefix: &Subject) -> Result<Vec<Event>> {
        let [first, end] = range_under(prefix);
        // One step down the index for each subject, however long its history.
        let sql = format!(
            "SELECT {COLUMNS} FROM events WHERE subject > ? AND subject < ? ORDER BY subject DESC, seq DESC LIMIT 1"
        );
        self.pool.read(|connection| {
            let snapshot = connection.transaction()?;
            let mut below = snapshot.prepare_cached(&sql)?;
            let mut found: Vec<Event> = Vec::new();
            while let Some(next) = below
                .query_row([&*first, found.last().map_or(&*end, |last| last.subject.as_str())], event)
                .optional()?
            {
                found.push(next);
            }
            Ok(found)
        })
    }

    fn read(&self, filter: Filter<'_>, after: Cursor, limit: usize) -> Result<Vec<Event>> {
        self.select(filter, Direction::Forward, after, limit)
    }

    fn read_back(&self, filter: Filter<'_>, before: Cursor, limit: usize) -> Result<Vec<Event>> {
        self.select(filter, Direction::Backward, before, limit)
    }

    fn changes(&self, after: Cursor, limit: usize) -> Result<Vec<(Cursor, Subject)>> {
        self.pool.read(|connection| {
            let mut select =
                connection.prepare_cached("SELECT seq, subject FROM events WHERE seq > ? ORDER BY seq LIMIT ?")?;
            let change = |row: &Row<'_>| Ok((row.get::<_, i64>(0)? as Cursor, Subject::from_stored(row.get(1)?)));
            select.query_map([signed(after), signed(limit as u64)], change)?.collect()
        })
    }

    fn head(&self) -> Result<Cursor> {
        self.pool.read(|connection| {
            let mut select = connection.prepare_cached("SELECT seq FROM sqlite_sequence")?;
            Ok(select.query_row([], |row| row.get::<_, i64>(0)).optional()?.unwrap_or(0) as Cursor)
        })
    }

    fn delete(&self, through: &[(Subject, Cursor)], patience: Duration) -> Result<usize> {
        self.pool.write(patience, |connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let mut deleted = 0;
            for (subject, cursor) in through {
                let mut delete = transaction.prepare_cached("DELETE FROM events WHERE subject = ? AND seq <= ?")?;
                deleted += delete.execute(params![subject.as_str(), signed(*cursor)])?;
            }
            transaction.commit().map(|()| deleted)
        })
    }

    fn notice(&self, listener: Listener) -> Box<dyn Notice> {
        Box::new(bells::BellWatch::new(&self.data_folder, listener))
    }

    fn location(&self) -> String {
        self.pool.path.to_string_lossy().into()
    }
}
