//! A place in a log, and where that log has gone if it was rotated while no call was reading it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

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
    fn fits(self, file: &File, stamp: Stamp) -> io::Result<bool> {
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

/// Searches the folder of `log` for a reader that had come to `position`, and had seen all that was written before
/// `written_at`.
pub fn find(log: &Path, position: Option<Position>, written_at: Option<Timestamp>, policy: &Policy) -> Rotated {
    let mut rotated = Rotated::default();
    let (Some(folder), Some(name), Some(stem)) = (log.parent(), log.file_name(), log.file_stem()) else {
        return rotated;
    };
    let mut skipped = Vec::new();
    for entry in folder.read_dir().or_trace("look for a rotated log").into_iter().flatten().flatten() {
        let sibling = entry.file_name();
        if sibling == name || !sibling.as_encoded_bytes().starts_with(stem.as_encoded_bytes()) {
            continue;
        }
        let Ok(stamp) = Stamp::at(&entry.path()) else { continue };
        let is_renamed = position.is_some_and(|position| position.identity == stamp.identity);
        let is_recent = written_at.is_some_and(|at| stamp.written_at >= at)
            && is_rotated_name(sibling.as_encoded_bytes(), name.as_encoded_bytes());
        if !is_renamed && !is_recent {
            continue;
        }
        let opened = gate::open(&entry.path(), policy).or_trace("open a rotated log");
        let Some(file) = opened.and_then(|opened| opened.or_trace("open a rotated log")) else { continue };
        // With nothing read yet, any file would pass for a copy.
        let could_be_it =
            position.filter(|position| is_renamed || (position.offset > 0 && rotated.unfinished.is_none()));
        if could_be_it.is_some_and(|position| position.fits(&file, stamp).or_trace("read a rotated log") == Some(true))
        {
            skipped.extend(rotated.unfinished.replace((file, stamp)).map(|(copy, stamp)| (stamp.written_at, copy)));
        } else if is_recent {
            skipped.push((stamp.written_at, file));
        }
    }
    skipped.sort_by_key(|(written_at, _)| *written_at);
    rotated.skipped = skipped.into_iter().map(|(_, file)| file).collect();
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
