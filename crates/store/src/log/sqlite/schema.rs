//! The store's format, and the steps from each earlier version to this one.

use rusqlite::{Connection, TransactionBehavior};

use super::connection::DbError;

/// "WAIT". It keeps us out of another program's database.
const APPLICATION_ID: i64 = 0x5741_4954;

/// Step N takes a store from version N to N + 1. A released step never changes.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE events (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        subject TEXT NOT NULL,
        topic TEXT NOT NULL,
        at INTEGER NOT NULL,
        body TEXT NOT NULL
    ) STRICT;
    CREATE INDEX by_subject ON events (subject);
    CREATE INDEX by_topic ON events (topic);
"];

pub const VERSION: usize = MIGRATIONS.len();

/// 0 for a file that holds nothing yet.
pub fn version(connection: &Connection) -> Result<usize, DbError> {
    let number = |pragma| connection.pragma_query_value(None, pragma, |row| row.get::<_, i64>(0));
    // In this order, because another process may create the store between two reads.
    let is_ours = number("application_id")? == APPLICATION_ID;
    if !is_ours && number("schema_version")? == 0 {
        return Ok(0);
    }
    if !is_ours && number("application_id")? != APPLICATION_ID {
        return Err(DbError::Other("it is another program's database: choose another with --db".into()));
    }
    own_version(connection)
}

/// As `version`, of a file that is known to be ours.
pub fn own_version(connection: &Connection) -> Result<usize, DbError> {
    let number: i64 = connection.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))?;
    match usize::try_from(number) {
        Ok(version) if version <= VERSION => Ok(version),
        _ => Err(DbError::Other("a newer waitfold wrote it: upgrade this one".into())),
    }
}

pub fn migrate(connection: &mut Connection) -> Result<(), DbError> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Read again under the lock: another process may have got here first.
    for step in &MIGRATIONS[version(&transaction)?..] {
        transaction.execute_batch(step)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", VERSION as i64)?;
    Ok(transaction.commit()?)
}
