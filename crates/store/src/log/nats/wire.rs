//! Subjects and messages as the server holds them.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer};
use waitfold_core::Cursor;

use crate::log::Subject;

/// The deduplication header: of messages with the same id within two minutes, the server stores only the first.
pub const ID: &str = "Nats-Msg-Id";
/// Identifies one write across its retries, and tells it from competing writes with the same `ID`.
pub const WRITE: &str = "Waitfold-Write";
pub const EXPECTED: &str = "Nats-Expected-Last-Subject-Sequence";
/// The event's subject, where that had to be shortened.
pub const SUBJECT: &str = "Waitfold-Subject";
/// The cursors of the messages that hold a long body.
pub const PARTS: &str = "Waitfold-Parts";
/// A server closes the connection on a protocol line of over 4 KiB.
const LONGEST_TOKEN: usize = 256;
/// Marks a hashed token. No escaped token contains it.
const HASHED: &str = "%%";

fn hash(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()))
}

/// The `ID` shared by all writes that compete to follow `last`, so that deduplication admits only one. Clusters before
/// 2.9.21 check `EXPECTED` before ordering the writes, and so let concurrent ones through.
pub fn successor_id(subject: &str, last: Cursor) -> String {
    hash(&format!("{subject} {last}"))
}

/// `subject`, with each long token replaced by its hash.
pub fn short_subject(subject: &Subject) -> String {
    let shorten = |token| match str::len(token) {
        ..=LONGEST_TOKEN => Cow::Borrowed(token),
        _ => format!("{HASHED}{}", hash(token)).into(),
    };
    subject.as_str().split('.').map(shorten).collect::<Vec<_>>().join(".")
}

/// The original subject, or `None` if a token was replaced by its hash.
pub fn whole_subject(short: &str) -> Option<Subject> {
    (!short.contains(HASHED)).then(|| Subject::from_stored(short.into()))
}

#[derive(Clone, Deserialize)]
pub struct Stored {
    pub subject: String,
    pub seq: Cursor,
    /// By the server's clock.
    pub time: Timestamp,
    #[serde(default, deserialize_with = "bytes")]
    hdrs: Vec<u8>,
    #[serde(default, deserialize_with = "bytes")]
    pub data: Vec<u8>,
}

fn bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

impl Stored {
    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(&self.hdrs)
            .ok()?
            .lines()
            .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }

    pub fn parts(&self) -> Vec<Cursor> {
        self.header(PARTS).unwrap_or_default().split(',').filter_map(|seq| seq.parse().ok()).collect()
    }
}
