//! A job's log: bounded on disk, and keeping its head and its tail.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};

use jiff::Timestamp;
use waitfold_core::digest::Digest;
use waitfold_core::jobs::Job;
use waitfold_core::jobs::native::Outcome;
use waitfold_core::matcher::{self, Tail};
use waitfold_hosts::background::BackgroundCommands;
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

/// The line that a host adds to a command's output is within this many bytes of the end.
const TRAILER_BYTES: u64 = 64;

/// Writes a job's output to its log. After a disk error, the job continues without a log.
#[derive(Default)]
pub struct Writer {
    file: Option<LogFile>,
    tail: Tail,
    /// It sees all the output, also what the log loses.
    digest: Digest,
    /// How many bytes the job has printed.
    pub printed: u64,
}

struct LogFile {
    folder: Folder,
    name: String,
    draft: String,
    file: File,
    size: u64,
    /// The size past which it is cut.
    limit: u64,
}

impl Writer {
    pub fn create(store: &Store, id: &str) -> io::Result<Self> {
        let folder = store.data_folder(FOLDER, Access::Write)?;
        let name = file_name(id, LOG);
        let file = folder.file(&name, Access::New)?;
        Ok(Self {
            file: Some(LogFile { folder, name, draft: file_name(id, TEMP_LOG), file, size: 0, limit: LONGEST }),
            ..Self::default()
        })
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.tail.feed(bytes);
        self.digest.feed(bytes);
        self.printed += bytes.len() as u64;
        self.file.take_if(|log| log.write(bytes, self.printed).is_err());
    }

    /// What a card shows: for a failure, enough to act on.
    pub fn excerpt(&self, has_failed: bool) -> String {
        if has_failed { self.digest.finish() } else { last_words(self.tail.bytes()) }
    }
}

/// As [`Writer::excerpt`], for the first `length` bytes of output that a host has kept.
pub(super) fn excerpt_of(mut whole: impl Read + Seek, length: u64, has_failed: bool) -> String {
    if !has_failed {
        return last_words(
            &bytes_before(whole, length, CHUNK as u64).or_trace("read a job's output").unwrap_or_default(),
        );
    }
    let mut digest = Digest::default();
    let read =
        whole.rewind().and_then(|()| io::copy(&mut BufReader::with_capacity(CHUNK, whole.take(length)), &mut digest));
    read.or_trace("read a job's output");
    digest.finish()
}

/// What a card shows of a job that went well.
fn last_words(tail: &[u8]) -> String {
    matcher::last_lines(tail, 3, 300)
}

fn bytes_before(mut whole: impl Read + Seek, end: u64, count: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    whole.seek(SeekFrom::Start(end.saturating_sub(count)))?;
    whole.take(count.min(end)).read_to_end(&mut bytes).map(|_| bytes)
}

impl LogFile {
    fn write(&mut self, bytes: &[u8], printed: u64) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.size += bytes.len() as u64;
        if self.size > self.limit { self.cut(printed) } else { Ok(()) }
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
        // This closes the old file. Some Windows volumes cannot replace one that is open.
        self.file = shorter;
        if let Err(cause) = self.folder.rename(&self.draft, &self.name) {
            return self.put_off_cut(cause);
        }
        self.size = self.file.stream_position()?;
        self.limit = LONGEST;
        Ok(())
    }

    /// Goes on in the old file, up to twice the usual size. On Windows a reader can keep it from being replaced.
    fn put_off_cut(&mut self, cause: io::Error) -> io::Result<()> {
        self.file = self.folder.file(&self.name, Access::Write)?;
        self.file.seek(SeekFrom::Start(self.size))?;
        self.folder.remove(&self.draft)?;
        self.limit += HEAD;
        if self.limit <= 2 * LONGEST { Ok(()) } else { Err(cause) }
    }
}

