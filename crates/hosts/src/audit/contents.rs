//! Turns transcripts into requests, several files at a time.

use std::io;
use std::num::NonZero;
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use serde::de::IgnoredAny;
use waitfold_core::Result;
use waitfold_core::audit::Request;
use waitfold_core::error::Context;
use waitfold_sys::trace::Trace;

use super::files::{LONGEST_LINE, Line, Lines};
use crate::usage::{UsageFormat, UsageReader};

/// A file that no host has recognised after this many lines is no transcript.
const LINES_TO_RECOGNISE: u64 = 200;
/// Each may hold a longest line in memory.
const MOST_THREADS: usize = 4;
/// How many files a thread may be ahead, so that one large file does not stop the others.
const FILES_AHEAD: usize = 32;

#[derive(Default)]
pub struct Contents {
    /// The index of the format that recognised the file.
    pub format: Option<usize>,
    pub requests: Vec<Request>,
    pub has_text: bool,
    pub skipped: u64,
    pub first_skipped: Option<String>,
    /// Why the file was not read to its end.
    pub fault: Option<io::Error>,
}

/// Passes on the contents in the order of `files`, since that decides which of two copies of a request counts.
pub fn read_all(files: &[&Path], formats: &[&dyn UsageFormat], mut take: impl FnMut(&Path, Contents)) -> Result<()> {
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
    thread::scope(|scope| {
        let mut queues = Vec::new();
        for first in 0..threads {
            let (sender, queue) = mpsc::sync_channel(FILES_AHEAD);
            let mut share = files.iter().skip(first).step_by(threads);
            let work = move || share.all(|file| sender.send(read(file, formats)).is_ok());
            thread::Builder::new().spawn_scoped(scope, work).context(|| "cannot start a thread")?;
            queues.push(queue);
        }
        for (file, queue) in files.iter().zip(queues.iter().cycle()) {
            take(file, queue.recv().context(|| format!("cannot read {}", file.display()))?);
        }
        Ok(())
    })
}

fn read(path: &Path, formats: &[&dyn UsageFormat]) -> Contents {
    let mut reading = Reading { formats, reader: None, contents: Contents::default() };
    reading.contents.fault = reading.add_lines(path).err();
    reading.contents.requests.extend(reading.reader.iter_mut().flat_map(|reader| reader.finish()));
    reading.contents
}

struct Reading<'a> {
    formats: &'a [&'a dyn UsageFormat],
    reader: Option<Box<dyn UsageReader>>,
    contents: Contents,
}

impl Reading<'_> {
    fn add_lines(&mut self, path: &Path) -> io::Result<()> {
        let mut lines = Lines::open(path)?;
        let mut number = 0;
        while let Some(line) = lines.next_line()? {
            number += 1;
            let fault = match line {
                Line::Whole([]) => continue,
                Line::Whole(line) => {
                    self.add_line(line).or_trace("parse a transcript's line").is_none().then(|| "damaged".into())
                }
                Line::TooLong => Some(format!("over {} MiB", LONGEST_LINE >> 20)),
            };
            self.contents.has_text = true;
            if let Some(fault) = fault {
                self.contents.skipped += 1;
                self.contents.first_skipped.get_or_insert_with(|| format!("line {number}, which is {fault}"));
            }
            if self.reader.is_none() && number >= LINES_TO_RECOGNISE {
                break;
            }
        }
        Ok(())
    }

    fn add_line(&mut self, line: &[u8]) -> serde_json::Result<()> {
        if self.reader.is_none() {
            self.contents.format = self.formats.iter().position(|format| format.recognises(line));
            self.reader = self.contents.format.map(|index| self.formats[index].reader());
        }
        let Some(reader) = &mut self.reader else { return serde_json::from_slice::<IgnoredAny>(line).map(drop) };
        self.contents.requests.extend(reader.read(line)?);
        Ok(())
    }
}
