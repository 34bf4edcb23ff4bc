//! Finds transcripts, and reads their lines in bounded memory.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use ruzstd::decoding::{FrameDecoder, StreamingDecoder};
use waitfold_sys::trace::Trace;
use waitfold_sys::{paths, platform};

pub const LONGEST_LINE: usize = 16 << 20;
/// The decoder keeps this much of its output in memory. No ordinary level of compression needs more than 8 MiB.
const LARGEST_WINDOW: u64 = 16 << 20;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

fn is_compressed(path: &Path) -> bool {
    has_extension(path, "zst")
}

/// The decoder's own errors are written for its developers, so they go only to the trace.
fn undecodable() -> io::Error {
    io::Error::other("its compressed data is cut short, damaged, or needs a window of over 16 MiB")
}

#[derive(Default)]
pub struct Search {
    pub files: BTreeSet<PathBuf>,
    pub unreadable: Vec<(PathBuf, io::Error)>,
    /// The folders that were entered, since links can form a cycle.
    entered: BTreeSet<PathBuf>,
}

impl Search {
    /// Adds a file of any name, or the transcripts below a folder.
    pub fn add(&mut self, path: &Path) {
        let path = paths::real(path);
        if !path.is_dir() {
            self.files.insert(path);
        } else if self.entered.insert(path.clone())
            && let Err(cause) = self.add_entries(&path)
        {
            self.unreadable.push((path, cause));
        }
    }

    fn add_entries(&mut self, folder: &Path) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let plain = if is_compressed(&path) { path.with_extension("") } else { path.clone() };
            // While a transcript exists in both forms, the plain one is the newer.
            let is_superseded = plain != path && plain.exists();
            if path.is_dir() || (has_extension(&plain, "jsonl") && !is_superseded) {
                self.add(&path);
            }
        }
        Ok(())
    }
}

/// The contents of all the frames of a Zstandard file.
struct Frames {
    current: Option<StreamingDecoder<BufReader<File>, FrameDecoder>>,
}

impl Frames {
    fn starting_at(mut source: BufReader<File>) -> io::Result<Self> {
        if source.fill_buf()?.is_empty() {
            return Ok(Self { current: None });
        }
        let frame = StreamingDecoder::new_with_max_window_size(source, LARGEST_WINDOW);
        Ok(Self { current: Some(frame.or_trace("begin a Zstandard frame").ok_or_else(undecodable)?) })
    }
}

impl Read for Frames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(frame) = &mut self.current {
            let length = frame.read(buffer).or_trace("read a Zstandard frame").ok_or_else(undecodable)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            if let Some(ended) = self.current.take() {
                *self = Self::starting_at(ended.into_inner())?;
            }
        }
        Ok(0)
    }
}

pub enum Line<'a> {
    Whole(&'a [u8]),
    TooLong,
}

pub struct Lines {
    source: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
}

impl Lines {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = platform::open_regular(path)?;
        let source: Box<dyn Read> =
            if is_compressed(path) { Box::new(Frames::starting_at(BufReader::new(file))?) } else { Box::new(file) };
        Ok(Self { source: BufReader::with_capacity(1 << 16, source), line: Vec::new() })
    }

    pub fn next_line(&mut self) -> io::Result<Option<Line<'_>>> {
        self.line.clear();
        let length = self.source.by_ref().take(LONGEST_LINE as u64).read_until(b'\n', &mut self.line)?;
        if length == LONGEST_LINE && !self.line.ends_with(b"\n") {
            self.source.skip_until(b'\n')?;
            return Ok(Some(Line::TooLong));
        }
        let line = self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line);
        Ok((length > 0).then(|| Line::Whole(line.trim_ascii())))
    }
}
