//! Follows a log by its path, reading only new bytes, through truncation, rotation and replacement.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use waitfold_core::condition::file::Baseline;
use waitfold_core::matcher::{Findings, Hit, Matcher, Scan};
use waitfold_core::policy::Policy;
use waitfold_core::{Error, Result, Span, text};

use super::Look;
use crate::gate;
use crate::platform::{self, Stamp};

const CHUNK: u64 = 96 * 1024;
/// How much of the start of a file, and of what was last read, must be unchanged for it to count as the same log.
const FINGERPRINTED: u64 = 4096;
/// How much of a line that had begun before the baseline is read. It starts at a whole unit of UTF-16.
const LOOKED_BACK: u64 = 4096;
/// A file up to this size that was written without growing is read again whole.
const SMALL: u64 = 1 << 20;
/// An unended line that has not grown for this long counts as whole.
const AT_REST: Span = Span::millis(250);

#[derive(Clone, Copy, Default, PartialEq)]
struct Position {
    identity: u64,
    offset: u64,
    fingerprint: u64,
}

impl Position {
    fn is_in(self, file: &File, stamp: Stamp) -> io::Result<bool> {
        Ok(stamp.identity == self.identity
            && stamp.size >= self.offset
            && fingerprint(file, self.offset)? == self.fingerprint)
    }
}

pub struct Follower {
    path: PathBuf,
    policy: Arc<Policy>,
    matcher: Matcher,
    /// Made when the file is first open, since where it starts depends on what the file holds.
    scan: Option<Scan>,
    /// Kept open, so that what is written just before a rotation is still read.
    file: Option<File>,
    position: Position,
    /// What was there at the start does not count, so a mere `touch` must not replay it.
    skips_old: bool,
    stamp: Option<Stamp>,
    /// When the file last changed, as far as we know.
    pub changed_at: Timestamp,
}

fn is_absent(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// The metadata at `path`, or nothing if there is no such file.
pub fn stamp_at(path: &Path) -> Result<Option<Stamp>> {
    match Stamp::at(path) {
        Err(cause) if is_absent(&cause) => Ok(None),
        found => found.map(Some).map_err(unreadable),
    }
}

fn unreadable(cause: io::Error) -> Error {
    let error = Error::at("path", format_args!("cannot be read: {cause}"));
    if matches!(cause.kind(), ErrorKind::InvalidInput | ErrorKind::InvalidFilename) { error } else { error.passing() }
}

fn read_at(mut file: &File, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length as usize);
    file.seek(SeekFrom::Start(offset))?;
    file.take(length).read_to_end(&mut bytes).map(|_| bytes)
}

fn fingerprint(file: &File, offset: u64) -> io::Result<u64> {
    let head = offset.min(FINGERPRINTED);
    let tail = (offset - head).min(FINGERPRINTED);
    Ok(text::fingerprint(&[read_at(file, 0, head)?, read_at(file, offset - tail, tail)?].concat()))
}

/// What counts by now in a stream that may go on. `findings` is as [`Scan::findings`].
pub fn believed(look: &mut Look<'_>, changed_at: Timestamp, findings: impl Fn(bool) -> Findings) -> Findings {
    let (sure, at_rest) = (findings(false), findings(true));
    if sure == at_rest || look.is_last || look.has_reached(AT_REST.after(changed_at)) {
        return at_rest;
    }
    // An unended line that looks like a failure holds back the proof before it.
    Findings { proof: sure.proof.filter(|_| at_rest.failure.is_none()), ..sure }
}

impl Follower {
    pub fn new(path: PathBuf, matcher: Matcher, policy: Arc<Policy>, since: Option<&Baseline>) -> Self {
        let position = match since {
            Some(Baseline::Marks(marks)) if let [identity, offset, fingerprint] = marks[..] => {
                Position { identity, offset, fingerprint }
            }
            _ => Position::default(),
        };
        let skips_old = position.offset > 0;
        Self {
            path,
            policy,
            matcher,
            scan: None,
            file: None,
            position,
            skips_old,
            stamp: None,
            changed_at: Timestamp::MIN,
        }
    }

    /// The baseline from which the line after `hit` is read.
    pub fn baseline_after(&self, hit: &Hit) -> Result<Baseline> {
        self.baseline(Some(hit.end))
    }

    /// The baseline that skips the file's first `offset` bytes, or all that it holds now.
    pub fn baseline(&self, offset: Option<u64>) -> Result<Baseline> {
        let Some(file) = self.open()? else { return Ok(Baseline::MISSING) };
        let stamp = Stamp::of(&file).map_err(unreadable)?;
        let is_same_log = |offset: &u64| stamp.identity == self.position.identity && *offset <= stamp.size;
        let offset = offset.map_or(stamp.size, |offset| Some(offset).filter(is_same_log).unwrap_or(0));
        Ok(Baseline::Marks(vec![stamp.identity, offset, fingerprint(&file, offset).map_err(unreadable)?]))
    }

