//! Reads a range of events at a cost that follows the size of the answer, and not that of the log.

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, params, params_from_iter};
use waitfold_core::Cursor;

use crate::log::{END, Event, Filter, Subject};

pub const COLUMNS: &str = "seq, subject, at, body";
/// Fewer events than this under a prefix are quicker to sort than to search the log for.
const FEW: i64 = 256;
/// A prefix with no more topics than this is read one topic at a time.
const FEW_TOPICS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forward,
    Backward,
}

pub fn signed(cursor: Cursor) -> i64 {
    cursor.min(END) as i64
}

/// The bounds of the subjects under `prefix`. It relies on `/` being the character after `.`.
pub fn range_under(prefix: &Subject) -> [String; 2] {
    [format!("{}.", prefix.as_str()), format!("{}/", prefix.as_str())]
}

pub fn event(row: &Row<'_>) -> rusqlite::Result<Event> {
    let micros = row.get(2)?;
    Ok(Event {
        seq: row.get::<_, i64>(0)? as Cursor,
        subject: Subject::from_stored(row.get(1)?),
        at: Timestamp::from_microsecond(micros).map_err(|_| rusqlite::Error::IntegralValueOutOfRange(2, micros))?,
        body: row.get(3)?,
    })
}

/// How many events are under `prefix`, up to `limit`. Only the index is read.
pub fn count(connection: &Connection, prefix: &Subject, limit: i64) -> rusqlite::Result<i64> {
    const COUNT: &str = "SELECT count(*) FROM (SELECT 1 FROM events WHERE subject > ? AND subject < ? LIMIT ?)";
    let [first, end] = range_under(prefix);
    connection.prepare_cached(COUNT)?.query_row(params![first, end, limit], |row| row.get(0))
}

/// The topics under a prefix of one token, unless they are many.
fn few_topics(connection: &Connection, prefix: &Subject) -> rusqlite::Result<Option<Vec<String>>> {
    let mut next = connection.prepare_cached("SELECT min(topic) FROM events WHERE topic > ? AND topic < ?")?;
    let [first, end] = range_under(prefix);
    let mut topics = Vec::new();
    while topics.len() <= FEW_TOPICS {
        let Some(topic) = next.query_row([topics.last().unwrap_or(&first), &end], |row| row.get(0))? else {
            return Ok(Some(topics));
        };
        topics.push(topic);
    }
    Ok(None)
}

/// A range of cursors with exclusive bounds, and the direction in which to read it.
struct Query<'a> {
    connection: &'a Connection,
    direction: Direction,
    after: i64,
    before: i64,
    limit: usize,
}

/// The first `limit` events past `cursor`, in that direction.
pub fn select(
    connection: &Connection,
    filter: Filter<'_>,
    direction: Direction,
    cursor: Cursor,
    limit: usize,
) -> rusqlite::Result<Vec<Event>> {
    let (after, before) =
        if direction == Direction::Forward { (signed(cursor), i64::MAX) } else { (0, signed(cursor)) };
    let query = Query { connection, direction, after, before, limit };
    // Each query names its index: otherwise SQLite may scan the whole log to save sorting a few rows.
    match filter {
        Filter::All => query.run("NOT INDEXED", "", &[]),
        Filter::Only(subject) => query.run("INDEXED BY by_subject", "AND subject = ?4", &[subject.as_str()]),
        Filter::Under(prefix) if prefix.topic() == Some(prefix.as_str()) => {
            query.run("INDEXED BY by_topic", "AND topic = ?4 AND subject > ?4", &[prefix.as_str()])
        }
        Filter::Under(prefix) => query.under(prefix),
    }
}

