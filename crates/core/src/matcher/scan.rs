//! One pass over one stream.

use std::borrow::Cow;
use std::ops::Range;

use encoding_rs::{Decoder, Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use super::pattern::{LONGEST_PATTERN, Pattern, line_around};
use super::{Matcher, colour};

/// A longer line is searched in pieces that overlap.
const LONGEST_LINE: usize = 1 << 20;
const OVERLAP: usize = 2 * LONGEST_PATTERN;
/// How much of a long line is quoted on each side of the match.
const QUOTED_AROUND: usize = 120;

/// A line that matched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hit {
    pub line: String,
    /// The offset in the stream just after the line, or 0 if the line was in an earlier stream.
    pub end: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub proof: Option<Hit>,
    pub failure: Option<Hit>,
}

impl Findings {
    /// Failure wins.
    pub fn decisive(&self) -> Option<&Hit> {
        self.failure.as_ref().or(self.proof.as_ref())
    }
}

pub struct Scan {
    matcher: Matcher,
    /// Set for UTF-16.
    decoder: Option<Decoder>,
    /// The line that has not ended yet, and its offset in the stream.
    partial: Vec<u8>,
    offset: u64,
    /// No match may start in this many visible bytes of `partial`. They only show that the line began earlier.
    skipped: usize,
    /// The last line ended with a carriage return, so a line feed now is part of that ending and no empty line.
    follows_return: bool,
    /// No byte has been judged yet, so a byte order mark may come.
    is_fresh: bool,
    found: Findings,
}

impl Scan {
    pub fn new(matcher: Matcher) -> Self {
        Self {
            matcher,
            decoder: None,
            partial: Vec::new(),
            offset: 0,
            skipped: 0,
            follows_return: false,
            is_fresh: true,
            found: Findings::default(),
        }
    }

    /// Continues at `offset` of a stream whose first bytes are `beginning`, and whose last bytes before there are
    /// `before`. A line that has begun in those is no new line.
    pub fn resume(matcher: Matcher, beginning: &[u8], before: &[u8], offset: u64) -> Self {
        let mut scan = Self::new(matcher);
        if offset > 0 {
            let mark = &beginning[..scan.read_mark(beginning)];
            let text = scan.decode(before.strip_prefix(mark).unwrap_or(before));
            scan.partial = text[line_around(&text, text.len())].into();
            scan.skipped = colour::visible(&scan.partial, &mut Vec::new()).len();
            scan.offset = offset.saturating_sub(scan.stream_length(&scan.partial));
            scan.follows_return = text[..text.len() - scan.partial.len()].ends_with(b"\r");
        }
        scan
    }

    /// Takes over the proof that an earlier scan found before the offset at which this one resumes.
    pub fn with_proof(mut self, proof: Option<Hit>) -> Self {
        self.found.proof = proof;
        self
    }

    /// The offset from which another scan could go on, and the proof before that. An unended line is read again.
    pub fn resume_point(&self) -> (u64, Option<&Hit>) {
        (self.offset, self.found.proof.as_ref())
    }

    /// Continues with another stream, such as a rotated log's successor, and keeps what was found.
    pub fn restart(&mut self) {
        self.found = self.findings(true);
        self.found.proof.iter_mut().chain(&mut self.found.failure).for_each(|hit| hit.end = 0);
        self.rewind();
    }

    /// Goes back to the start of the same stream, whose last line may still grow, and keeps what was found.
    pub fn rewind(&mut self) {
        *self = Self { found: std::mem::take(&mut self.found), ..Self::new(self.matcher.clone()) };
    }

    /// Nothing that has been fed so far is proof any more.
    pub fn forget_proof(&mut self) {
        self.found.proof = None;
        self.skipped = colour::visible(&self.partial, &mut Vec::new()).len();
    }

    /// Whether more bytes can change nothing.
    pub fn is_decided(&self) -> bool {
        self.found.failure.is_some()
            || (!self.matcher.can_fail() && (self.found.proof.is_some() || self.matcher.is_empty()))
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        if self.is_decided() {
            return;
        }
        if self.is_fresh {
            let beginning = [&self.partial, &bytes[..bytes.len().min(3)]].concat();
            if [&b"\xef\xbb"[..], b"\xff", b"\xfe"].iter().any(|mark| mark.starts_with(&beginning)) {
                return self.partial.extend_from_slice(bytes);
            }
            let (held, mark) = (std::mem::take(&mut self.partial), self.read_mark(&beginning));
            self.offset = mark as u64;
            self.feed(&held[mark.min(held.len())..]);
            return self.feed(&bytes[mark.saturating_sub(held.len())..]);
        }
        let text = self.decode(bytes);
        self.feed_utf8(&text);
    }

