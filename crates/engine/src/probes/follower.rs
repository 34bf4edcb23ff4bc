//! Follows a log by its path, reading only new bytes, through truncation, rotation and replacement.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::matcher::{Findings, Hit, Matcher, Scan};
use waitfold_core::policy::Policy;
use waitfold_core::{Error, Result, is_default};
use waitfold_sys::platform::{self, Stamp};
use waitfold_wait::gate;
use waitfold_wait::reactor::Look;

use super::rotation::{self, AlreadyRead, Position, read_at};

const CHUNK: u64 = 96 * 1024;
/// How much of a line that had begun before the starting position is read. It starts at a whole unit of UTF-16.
const LOOKED_BACK: u64 = 4096;
/// A file up to this size that was written without growing is read again whole.
const SMALL: u64 = 1 << 20;
/// The clock that stamps files can lag this far behind the system's.
const FILE_CLOCK_LAG: std::time::Duration = std::time::Duration::from_millis(20);

/// The metadata at `path`, or nothing if there is no such file.
pub fn stamp_at(path: &Path) -> Result<Option<Stamp>> {
    Stamp::if_present(path).map_err(unreadable)
}

/// 0 stands for no file.
pub fn fingerprint_of(stamp: Option<Stamp>) -> u64 {
    stamp.map_or(0, |stamp| stamp.fingerprint())
}

pub fn unreadable(cause: io::Error) -> Error {
    let is_lasting = matches!(cause.kind(), ErrorKind::InvalidInput | ErrorKind::InvalidFilename);
    Error::at("path", format_args!("cannot be read: {cause}")).transient_if(!is_lasting)
}

/// When a path last changed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Quiet {
    fingerprint: u64,
    pub since: Timestamp,
}

impl Quiet {
    /// Takes in a look at the path, and gives since when it has not changed.
    pub fn update(quiet: &mut Option<Self>, stamp: Option<Stamp>, now: Timestamp) -> Timestamp {
        let fingerprint = fingerprint_of(stamp);
        let since = match (*quiet, stamp) {
            (Some(earlier), _) if earlier.fingerprint == fingerprint => earlier.since,
            (None, Some(stamp)) => stamp.changed_at,
            _ => now,
        };
        // The clock may have been set back.
        quiet.insert(Self { fingerprint, since: since.min(now) }).since
    }
}

/// Where a later call goes on.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bookmark {
    /// At the start of a line. Nothing if there has been no file.
    #[serde(skip_serializing_if = "is_default")]
    position: Option<Position>,
    /// What came before the position does not count, so a mere `touch` must not replay it.
    #[serde(skip_serializing_if = "is_default")]
    skips_old: bool,
    #[serde(skip_serializing_if = "is_default")]
    proof: Option<Hit>,
    #[serde(flatten)]
    already_read: AlreadyRead,
    #[serde(skip_serializing_if = "is_default")]
    quiet: Option<Quiet>,
    /// A log went away between two calls, with whatever had been added to it.
    #[serde(skip_serializing_if = "is_default")]
    has_missed_some: bool,
    /// The end of what the log held when the wait began. That is proof only while the log still holds it.
    #[serde(skip_serializing_if = "is_default")]
    old_end: Option<Position>,
    #[serde(skip_serializing_if = "is_default")]
    has_lost_proof: bool,
    /// A file that takes the log's place has nothing new if it was last written before this.
    #[serde(skip_serializing_if = "is_default")]
    new_since: Option<Timestamp>,
    /// The identity and size of a log that was locked when the wait began, until it can be read.
    #[serde(skip_serializing_if = "is_default")]
    locked: Option<(u64, u64)>,
}

pub struct Follower {
    path: PathBuf,
    policy: Arc<Policy>,
    matcher: Matcher,
    bookmark: Bookmark,
    /// Made when a file is first open, since where it starts depends on what the file holds.
    scan: Option<Scan>,
    /// Kept open, so that what is written just before a rotation is still read.
    file: Option<File>,
    /// How far that file has been read.
    position: Position,
    /// Its metadata when it was last read to its end.
    stamp: Option<Stamp>,
    /// The log may have been rotated since an earlier call.
    is_resuming: bool,
    /// The rotated logs that have to be read before the one at the path.
    backlog: VecDeque<File>,
    /// The last look found no file, so the next one there is no copy of the log.
    was_absent: bool,
}

impl Follower {
    pub fn new(path: PathBuf, matcher: Matcher, policy: Arc<Policy>) -> Self {
        Self {
            path,
            policy,
            matcher,
            bookmark: Bookmark {
                already_read: AlreadyRead::before(Timestamp::now() - FILE_CLOCK_LAG),
                ..Bookmark::default()
            },
            scan: None,
            file: None,
            position: Position::default(),
            stamp: None,
            is_resuming: false,
            backlog: VecDeque::new(),
            was_absent: false,
        }
    }