/// Reads a job's output from its log, as that grows and is cut.
pub struct Reader {
    folder: Folder,
    name: String,
    file: File,
    cut: Option<Cut>,
    /// The host that writes the file, if it is not one of our logs.
    host: Option<&'static dyn BackgroundCommands>,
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
        Ok(Self { cut: cut_of(&file)?, file, folder, name, host: None, position: 0 })
    }

    pub fn of(store: &Store, job: &Job) -> io::Result<Self> {
        if job.native.is_some() { Self::of_host(job) } else { Self::open(store, &job.id) }
    }

    pub(super) fn of_host(job: &Job) -> io::Result<Self> {
        let place = || {
            let native = job.native.as_ref()?;
            let path = native.output.as_ref()?;
            Some((super::native::background_of(&native.provider)?, path.parent()?, path.file_name()?.to_str()?))
        };
        let (host, folder, name) =
            place().ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "its host keeps no live output"))?;
        let folder = Folder::open(folder, Access::Read)?;
        let file = folder.file(name, Access::Read)?;
        Ok(Self { cut: None, file, folder, name: name.into(), host: Some(host), position: 0 })
    }

    /// Where the job's own output ends in the file, and what the host's line after it says.
    fn end(&self) -> io::Result<(u64, Option<Outcome>)> {
        let size = self.file.metadata()?.len();
        let Some(host) = self.host else { return Ok((size, None)) };
        let trailer = host.trailer(&bytes_before(&self.file, size, TRAILER_BYTES)?);
        Ok(trailer.map_or((size, None), |(length, outcome)| (size - length as u64, Some(outcome))))
    }

    /// What the host's last line says, and when it was written.
    pub(super) fn trailer(&self) -> io::Result<Option<(Outcome, Timestamp)>> {
        Ok(self.end()?.1.zip(Some(Stamp::of(&self.file)?.written_at)))
    }

    /// How much an ended job printed, and the excerpt for its card.
    pub(super) fn summary(&self, has_failed: bool) -> (u64, String) {
        let (length, _) = self.end().or_trace("read a job's output").unwrap_or_default();
        (length, excerpt_of(&self.file, length, has_failed))
    }

    /// The digest of what has been printed from the offset `from` on.
    pub(super) fn digest_from(mut self, from: u64) -> io::Result<String> {
        let mut digest = Digest::default();
        let mut buffer = vec![0; CHUNK];
        // A job that prints faster than we read must not keep us here.
        let (_, end) = self.printed()?;
        self.position = from;
        while let Some(piece) = self.read(&mut buffer)? {
            if let Piece::Output(bytes) = piece {
                digest.feed(bytes);
            }
            if self.position >= end {
                break;
            }
        }
        Ok(digest.finish())
    }

    pub fn can_stay_open(&self) -> bool {
        waitfold_sys::platform::can_keep_open(&self.file)
    }

    /// The end of what has been printed so far.
    pub fn last_bytes(self, count: u64) -> io::Result<Vec<u8>> {
        bytes_before(&self.file, self.end()?.0, count)
    }

    /// Where the output ends in the file, and in all that the job has printed.
    fn printed(&self) -> io::Result<(u64, u64)> {
        let (size, _) = self.end()?;
        let with_cut = |cut: Cut| (HEAD + size.saturating_sub(cut.tail_start)).saturating_add(cut.bytes);
        Ok((size, self.cut.map_or(size, with_cut)))
    }

    /// The last chunk of what has been printed after the offset `from`, and the offset of its end.
    pub(super) fn recent(self, from: u64) -> io::Result<(Vec<u8>, u64)> {
        let (size, printed) = self.printed()?;
        Ok((bytes_before(&self.file, size, printed.saturating_sub(from).min(CHUNK as u64))?, printed))
    }

    /// Returns `None` at the end of what has been printed so far.
    pub fn read<'a>(&mut self, buffer: &'a mut [u8]) -> io::Result<Option<Piece<'a>>> {
        let mut latest = None;
        loop {
            let (offset, most) = match (self.cut, self.position.checked_sub(HEAD)) {
                (None, _) if self.host.is_some() => (self.position, self.end()?.0.saturating_sub(self.position)),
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
