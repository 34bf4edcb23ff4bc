//! A job's log: bounded on disk, and keeping its head and its tail.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};

use waitfold_core::matcher::{self, Patterns, Scan, Tail};
use waitfold_store::store::Store;
use waitfold_sys::platform::{Access, Folder, Stamp};
use waitfold_sys::trace::Trace;

use super::{FOLDER, LOG, TEMP_LOG, file_name};

pub(super) const CHUNK: usize = 1 << 16;
pub(super) const LONGEST: u64 = 32 << 20;
const HEAD: u64 = 1 << 20;
const TAIL: u64 = 3 << 20;
/// The marker at offset `HEAD` in a log that was cut. The number of bytes removed follows it.
const CUT: &str = " [waitfold cut the middle of this log, bytes: ";

/// Matches the first line of an error from common compilers and test runners.
const ERROR_START: &str = r"^\s*(error|ERROR|Error|FAIL|FAILED|fatal|Traceback)\b|: (fatal )?error\b| panicked at ";
const COMPLAINT_LINES: usize = 12;
const ERROR_BYTES: u64 = 700;

/// Writes a job's output to its log. After a disk error, the job continues without a log.
#[derive(Default)]
pub struct Writer {
    file: Option<LogFile>,
    tail: Tail,
    /// How many bytes the job has printed.
    pub printed: u64,
}

struct LogFile {
    folder: Folder,
    name: String,
    draft: String,
    file: File,
    size: u64,
}

impl Writer {
    pub fn create(store: &Store, id: &str) -> io::Result<Self> {
        let folder = store.data_folder(FOLDER, Access::Write)?;
        let name = file_name(id, LOG);
        let file = folder.file(&name, Access::New)?;
        Ok(Self {
            file: Some(LogFile { folder, name, draft: file_name(id, TEMP_LOG), file, size: 0 }),
            ..Self::default()
        })
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.tail.feed(bytes);
        self.printed += bytes.len() as u64;
        self.file.take_if(|log| log.write(bytes, self.printed).is_err());
    }

    /// What a card shows: for a failure, enough to act on.
    pub fn excerpt(&mut self, has_failed: bool) -> String {
        if !has_failed {
            return matcher::last_lines(self.tail.bytes(), 3, 300);
        }
        let last = matcher::last_lines(self.tail.bytes(), 25, 1500);
        let first = self.file.as_mut().and_then(LogFile::first_error).unwrap_or_default();
        let first: Vec<_> = first.lines().take(COMPLAINT_LINES).collect();
        // Errors often begin alike, so compare the whole first error to see whether the last lines already have it.
        if last.contains(&first.join("\n")) {
            return last;
        }
        let last_lines: Vec<_> = last.lines().collect();
        match (1..first.len()).find(|start| last_lines.starts_with(&first[*start..])) {
            Some(overlap) => format!("{}\n{last}", first[..overlap].join("\n")),
            None => format!("{}\n…\n{last}", first.join("\n")),
        }
    }
}

impl LogFile {
    fn write(&mut self, bytes: &[u8], printed: u64) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.size += bytes.len() as u64;
        if self.size > LONGEST { self.cut(printed) } else { Ok(()) }
    }

    /// Replaces the log with a shorter file. Readers finish the old file first, so those that keep up miss nothing.
    fn cut(&mut self, printed: u64) -> io::Result<()> {
        let mut shorter = self.folder.file(&self.draft, Access::New)?;
        self.file.seek(SeekFrom::Start(self.size - TAIL))?;
        let mid_line = BufReader::new(&self.file).take(HEAD).skip_until(b'\n')? as u64;
        let kept = TAIL - mid_line;
        self.file.rewind()?;
        io::copy(&mut (&self.file).take(HEAD), &mut shorter)?;
        writeln!(shorter, "{CUT}{}]", printed - HEAD - kept)?;
        self.file.seek(SeekFrom::Start(self.size - kept))?;
        io::copy(&mut (&self.file).take(kept), &mut shorter)?;
        self.folder.rename(&self.draft, &self.name)?;
        self.size = shorter.stream_position()?;
        self.file = shorter;
        Ok(())
    }

    fn first_error(&mut self) -> Option<String> {
        let mut scan = Scan::new(
            Patterns { regex: Some(ERROR_START.into()), ..Patterns::default() }
                .compile()
                .or_trace("compile the error pattern")?,
        );
        self.file.rewind().or_trace("read a job's log")?;
        let mut reader = BufReader::with_capacity(CHUNK, &self.file);
        while !scan.is_decided() && !reader.fill_buf().or_trace("read a job's log")?.is_empty() {
            scan.feed(reader.buffer());
            reader.consume(reader.buffer().len());
        }
        let hit = scan.findings(true).proof?;
        let mut following = Vec::new();
        reader.seek(SeekFrom::Start(hit.end)).or_trace("read a job's log")?;
        reader.take(ERROR_BYTES).read_to_end(&mut following).or_trace("read a job's log")?;
        following.truncate(memchr::memrchr(b'\n', &following).unwrap_or(0));
        Some(format!("{}\n{}", hit.line, matcher::last_lines(&following, usize::MAX, usize::MAX)))
    }
}