    pub fn resume(&mut self, bookmark: Bookmark) {
        self.position = bookmark.position.unwrap_or_default();
        self.bookmark = bookmark;
        self.is_resuming = true;
    }

    /// Fails if the log cannot be read, unless that is for a lock, which will pass.
    pub fn check(&self) -> Result<()> {
        match gate::open(&self.path, &self.policy)? {
            Err(cause) if !platform::is_absent(&cause) && !platform::is_locked(&cause) => Err(unreadable(cause)),
            _ => Ok(()),
        }
    }

    /// Notes what the log holds as the wait begins. With `new_only`, that is skipped.
    pub fn begin(&mut self, new_only: bool) -> Result<()> {
        self.bookmark.new_since = new_only.then(Timestamp::now);
        let end_of = |file| Stamp::of(&file).and_then(|stamp| Position::new(&file, stamp.identity, stamp.size));
        match gate::open(&self.path, &self.policy)?.and_then(end_of) {
            Ok(end) => self.begin_at(end),
            Err(cause) if platform::is_absent(&cause) => {}
            Err(cause) if platform::is_locked(&cause) => {
                self.bookmark.locked = stamp_at(&self.path)?.map(|stamp| (stamp.identity, stamp.size));
            }
            Err(cause) => return Err(unreadable(cause)),
        }
        Ok(())
    }

    fn begin_at(&mut self, end: Position) {
        if self.bookmark.new_since.is_some() {
            self.skip_to(end);
        } else {
            self.bookmark.old_end = Some(end).filter(|end| end.offset > 0);
        }
    }

    /// Finishes [`Self::begin`] for a log that was locked. What was written under the lock since then is new.
    fn begin_after_lock(&mut self) -> Result<()> {
        let Some((identity, size)) = self.bookmark.locked else { return Ok(()) };
        let mut end = Position { identity, ..Position::default() };
        if let Some(file) = self.open()? {
            let stamp = Stamp::of(&file).map_err(unreadable)?;
            if stamp.identity == identity && stamp.size >= size {
                end = Position::new(&file, identity, size).map_err(unreadable)?;
            }
        }
        self.begin_at(end);
        self.bookmark.locked = None;
        Ok(())
    }

    fn skip_to(&mut self, position: Position) {
        self.position = position;
        self.bookmark.position = Some(position);
        self.bookmark.skips_old = position.offset > 0;
        self.scan = None;
    }

    /// Whether the line was in the log when the wait began.
    pub fn is_old(&self, hit: &Hit) -> bool {
        self.bookmark.old_end.is_some_and(|end| hit.end <= end.offset)
    }

    pub fn has_lost_proof(&self) -> bool {
        self.bookmark.has_lost_proof
    }

    pub fn still_holds(&self, hit: &Hit) -> Result<bool> {
        // A file under /proc has no size to compare.
        let has_no_size = self.stamp.is_some_and(|stamp| stamp.size == 0);
        Ok(hit.end > 0 && (has_no_size || self.holds(self.position)?))
    }

    /// Whether the file at the path has the bytes before `position`.
    fn holds(&self, position: Position) -> Result<bool> {
        let Some(file) = self.open()? else { return Ok(false) };
        Stamp::of(&file).and_then(|stamp| position.fits(&file, stamp)).map_err(unreadable)
    }

    /// Stops counting what the log held when the wait began, if it no longer does. Says whether that is so.
    fn drop_old_lines(&mut self) -> Result<bool> {
        let Some(end) = self.bookmark.old_end else { return Ok(false) };
        if self.holds(end)? {
            return Ok(false);
        }
        let proof = self.scan.as_ref().map_or_else(|| self.bookmark.proof.clone(), |scan| scan.findings(true).proof);
        if proof.is_some_and(|proof| self.is_old(&proof)) {
            self.bookmark.has_lost_proof = true;
            self.bookmark.proof = None;
            self.scan.iter_mut().for_each(Scan::forget_proof);
        }
        if self.position.offset < end.offset {
            self.skip_to(end);
        }
        self.bookmark.old_end = None;
        self.bookmark.skips_old = true;
        self.stamp = None;
        Ok(true)
    }

