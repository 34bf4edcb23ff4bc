//! The new lines of a transcript. Only lifecycle records are parsed: the rest is conversation, and none of our business.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use memchr::memmem;
use serde_json::Value;
use waitfold_core::decode;
use waitfold_sys::platform::{self, Stamp};

/// A record's type stands at its start.
const TYPE_WITHIN: usize = 512;
const LONGEST_RECORD: u64 = 16 << 20;

pub struct Transcript {
    pub path: PathBuf,
    pub stamp: Option<Stamp>,
    offset: u64,
}

impl Transcript {
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), stamp: None, offset: 0 }
    }

    /// The first record, whatever its type.
    pub fn header(path: &Path) -> Option<Value> {
        let mut line = Vec::new();
        BufReader::new(platform::open_regular(path).ok()?.take(LONGEST_RECORD)).read_until(b'\n', &mut line).ok()?;
        decode::parse("", &line).ok()
    }

    /// Passes on each complete new record that has one of `types` near its start.
    pub fn read(&mut self, types: &[&str], mut take: impl FnMut(Value)) -> Option<()> {
        let stamp = Stamp::at(&self.path).ok().filter(|stamp| Some(*stamp) != self.stamp)?;
        // Before the stamp is noted, so that a failure is tried again.
        let mut file = platform::open_regular(&self.path).ok()?;
        if self
            .stamp
            .replace(stamp)
            .is_some_and(|earlier| earlier.identity != stamp.identity || stamp.size < self.offset)
        {
            self.offset = 0;
        }
        file.seek(SeekFrom::Start(self.offset)).ok()?;
        let finders: Vec<_> = types.iter().map(memmem::Finder::new).collect();
        let (mut reader, mut line) = (BufReader::with_capacity(1 << 16, file), Vec::new());
        loop {
            line.clear();
            let length = reader.by_ref().take(LONGEST_RECORD).read_until(b'\n', &mut line).ok()? as u64;
            if !line.ends_with(b"\n") && length < LONGEST_RECORD {
                return Some(());
            }
            self.offset += length;
            if finders.iter().any(|finder| finder.find(&line[..line.len().min(TYPE_WITHIN)]).is_some()) {
                decode::parse("", &line).into_iter().for_each(&mut take);
            }
        }
    }
}