/// Reads a job's output from its log, as that grows and is cut.
pub struct Reader {
    folder: Folder,
    name: String,
    file: File,
    cut: Option<Cut>,
    /// The read position, as an offset into all that the job printed.
    pub position: u64,
}

#[derive(Clone, Copy)]
struct Cut {
    bytes: u64,
    /// The file offset at which the output continues after the cut.
    tail_start: u64,
}

pub enum Piece<'a> {
    Output(&'a [u8]),
    /// This many bytes were cut before they were read.
    Gap(u64),
}

fn cut_of(mut file: &File) -> io::Result<Option<Cut>> {
    let mut line = Vec::new();
    file.seek(SeekFrom::Start(HEAD))?;
    BufReader::new(file).take(128).read_until(b'\n', &mut line)?;
    let bytes = str::from_utf8(&line).ok().and_then(|line| line.strip_prefix(CUT)?.strip_suffix("]\n")?.parse().ok());
    Ok(bytes.map(|bytes| Cut { bytes, tail_start: HEAD + line.len() as u64 }))
}

impl Reader {
    pub fn open(store: &Store, id: &str) -> io::Result<Self> {
        let folder = store.data_folder(FOLDER, Access::Read)?;
        let name = file_name(id, LOG);
        let file = folder.file(&name, Access::Read)?;
        Ok(Self { cut: cut_of(&file)?, file, folder, name, position: 0 })
    }

    pub fn can_stay_open(&self) -> bool {
        waitfold_sys::platform::can_keep_open(&self.file)
    }

    /// The end of what has been printed so far.
    pub fn last_bytes(mut self, count: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file.seek(SeekFrom::Start(self.file.metadata()?.len().saturating_sub(count)))?;
        self.file.take(count).read_to_end(&mut bytes).map(|_| bytes)
    }

    /// Returns `None` at the end of what has been printed so far.
    pub fn read<'a>(&mut self, buffer: &'a mut [u8]) -> io::Result<Option<Piece<'a>>> {
        let mut latest = None;
        loop {
            let (offset, most) = match (self.cut, self.position.checked_sub(HEAD)) {
                (None, _) => (self.position, u64::MAX),
                (Some(_), None) => (self.position, HEAD - self.position),
                (Some(cut), Some(past_head)) if past_head < cut.bytes => {
                    self.position = HEAD.saturating_add(cut.bytes);
                    return Ok(Some(Piece::Gap(cut.bytes - past_head)));
                }
                (Some(cut), Some(past_head)) => (cut.tail_start.saturating_add(past_head - cut.bytes), u64::MAX),
            };
            self.file.seek(SeekFrom::Start(offset))?;
            let length = (&self.file).take(most).read(buffer)?;
            if length > 0 {
                self.position = self.position.saturating_add(length as u64);
                return Ok(Some(Piece::Output(&buffer[..length])));
            }
            // The old file is read once more after its successor is seen, since it may have grown in between.
            if let Some(file) = latest.take() {
                self.cut = cut_of(&file)?;
                self.file = file;
                continue;
            }
            let file = self.folder.file(&self.name, Access::Read)?;
            if Stamp::of(&file)?.identity == Stamp::of(&self.file)?.identity {
                return Ok(None);
            }
            latest = Some(file);
        }
    }

    /// Copies what is new to `sink`.
    pub fn copy_new(&mut self, sink: &mut dyn Write) -> io::Result<()> {
        let mut buffer = vec![0; CHUNK];
        while let Some(piece) = self.read(&mut buffer)? {
            match piece {
                Piece::Output(bytes) => sink.write_all(bytes)?,
                Piece::Gap(bytes) => writeln!(sink, "{CUT}{bytes}]")?,
            }
        }
        sink.flush()
    }
}