    /// Goes on at the same place if a copy has replaced the log, as `rsync` and editors do.
    fn move_to_copy(&mut self, stamp: Option<Stamp>) -> Result<()> {
        let was_absent = std::mem::replace(&mut self.was_absent, stamp.is_none());
        if let Some(Stamp { identity, .. }) = stamp.filter(|stamp| stamp.identity != self.position.identity)
            && self.bookmark.skips_old
            && !was_absent
            && self.holds(self.position)?
            && !rotation::has_rotated(&self.path, self.position.identity)
        {
            self.position.identity = identity;
            self.bookmark.position = self.bookmark.position.map(|position| Position { identity, ..position });
            self.file = None;
        }
        Ok(())
    }

    pub fn bookmark(&self) -> &Bookmark {
        &self.bookmark
    }

    /// The bookmark from which the line after `hit` is read.
    pub fn bookmark_after(&self, hit: &Hit) -> Result<Bookmark> {
        let reopened = if self.file.is_none() { self.open()? } else { None };
        let mut next = Bookmark {
            already_read: self.bookmark.already_read.clone(),
            new_since: self.bookmark.new_since,
            ..Bookmark::default()
        };
        if let Some(file) = self.file.as_ref().or(reopened.as_ref()) {
            let stamp = Stamp::of(file).map_err(unreadable)?;
            let is_in_this_file = stamp.identity == self.position.identity && hit.end <= stamp.size;
            let offset = if is_in_this_file { hit.end } else { 0 };
            next.position = Some(Position::new(file, stamp.identity, offset).map_err(unreadable)?);
            next.skips_old = offset > 0;
        }
        Ok(next)
    }

    fn open(&self) -> Result<Option<File>> {
        match gate::open(&self.path, &self.policy)? {
            Err(cause) if platform::is_absent(&cause) => Ok(None),
            opened => opened.map(Some).map_err(unreadable),
        }
    }

    pub fn exists(&self) -> bool {
        self.bookmark.position.is_some()
    }

    pub fn has_missed_some(&self) -> bool {
        self.bookmark.has_missed_some
    }

    /// When the log last changed, as far as we know.
    pub fn quiet_since(&self, now: Timestamp) -> Timestamp {
        self.bookmark.quiet.map_or(Timestamp::MIN, |quiet| quiet.since.min(now))
    }

    /// Reads what is new.
    pub fn advance(&mut self, look: &mut Look<'_>) -> Result<Findings> {
        look.on_change(&self.path);
        self.begin_after_lock()?;
        let stamp = stamp_at(&self.path)?;
        if stamp.is_some() {
            Quiet::update(&mut self.bookmark.quiet, stamp, look.now);
        }
        self.drop_old_lines()?;
        self.move_to_copy(stamp)?;
        // A waiter that was suspended can miss a rotation, just as one between two calls can.
        if self.is_resuming || (self.scan.is_some() && stamp != self.stamp && !self.must_stop(look)) {
            self.find_rotated_logs()?;
            self.is_resuming = false;
        }
        let had_proof = self.bookmark.proof.is_some();
        self.read_all(stamp, look)?;
        // The log may have been replaced while it was being read.
        if self.drop_old_lines()? {
            self.read_all(stamp_at(&self.path)?, look)?;
        }
        look.must_save |= !had_proof && self.bookmark.proof.is_some();
        let quiet_since = self.quiet_since(look.now);
        Ok(match &self.scan {
            Some(scan) => look.believe(quiet_since, |at_rest| scan.findings(at_rest)),
            None => Findings { proof: self.bookmark.proof.clone(), failure: None },
        })
    }

    fn find_rotated_logs(&mut self) -> Result<()> {
        let is_same_log = match self.open()? {
            Some(file) => Stamp::of(&file).and_then(|stamp| self.position.is_in(&file, stamp)).map_err(unreadable)?,
            None => false,
        };
        // An empty log looks the same after it has been copied and truncated.
        if is_same_log && self.position.offset > 0 {
            return Ok(());
        }
        let rotated = rotation::find(&self.path, self.bookmark.position, &self.bookmark.already_read, &self.policy);
        // The file that is still open has the rest of the log, and must be read first.
        if !self.is_resuming && rotated.unfinished.is_none() {
            return Ok(());
        }
        self.backlog = rotated.skipped.into();
        match rotated.unfinished {
            Some((file, stamp)) => {
                self.position.identity = stamp.identity;
                self.backlog.push_front(file);
            }
            None => self.bookmark.has_missed_some |= self.bookmark.position.is_some() && !is_same_log,
        }
        Ok(())
    }

    /// Whether to stay in the file that is being read: nothing later can matter, or the call is ending.
    fn must_stop(&self, look: &Look<'_>) -> bool {
        look.has_yielded() || self.scan.as_ref().is_some_and(Scan::is_decided)
    }