    fn decode<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(decoder) = &mut self.decoder else { return bytes.into() };
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = decoder.decode_to_string(bytes, &mut text, false);
        text.into_bytes().into()
    }

    /// What has been found. A line that has not ended may yet grow into something else, so it counts only where that
    /// cannot matter, or when the stream is `at_rest`.
    pub fn findings(&self, at_rest: bool) -> Findings {
        let in_partial = |pattern: &Pattern, is_safe: bool| {
            let counts = !self.partial.is_empty() && (at_rest || (is_safe && matches!(pattern, Pattern::Literal(_))));
            counts.then(|| self.search(pattern, &self.partial, true))?
        };
        let proof = || in_partial(self.matcher.proof.as_deref()?, !self.matcher.can_fail());
        let failure = || in_partial(self.matcher.failure.as_deref()?, true);
        Findings {
            proof: self.found.proof.clone().or_else(proof),
            failure: self.found.failure.clone().or_else(failure),
        }
    }

    fn read_mark(&mut self, beginning: &[u8]) -> usize {
        let (encoding, length) = Encoding::for_bom(beginning).unwrap_or((UTF_8, 0));
        self.decoder = (encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling());
        self.is_fresh = false;
        length
    }

    fn feed_utf8(&mut self, mut bytes: &[u8]) {
        if !self.partial.is_empty()
            && let Some(ending) = memchr::memchr2(b'\n', b'\r', bytes)
        {
            let mut line = std::mem::take(&mut self.partial);
            line.extend_from_slice(&bytes[..=ending]);
            self.judge(&line, true);
            self.pass(&line, false);
            bytes = &bytes[ending + 1..];
        }
        if let Some(ending) = memchr::memrchr2(b'\n', b'\r', bytes) {
            self.judge(&bytes[..=ending], true);
            self.pass(&bytes[..=ending], false);
            bytes = &bytes[ending + 1..];
        }
        self.partial.extend_from_slice(bytes);
        if self.partial.len() > LONGEST_LINE {
            let line = std::mem::take(&mut self.partial);
            let (searched, kept) = line.split_at(line.len() - OVERLAP);
            self.judge(&line, false);
            self.pass(searched, true);
            self.partial = kept.into();
        }
    }

    fn pass(&mut self, bytes: &[u8], is_cut: bool) {
        self.offset += self.stream_length(bytes);
        (self.skipped, self.follows_return) = (is_cut.into(), bytes.ends_with(b"\r"));
    }

    fn judge(&mut self, lines: &[u8], has_ended: bool) {
        let sought = [(&self.matcher.proof, &self.found.proof), (&self.matcher.failure, &self.found.failure)];
        if sought.iter().all(|(pattern, found)| found.is_some() || pattern.iter().all(|it| it.is_ruled_out(lines))) {
            return;
        }
        let mut scratch = Vec::new();
        let shown = colour::visible(lines, &mut scratch);
        let look = |pattern: &Option<std::sync::Arc<Pattern>>, found: &Option<Hit>| {
            found.clone().or_else(|| self.hit(pattern.as_deref()?, lines, shown, has_ended))
        };
        self.found = Findings {
            proof: look(&self.matcher.proof, &self.found.proof),
            failure: look(&self.matcher.failure, &self.found.failure),
        };
    }

    fn search(&self, pattern: &Pattern, lines: &[u8], has_ended: bool) -> Option<Hit> {
        self.hit(pattern, lines, colour::visible(lines, &mut Vec::new()), has_ended)
    }

    fn hit(&self, pattern: &Pattern, lines: &[u8], shown: &[u8], has_ended: bool) -> Option<Hit> {
        // Neither `^` nor `$` may match where we cut a long line. The overlap finds what is skipped here.
        let (skipped, rest) = shown.split_at(self.skipped.min(shown.len()));
        let is_spent = match rest.first() {
            None if !skipped.is_empty() => return None,
            Some(b'\n') if self.follows_return => true,
            next => !skipped.is_empty() && matches!(next, Some(b'\n' | b'\r')),
        };
        // The ending of a line that had nothing new is no match either.
        let found = pattern.find(shown, skipped.len() + usize::from(is_spent))?;
        if !has_ended && found.end == shown.len() {
            return None;
        }
        let endings_before = memchr::memchr2_iter(b'\n', b'\r', &shown[..found.start]).count();
        let end =
            memchr::memchr2_iter(b'\n', b'\r', lines).nth(endings_before).map_or(lines.len(), |ending| ending + 1);
        Some(Hit { line: quote(shown, found), end: self.offset + self.stream_length(&lines[..end]) })
    }

    /// How many bytes of the stream `text` was decoded from.
    fn stream_length(&self, text: &[u8]) -> u64 {
        let utf16_bytes = |byte: &u8| match byte {
            0x80..=0xbf => 0,
            0xf0.. => 4,
            _ => 2,
        };
        if self.decoder.is_some() { text.iter().map(utf16_bytes).sum() } else { text.len() as u64 }
    }
}

fn quote(lines: &[u8], found: Range<usize>) -> String {
    let line = line_around(lines, found.start);
    let start = line.start.max(found.start.saturating_sub(QUOTED_AROUND));
    let end = line.end.min(found.end.min(found.start + QUOTED_AROUND) + QUOTED_AROUND);
    let dots = |is_cut| if is_cut { "…" } else { "" };
    let text = String::from_utf8_lossy(&lines[start..end]);
    format!("{}{}{}", dots(start > line.start), text.trim_matches('\u{fffd}').trim(), dots(end < line.end))
}