impl Query<'_> {
    fn run(&self, index: &str, condition: &str, texts: &[&str]) -> rusqlite::Result<Vec<Event>> {
        let order = if self.direction == Direction::Forward { "ASC" } else { "DESC" };
        // The inner query sorts cursors alone, so that no body is read for a row that is left out.
        let cursors = format!(
            "SELECT seq FROM events {index} WHERE seq > ?1 AND seq < ?2 {condition} ORDER BY seq {order} LIMIT ?3"
        );
        let sql = format!("SELECT {COLUMNS} FROM events WHERE seq IN ({cursors}) ORDER BY seq {order}");
        let numbers = [self.after, self.before, signed(self.limit as u64)].map(rusqlite::types::Value::from);
        let values = numbers.into_iter().chain(texts.iter().map(|text| (*text).to_owned().into()));
        self.connection.prepare_cached(&sql)?.query_map(params_from_iter(values), event)?.collect()
    }

    /// No index orders the events under a prefix. Sorting is cheap when they are few, and scanning the log when they
    /// are dense. So both are tried with a growing budget, and the first to finish answers.
    fn under(mut self, prefix: &Subject) -> rusqlite::Result<Vec<Event>> {
        const IN_RANGE: &str = "AND subject > ?4 AND subject < ?5";
        let _snapshot = self.connection.unchecked_transaction()?;
        if prefix.topic().is_none()
            && let Some(topics) = few_topics(self.connection, prefix)?
        {
            return self.merge(&topics);
        }
        let [first, end] = range_under(prefix);
        let mut found = Vec::new();
        let mut budget = FEW;
        while self.limit > 0 && self.after < self.before - 1 {
            if count(self.connection, prefix, budget)? < budget {
                found.extend(self.run("INDEXED BY by_subject", IN_RANGE, &[&first, &end])?);
                break;
            }
            let window = self.split_off(budget, prefix.topic())?;
            let events = match prefix.topic() {
                Some(topic) => {
                    window.run("INDEXED BY by_topic", &format!("{IN_RANGE} AND topic = ?6"), &[&first, &end, topic])?
                }
                None => window.run("NOT INDEXED", IN_RANGE, &[&first, &end])?,
            };
            self.limit -= events.len();
            found.extend(events);
            budget = budget.saturating_mul(4);
        }
        Ok(found)
    }

    fn merge(&self, topics: &[String]) -> rusqlite::Result<Vec<Event>> {
        let mut found = Vec::new();
        for topic in topics {
            found.extend(self.run("INDEXED BY by_topic", "AND topic = ?4", &[topic])?);
        }
        found.sort_by_key(|event| event.seq);
        if self.direction == Direction::Backward {
            found.reverse();
        }
        found.truncate(self.limit);
        Ok(found)
    }

    /// How many cursors the next `count` events of `topic` span.
    fn span_of(&self, topic: &str, count: i64) -> rusqlite::Result<i64> {
        let order = if self.direction == Direction::Forward { "ASC" } else { "DESC" };
        let sql = format!(
            "SELECT seq FROM events INDEXED BY by_topic WHERE topic = ? AND seq > ? AND seq < ? \
             ORDER BY seq {order} LIMIT 1 OFFSET ?"
        );
        let values = params![topic, self.after, self.before, count];
        let edge: Option<i64> = self.connection.prepare_cached(&sql)?.query_row(values, |row| row.get(0)).optional()?;
        Ok(match edge {
            None => self.before - self.after,
            Some(edge) if self.direction == Direction::Forward => edge - self.after,
            Some(edge) => self.before - edge,
        })
    }

    /// Takes the cursors of the next `count` events out of this query: those of `topic`, or of the whole log.
    fn split_off(&mut self, count: i64, topic: Option<&str>) -> rusqlite::Result<Self> {
        let mut last = self.connection.prepare_cached("SELECT coalesce(max(seq), 0) FROM events")?;
        self.before = self.before.min(last.query_row([], |row| row.get::<_, i64>(0))?.saturating_add(1));
        let width = topic.map_or(Ok(count), |topic| self.span_of(topic, count))?;
        let mut window = Self { ..*self };
        if self.direction == Direction::Forward {
            window.before = self.before.min(self.after.saturating_add(width));
            self.after = window.before - 1;
        } else {
            window.after = self.after.max(self.before - width);
            self.before = window.after + 1;
        }
        Ok(window)
    }
}