    /// `stamp` is that of the file at the path.
    fn read_all(&mut self, stamp: Option<Stamp>, look: &Look<'_>) -> Result<()> {
        while !self.must_stop(look)
            && let Some(rotated) = self.backlog.pop_front()
        {
            self.catch_up(&rotated, look).map_err(unreadable)?;
            if let Some(stamp) = self.stamp.filter(|_| !self.must_stop(look)) {
                self.bookmark.already_read.add(stamp);
            }
            self.file = Some(rotated);
        }
        let is_replaced = stamp.is_none_or(|stamp| stamp.identity != self.position.identity);
        if is_replaced && let Some(old) = self.file.take() {
            if !self.must_stop(look) {
                self.read_on(&old, look).map_err(unreadable)?;
            }
            self.file = (stamp.is_none() || self.must_stop(look)).then_some(old);
        }
        // Files under /proc have no size, and change without a trace.
        let has_news = stamp.is_some_and(|stamp| Some(stamp) != self.stamp || stamp.size == 0);
        if has_news
            && !self.must_stop(look)
            && let Some(file) = self.file.take().map_or_else(|| self.open(), |file| Ok(Some(file)))?
        {
            let is_first_read = self.scan.is_none();
            let is_new_log = self.catch_up(&file, look).map_err(unreadable)?;
            if let Some(current) = stamp.filter(|_| is_first_read || is_new_log) {
                self.bookmark.already_read.add_all_rotated(&self.path, current);
            }
            self.file = platform::can_keep_open(&file).then_some(file);
        }
        Ok(())
    }

    /// Reads what is new in `file`, from its start if it is not the log that was being read. Says whether it is not.
    fn catch_up(&mut self, file: &File, look: &Look<'_>) -> io::Result<bool> {
        let stamp = Stamp::of(file)?;
        let is_same_log = self.position.is_in(file, stamp)?;
        // It may also just have been touched, or be in the midst of a write, which sets the time before the size.
        let may_be_rewritten = !self.bookmark.skips_old && stamp.size == self.position.offset && stamp.size <= SMALL;
        let is_old_replacement =
            !is_same_log && self.exists() && self.bookmark.new_since.is_some_and(|since| stamp.written_at < since);
        if is_old_replacement {
            self.bookmark.proof.iter_mut().for_each(|proof| proof.end = 0);
            self.skip_to(Position::new(file, stamp.identity, stamp.size)?);
        } else if !is_same_log || may_be_rewritten {
            self.position = Position { identity: stamp.identity, ..Position::default() };
            self.bookmark.position = None;
            self.bookmark.skips_old = false;
            match (&mut self.scan, &mut self.bookmark.proof) {
                (Some(scan), _) if is_same_log => scan.rewind(),
                (Some(scan), _) => scan.restart(),
                (None, Some(proof)) if !is_same_log => proof.end = 0,
                (None, _) => {}
            }
        }
        if self.scan.is_none() {
            let offset = self.position.offset;
            let start = offset.saturating_sub(LOOKED_BACK).next_multiple_of(2);
            let before = read_at(file, start, offset - start)?;
            let scan = Scan::resume(self.matcher.clone(), &read_at(file, 0, 3)?, &before, offset);
            self.scan = Some(scan.with_proof(self.bookmark.proof.clone()));
        }
        self.bookmark.already_read.advance_to(stamp.written_at);
        self.read_on(file, look)?;
        self.stamp = (!look.has_yielded()).then_some(stamp);
        Ok(!is_same_log)
    }

    /// Reads up to the size that the file has now, so that a writer faster than us cannot hold up the wait.
    fn read_on(&mut self, mut file: &File, look: &Look<'_>) -> io::Result<()> {
        let Some(scan) = &mut self.scan else { return Ok(()) };
        let end = Some(file.metadata()?.len()).filter(|size| *size > 0).unwrap_or(SMALL);
        let Position { identity, mut offset, .. } = self.position;
        let mut buffer = vec![0; end.saturating_sub(offset).min(CHUNK) as usize];
        file.seek(SeekFrom::Start(offset))?;
        while offset < end && !scan.is_decided() {
            let length = file.read(&mut buffer)?;
            scan.feed(&buffer[..length]);
            offset += length as u64;
            self.position.offset = offset;
            if length == 0 || (offset < end && look.should_yield()) {
                break;
            }
        }
        self.position = Position::new(file, identity, offset)?;

        let (line_start, proof) = scan.resume_point();
        // The line may have begun in what was skipped.
        let earlier = self.bookmark.position.map_or(0, |position| position.offset);
        let resume_at = line_start.max(earlier).min(offset);
        self.bookmark.position =
            Some(if resume_at == offset { self.position } else { Position::new(file, identity, resume_at)? });
        self.bookmark.proof = proof.cloned();
        Ok(())
    }
}
