//! A place in a log, and where that log has gone if it was rotated while no call was reading it.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::policy::Policy;
use waitfold_core::text;
use waitfold_sys::platform::Stamp;
use waitfold_sys::trace::Trace;
use waitfold_wait::gate;

/// How much of the start of a file, and of what was last read, must be unchanged for it to count as the same log.
const FINGERPRINTED: u64 = 4096;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// Of the file, as in [`Stamp::identity`].
    pub identity: u64,
    pub offset: u64,
    /// Of the bytes before the offset.
    pub fingerprint: u64,
}

impl Position {
    pub fn new(file: &File, identity: u64, offset: u64) -> io::Result<Self> {
        let head = offset.min(FINGERPRINTED);
        let tail = (offset - head).min(FINGERPRINTED);
        let fingerprint = text::fingerprint(&[read_at(file, 0, head)?, read_at(file, offset - tail, tail)?].concat());
        Ok(Self { identity, offset, fingerprint })
    }

    /// Whether `file` holds the bytes before this position, be it the same file or a copy.
    pub fn fits(self, file: &File, stamp: Stamp) -> io::Result<bool> {
        Ok(stamp.size >= self.offset && Self::new(file, self.identity, self.offset)? == self)
    }

    pub fn is_in(self, file: &File, stamp: Stamp) -> io::Result<bool> {
        Ok(stamp.identity == self.identity && self.fits(file, stamp)?)
    }
}

pub fn read_at(mut file: &File, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length as usize);
    file.seek(SeekFrom::Start(offset))?;
    file.take(length).read_to_end(&mut bytes).map(|_| bytes)
}

/// The files that hold what a reader has not seen.
#[derive(Default)]
pub struct Rotated {
    /// The log that it was reading, under another name or as a copy.
    pub unfinished: Option<(File, Stamp)>,
    /// The logs that came and went after that one, oldest first.
    pub skipped: Vec<File>,
}

/// Whether `name` is what log rotators make of `log`, such as `app.log.1` or `app.log-20300102`.
fn is_rotated_name(name: &[u8], log: &[u8]) -> bool {
    let Some([b'.' | b'-' | b'_', suffix @ ..]) = name.strip_prefix(log) else { return false };
    !suffix.is_empty() && suffix.iter().all(|byte| byte.is_ascii_digit() || b".-_T".contains(byte))
}

/// Which rotated logs hold nothing new for a reader.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AlreadyRead {
    /// Those that were last written before this.
    #[serde(skip_serializing_if = "Option::is_none")]
    written_at: Option<Timestamp>,
    /// And these, by identity and time of writing. File times are coarse, so a copy and the truncation that follows it
    /// often have the same.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rotated: Vec<(u64, Timestamp)>,
}

impl AlreadyRead {
    pub fn before(time: Timestamp) -> Self {
        Self { written_at: Some(time), rotated: Vec::new() }
    }

    fn includes(&self, stamp: Stamp) -> bool {
        self.written_at.is_none_or(|at| stamp.written_at < at)
            || self.rotated.contains(&(stamp.identity, stamp.written_at))
    }

    /// The reader has come to a file that was last written at `time`.
    pub fn advance_to(&mut self, time: Timestamp) {
        self.written_at = Some(time);
        self.rotated.retain(|(_, written_at)| *written_at >= time);
    }

    pub fn add(&mut self, stamp: Stamp) {
        if !self.includes(stamp) {
            self.rotated.push((stamp.identity, stamp.written_at));
        }
    }

    /// The reader has come to `current`, the file at the path `log`, so all that has been rotated by now is behind it.
    pub fn add_all_rotated(&mut self, log: &Path, current: Stamp) {
        for sibling in siblings(log) {
            if sibling.has_rotated_name && sibling.stamp.identity != current.identity {
                self.add(sibling.stamp);
            }
        }
    }
}

/// A file beside the log, whose name begins like the log's.
struct Sibling {
    path: PathBuf,
    stamp: Stamp,
    has_rotated_name: bool,
}

impl Sibling {
    /// Oldest first. Where the times are equal, `log.2` is older than `log.1`, and dates are in the order of their names.
    fn order(&self) -> (Timestamp, Reverse<Option<u16>>, OsString) {
        let number = self.path.extension().and_then(|number| number.to_str()?.parse().ok());
        (self.stamp.written_at, Reverse(number), self.path.clone().into())
    }
}

fn siblings(log: &Path) -> Vec<Sibling> {
    let (Some(folder), Some(name), Some(stem)) = (log.parent(), log.file_name(), log.file_stem()) else {
        return Vec::new();
    };
    let mut siblings = Vec::new();
    for entry in folder.read_dir().or_trace("look for a rotated log").into_iter().flatten().flatten() {
        let sibling = entry.file_name();
        if sibling != name
            && sibling.as_encoded_bytes().starts_with(stem.as_encoded_bytes())
            && let Ok(stamp) = Stamp::at(&entry.path())
        {
            let has_rotated_name = is_rotated_name(sibling.as_encoded_bytes(), name.as_encoded_bytes());
            siblings.push(Sibling { path: entry.path(), stamp, has_rotated_name });
        }
    }
    siblings.sort_by_cached_key(Sibling::order);
    siblings
}

/// Whether the file with this identity now has the name of a rotated `log`.
pub fn has_rotated(log: &Path, identity: u64) -> bool {
    siblings(log).iter().any(|sibling| sibling.has_rotated_name && sibling.stamp.identity == identity)
}

/// Searches the folder of `log` for what a reader that had come to `position` has yet to read.
pub fn find(log: &Path, position: Option<Position>, already_read: &AlreadyRead, policy: &Policy) -> Rotated {
    let mut rotated = Rotated::default();
    for Sibling { path, stamp, has_rotated_name } in siblings(log) {
        let is_renamed = position.is_some_and(|position| position.identity == stamp.identity);
        let is_recent = has_rotated_name && !already_read.includes(stamp);
        if !is_renamed && !is_recent {
            continue;
        }
        let opened = gate::open(&path, policy).or_trace("open a rotated log");
        let Some(file) = opened.and_then(|opened| opened.or_trace("open a rotated log")) else { continue };
        // With nothing read yet, any file would pass for a copy.
        let could_be_it =
            position.filter(|position| is_renamed || (position.offset > 0 && rotated.unfinished.is_none()));
        if could_be_it.is_some_and(|position| position.fits(&file, stamp).or_trace("read a rotated log") == Some(true))
        {
            rotated.skipped.extend(rotated.unfinished.replace((file, stamp)).map(|(copy, _)| copy));
        } else if is_recent {
            rotated.skipped.push(file);
        }
    }
    rotated
}

#[cfg(test)]
mod tests {
    #[test]
    fn another_log_is_not_taken_for_a_rotated_one() {
        let is_rotated = |name: &str| super::is_rotated_name(name.as_bytes(), b"app.log");
        assert!(["app.log.1", "app.log-20300102", "app.log.2030-01-02_15"].into_iter().all(is_rotated));
        assert!(
            !["app.log", "app.log.", "app.log.2.gz", "app.log.err", "app-2.log", "app.log2"]
                .into_iter()
                .any(is_rotated)
        );
    }
}
