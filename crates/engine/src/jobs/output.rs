//! A job's log: bounded on disk, and keeping its head and its tail.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};

use waitfold_core::matcher::{self, Patterns, Scan, Tail};

use super::{FOLDER, LOG, file_name};
use crate::platform::{Access, Folder, Stamp};
use crate::store::Store;

const LONGEST: u64 = 32 << 20;
const HEAD: u64 = 1 << 20;
const TAIL: u64 = 3 << 20;
/// Stands at `HEAD` in a log that was cut, and goes on with the number of bytes.
const CUT: &str = " [waitfold cut the middle of this log, bytes: ";

/// How compilers and test runners begin to say what is wrong.
const COMPLAINT: &str = r"^\s*(error|ERROR|Error|FAIL|FAILED|fatal|Traceback)\b|: (fatal )?error\b| panicked at ";
const COMPLAINT_LINES: usize = 12;
const COMPLAINT_BYTES: u64 = 700;

/// Where a job's output is kept. If the disk fails, it goes on without the file.
#[derive(Default)]
pub struct Writer {
    file: Option<LogFile>,
    tail: Tail,
}

struct LogFile {
    folder: Folder,
    name: String,
    file: File,
    size: u64,
    /// All that the job has printed.
    printed: u64,
}

impl Writer {
    pub fn create(store: &Store, id: &str) -> io::Result<Self> {
        let (folder, name) = (store.side_folder(FOLDER, Access::Write)?, file_name(id, LOG));
        let file = folder.file(&name, Access::New)?;
        Ok(Self { file: Some(LogFile { folder, name, file, size: 0, printed: 0 }), tail: Tail::default() })
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.tail.feed(bytes);
        self.file.take_if(|log| log.write(bytes).is_err());
    }

    /// What a card shows: for a failure, enough to act on.
    pub fn excerpt(&mut self, has_failed: bool) -> String {
        if !has_failed {
            return matcher::last_lines(self.tail.bytes(), 3, 300);
        }
        let last = matcher::last_lines(self.tail.bytes(), 25, 1500);
        match self.file.as_mut().and_then(LogFile::first_complaint) {
            Some(first) if !first.lines().next().is_some_and(|line| last.contains(line)) => {
                let before_last: Vec<_> = first
                    .lines()
                    .take(COMPLAINT_LINES)
                    .take_while(|line| !last.starts_with(&format!("{line}\n")))
                    .collect();
                format!("{}\n…\n{last}", before_last.join("\n"))
            }
            _ => last,
        }
    }
}

impl LogFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.size += bytes.len() as u64;
        self.printed += bytes.len() as u64;
        if self.size > LONGEST { self.cut() } else { Ok(()) }
    }

    /// A shorter file takes its place. Readers finish the old one first, so they miss nothing.
    fn cut(&mut self) -> io::Result<()> {
        let draft = format!("{}.new", self.name);
        let mut shorter = self.folder.file(&draft, Access::New)?;
        self.file.seek(SeekFrom::Start(self.size - TAIL))?;
        let mid_line = BufReader::new(&self.file).take(HEAD).skip_until(b'\n')? as u64;
        let kept = TAIL - mid_line;
        self.file.rewind()?;
        io::copy(&mut (&self.file).take(HEAD), &mut shorter)?;
        writeln!(shorter, "{CUT}{}]", self.printed - HEAD - kept)?;
        self.file.seek(SeekFrom::Start(self.size - kept))?;
        io::copy(&mut (&self.file).take(kept), &mut shorter)?;
        self.folder.rename(&draft, &self.name)?;
        (self.size, self.file) = (shorter.stream_position()?, shorter);
        Ok(())
    }

    fn first_complaint(&mut self) -> Option<String> {
        let mut scan = Scan::new(Patterns { regex: Some(COMPLAINT.into()), ..Patterns::default() }.compile().ok()?);
        self.file.rewind().ok()?;
        let mut reader = BufReader::with_capacity(1 << 16, &self.file);
        while !scan.is_decided() && !reader.fill_buf().ok()?.is_empty() {
            scan.feed(reader.buffer());
            reader.consume(reader.buffer().len());
        }
        let hit = scan.findings(true).proof?;
        let mut following = Vec::new();
        reader.seek(SeekFrom::Start(hit.end)).ok()?;
        reader.take(COMPLAINT_BYTES).read_to_end(&mut following).ok()?;
        following.truncate(memchr::memrchr(b'\n', &following).unwrap_or(0));
        Some(format!("{}\n{}", hit.line, matcher::last_lines(&following, usize::MAX, usize::MAX)))
    }
}

/// Reads a job's log as it grows.
pub struct Reader {
    folder: Folder,
    name: String,
    file: File,
}

/// How far the job's own output is ahead of offsets in the log's tail, and where that tail starts.
fn shift(mut file: &File) -> io::Result<(i64, u64)> {
    let mut line = Vec::new();
    file.seek(SeekFrom::Start(HEAD))?;
    BufReader::new(file).take(128).read_until(b'\n', &mut line)?;
    let cut =
        str::from_utf8(&line).ok().and_then(|line| line.strip_prefix(CUT)?.strip_suffix("]\n")?.parse::<i64>().ok());
    Ok(cut.map_or((0, 0), |cut| (cut.saturating_sub(line.len() as i64), HEAD + line.len() as u64)))
}

impl Reader {
    pub fn open(store: &Store, id: &str) -> io::Result<Self> {
        let (folder, name) = (store.side_folder(FOLDER, Access::Read)?, file_name(id, LOG));
        Ok(Self { file: folder.file(&name, Access::Read)?, folder, name })
    }

    /// The end of what has been printed so far.
    pub fn last_bytes(mut self, count: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file.seek(SeekFrom::Start(self.file.metadata()?.len().saturating_sub(count)))?;
        self.file.take(count).read_to_end(&mut bytes).map(|_| bytes)
    }

    /// Copies what is new to `sink`.
    pub fn copy_new(&mut self, sink: &mut dyn Write) -> io::Result<()> {
        let latest = self.folder.file(&self.name, Access::Read)?;
        io::copy(&mut self.file, sink)?;
        if Stamp::of(&latest.metadata()?).identity != Stamp::of(&self.file.metadata()?).identity {
            let printed = self.file.stream_position()?.saturating_add_signed(shift(&self.file)?.0);
            let (ahead, tail_start) = shift(&latest)?;
            let offset = printed.saturating_add_signed(-ahead);
            self.file = latest;
            // A reader that fell behind is shown the line that says so.
            self.file.seek(SeekFrom::Start(if offset < tail_start { HEAD } else { offset }))?;
            io::copy(&mut self.file, sink)?;
        }
        sink.flush()
    }
}