    pub fn open(&self) -> Result<Option<File>> {
        match gate::open(&self.path, &self.policy)? {
            Err(cause) if is_absent(&cause) => Ok(None),
            opened => opened.map(Some).map_err(unreadable),
        }
    }

    /// Reads what is new.
    pub fn advance(&mut self, look: &mut Look<'_>) -> Result<Findings> {
        look.on_change(&self.path);
        let stamp = stamp_at(&self.path)?;
        let is_replaced = stamp.is_none_or(|stamp| stamp.identity != self.position.identity);
        if is_replaced
            && self.skips_old
            && self.scan.is_none()
            && let Some(old) = self.rotated()
        {
            self.catch_up(&old, look).map_err(unreadable)?;
            self.file = Some(old);
        }
        if is_replaced && let Some(old) = self.file.take() {
            self.read_on(&old, look).map_err(unreadable)?;
            self.file = stamp.is_none().then_some(old);
        }
        // Files under /proc have no size, and change without a trace.
        if stamp.is_some_and(|stamp| Some(stamp) != self.stamp || stamp.size == 0)
            && let Some(file) = self.file.take().map_or_else(|| self.open(), |file| Ok(Some(file)))?
        {
            self.catch_up(&file, look).map_err(unreadable)?;
            self.file = platform::can_spare(&file).then_some(file);
        }
        // The clock may have been set back.
        self.changed_at = self.changed_at.min(look.now);
        let Some(scan) = &self.scan else { return Ok(Findings::default()) };
        Ok(believed(look, self.changed_at, |at_rest| scan.findings(at_rest)))
    }

    pub fn exists(&self) -> bool {
        self.stamp.is_some()
    }

    /// The log that an earlier call was reading, if it has since been renamed to something like `app.log.1`.
    fn rotated(&self) -> Option<File> {
        let stem = self.path.file_stem()?.as_encoded_bytes();
        let siblings = self.path.parent()?.read_dir().ok()?.flatten();
        let mut alike = siblings.filter(|it| it.file_name().as_encoded_bytes().starts_with(stem)).map(|it| it.path());
        let path = alike.find(|path| Stamp::at(path).is_ok_and(|stamp| stamp.identity == self.position.identity))?;
        let file = gate::open(&path, &self.policy).ok()?.ok()?;
        self.position.is_in(&file, Stamp::of(&file).ok()?).ok()?.then_some(file)
    }

    fn catch_up(&mut self, file: &File, look: &Look<'_>) -> io::Result<()> {
        let stamp = Stamp::of(file)?;
        let (is_same_log, offset) = (self.position.is_in(file, stamp)?, self.position.offset);
        // It may also just have been touched, or be in the midst of a write, which sets the time before the size.
        let may_be_rewritten = !self.skips_old && stamp.size == offset && offset <= SMALL;
        if !is_same_log || (may_be_rewritten && !self.scan.as_ref().is_some_and(Scan::is_decided)) {
            (self.position, self.skips_old) = (Position { identity: stamp.identity, ..Position::default() }, false);
            self.scan.iter_mut().for_each(if is_same_log { Scan::rewind } else { Scan::restart });
        }
        if self.scan.is_none() {
            let offset = self.position.offset;
            let start = offset.saturating_sub(LOOKED_BACK).next_multiple_of(2);
            let before = read_at(file, start, offset - start)?;
            self.scan = Some(Scan::resume(self.matcher.clone(), &read_at(file, 0, 3)?, &before, offset));
        }
        match self.stamp.replace(stamp) {
            None => self.changed_at = stamp.changed_at.min(look.now),
            Some(earlier) if earlier != stamp => self.changed_at = look.now,
            Some(_) => {}
        }
        self.read_on(file, look)
    }

    /// Reads up to the size that the file has now, so that a writer faster than us cannot hold up the wait.
    fn read_on(&mut self, mut file: &File, look: &Look<'_>) -> io::Result<()> {
        let Some(scan) = &mut self.scan else { return Ok(()) };
        let end = Some(file.metadata()?.len()).filter(|size| *size > 0).unwrap_or(SMALL);
        let mut buffer = vec![0; end.saturating_sub(self.position.offset).min(CHUNK) as usize];
        file.seek(SeekFrom::Start(self.position.offset))?;
        while self.position.offset < end && !scan.is_decided() {
            if look.inbox.is_stopping() {
                self.stamp = None;
                return Err(ErrorKind::Interrupted.into());
            }
            let length = file.read(&mut buffer)?;
            if length == 0 {
                break;
            }
            scan.feed(&buffer[..length]);
            self.position.offset += length as u64;
        }
        self.position.fingerprint = fingerprint(file, self.position.offset)?;
        Ok(())
    }
}
