//! Reads the new lines of a transcript. Only records of the wanted types are parsed.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use memchr::memmem;
use serde_json::Value;
use waitfold_core::decode;
use waitfold_sys::platform::{self, Stamp};
use waitfold_sys::trace::Trace;

/// A record's type is within this many bytes of its start.
const TYPE_WITHIN: usize = 512;
const LONGEST_RECORD: u64 = 16 << 20;

pub struct Transcript {
    pub path: PathBuf,
    pub stamp: Option<Stamp>,
    offset: u64,
}

impl Transcript {
    pub fn new(path: &Path) -> Self {
        Self::from_offset(path, 0)
    }

    pub fn from_offset(path: &Path, offset: u64) -> Self {
        Self { path: path.into(), stamp: None, offset }
    }

    /// Skips what the file holds already.
    pub fn from_end(path: &Path) -> Self {
        let stamp = Stamp::at(path).ok();
        Self { path: path.into(), stamp, offset: stamp.map_or(0, |stamp| stamp.size) }
    }

    /// Skips all but the last `bytes`. The line that this cuts is not a record, and is passed over.
    pub fn near_end(path: &Path, bytes: u64) -> Self {
        Self::from_offset(path, Self::from_end(path).offset.saturating_sub(bytes))
    }

    /// The first record, whatever its type.
    pub fn header(path: &Path) -> Option<Value> {
        let mut line = Vec::new();
        let file = platform::open_regular(path).or_trace("open a transcript")?;
        BufReader::new(file.take(LONGEST_RECORD)).read_until(b'\n', &mut line).or_trace("read a transcript")?;
        decode::parse("", &line).or_trace("parse a transcript's header")
    }

    /// Passes on each complete new record that has one of `types` near its start.
    pub fn read(&mut self, types: &[&str], mut take: impl FnMut(Value)) -> Option<()> {
        let stamp = Stamp::at(&self.path).ok().filter(|stamp| Some(*stamp) != self.stamp)?;
        // Open the file before saving the stamp, so that a failure is retried.
        let mut file = platform::open_regular(&self.path).or_trace("open a transcript")?;
        let earlier = self.stamp.replace(stamp);
        let was_rewritten =
            earlier.is_some_and(|earlier| earlier.identity != stamp.identity || stamp.size < self.offset);
        if was_rewritten {
            self.offset = 0;
        }
        file.seek(SeekFrom::Start(self.offset)).or_trace("read a transcript")?;
        let finders: Vec<_> = types.iter().map(memmem::Finder::new).collect();
        let mut reader = BufReader::with_capacity(1 << 16, file);
        let mut line = Vec::new();
        loop {
            line.clear();
            let length =
                reader.by_ref().take(LONGEST_RECORD).read_until(b'\n', &mut line).or_trace("read a transcript")? as u64;
            if !line.ends_with(b"\n") && length < LONGEST_RECORD {
                return Some(());
            }
            self.offset += length;
            if finders.iter().any(|finder| finder.find(&line[..line.len().min(TYPE_WITHIN)]).is_some()) {
                let Some(record) = decode::parse("", &line).or_trace("parse a transcript record") else { continue };
                take(record);
            }
        }
    }
}
