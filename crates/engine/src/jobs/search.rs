//! Searches a job's output as it grows, and counts the bytes that it could not search.

use std::io;

use serde::{Deserialize, Serialize};
use waitfold_core::jobs::Job;
use waitfold_core::matcher::{Findings, Hit, Matcher, Scan};
use waitfold_store::Store;
use waitfold_sys::trace::Trace;
use waitfold_wait::reactor::Look;

use super::output::{CHUNK, LONGEST, Piece, Reader};

/// Fed to the scanner when a search resumes, so that a line feed at that point is not taken for an empty line.
const AT_LINE_START: &[u8] = b"\r";
/// Stands for the start of a line of which only the rest is searched.
const IN_A_LINE: &[u8] = "…".as_bytes();

/// Where a later call resumes the search.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bookmark {
    /// An offset into all that the job printed.
    pub position: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    proof: Option<Hit>,
    missed: u64,
}

impl Bookmark {
    pub fn at(position: u64) -> Self {
        Self { position, ..Self::default() }
    }
}

pub struct Search {
    /// The offset at which the search began.
    pub start: u64,
    matcher: Matcher,
    reader: Option<Reader>,
    scan: Scan,
    /// What was found before the last gap.
    earlier: Findings,
    /// An offset into all that the job printed.
    position: u64,
    /// This search resumes an earlier one, and does not know yet whether that stopped in the middle of a line.
    is_resuming: bool,
    /// How many bytes could not be searched because they were not in the log.
    pub missed: u64,
}

impl Search {
    pub fn new(matcher: Matcher, Bookmark { position, proof, missed }: Bookmark) -> Self {
        let scan = Scan::resume(matcher.clone(), &[], AT_LINE_START, position).with_proof(proof);
        Self {
            start: position,
            matcher,
            reader: None,
            scan,
            earlier: Findings::default(),
            position,
            is_resuming: position > 0,
            missed,
        }
    }

    pub fn bookmark(&self) -> Bookmark {
        let (line_start, proof) = self.scan.resume_point();
        let proof = self.earlier.proof.as_ref().or(proof).cloned();
        // A failure is found again by searching again from the start.
        let has_failed = self.findings(false).failure.is_some();
        Bookmark {
            position: if has_failed { self.start } else { line_start.clamp(self.start, self.position) },
            proof,
            missed: self.missed,
        }
    }

    /// Reads what is new, and says whether there was any.
    pub fn advance(&mut self, job: &Job, look: &Look<'_>) -> bool {
        let before = self.position;
        // What cannot be read counts as missed once the job has ended.
        self.read_on(job, look).or_trace("search a job's log");
        if let Some(end) =
            job.end.as_ref().filter(|end| end.bytes > self.position && !self.scan.is_decided() && !look.has_yielded())
        {
            // The disk filled, or the job ran on another machine. Only the last lines in its stored record are
            // available.
            self.skip(end.bytes - self.position, AT_LINE_START);
            self.scan.feed(end.output.as_bytes());
        }
        self.position > before
    }

    fn read_on(&mut self, job: &Job, look: &Look<'_>) -> io::Result<()> {
        let mut reader = self.reader.take().map_or_else(|| Reader::of(&look.app.store, job), Ok)?;
        let mut buffer = vec![0; CHUNK];
        let mut read = 0;
        if std::mem::take(&mut self.is_resuming) {
            reader.position = self.position - 1;
            if matches!(reader.read(&mut buffer[..1])?, Some(Piece::Output([last])) if !b"\r\n".contains(last)) {
                self.skip(0, IN_A_LINE);
            }
        }
        reader.position = self.position;
        // A job that prints faster than we search must not hold up the wait.
        while !self.scan.is_decided() && read < 3 * LONGEST {
            match reader.read(&mut buffer)? {
                Some(Piece::Output(bytes)) => {
                    self.scan.feed(bytes);
                    self.position = reader.position;
                    read += bytes.len() as u64;
                    if bytes.len() == CHUNK && look.should_yield() {
                        break;
                    }
                }
                Some(Piece::Gap(bytes)) => self.skip(bytes, IN_A_LINE),
                None => break,
            }
        }
        self.reader = reader.can_stay_open().then_some(reader);
        Ok(())
    }

    fn skip(&mut self, bytes: u64, before: &[u8]) {
        self.earlier = self.findings(false);
        (self.position, self.missed) = (self.position.saturating_add(bytes), self.missed.saturating_add(bytes));
        self.scan = Scan::resume(self.matcher.clone(), &[], before, self.position);
    }

    /// As [`Scan::findings`].
    pub fn findings(&self, at_rest: bool) -> Findings {
        let (Findings { proof, failure }, later) = (self.earlier.clone(), self.scan.findings(at_rest));
        Findings { proof: proof.or(later.proof), failure: failure.or(later.failure) }
    }
}

/// Where the last line ends that `matcher` finds in the recent output, or `from` if none follows that offset.
pub fn end_of_last_hit(matcher: &Matcher, store: &Store, job: &Job, from: u64) -> u64 {
    let recent = Reader::of(store, job).and_then(|reader| reader.recent(from)).or_trace("read a job's log");
    let Some((bytes, mut end)) = recent else { return from };
    for line in bytes.split_inclusive(|byte| *byte == b'\n').rev() {
        if matcher.search(line).decisive().is_some() {
            return end;
        }
        end -= line.len() as u64;
    }
    from
}
