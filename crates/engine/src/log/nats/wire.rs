//! Subjects and messages as the server holds them.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer};
use waitfold_core::Cursor;

use crate::log::Subject;

pub const ID: &str = "Nats-Msg-Id";
pub const EXPECTED: &str = "Nats-Expected-Last-Subject-Sequence";
/// The event's subject, where that had to be shortened.
pub const SUBJECT: &str = "Waitfold-Subject";
/// The cursors of the messages that hold a long body.
pub const PARTS: &str = "Waitfold-Parts";
/// A server closes the connection on a protocol line of over 4 KiB.
const LONGEST_TOKEN: usize = 256;
/// No escaped token holds this.
const HASHED: &str = "%%";

/// `subject`, with each long token replaced by its hash.
pub fn short_subject(subject: &Subject) -> String {
    let shorten = |token| match str::len(token) {
        ..=LONGEST_TOKEN => Cow::Borrowed(token),
        _ => {
            let hash = ring::digest::digest(&ring::digest::SHA256, token.as_bytes());
            format!("{HASHED}{}", URL_SAFE_NO_PAD.encode(hash)).into()
        }
    };
    subject.as_str().split('.').map(shorten).collect::<Vec<_>>().join(".")
}

/// Nothing if it has been shortened.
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
