//! Splits output into lines, as a terminal would leave them.

use memchr::{memchr, memchr_iter, memmem, memrchr, memrchr_iter};
use serde_json::Value;

use super::gather::{Findings, Gatherer};
use super::{judge, skim};
use crate::matcher::colour;
use crate::text;

/// Of a longer line, the start and the end are read.
const LINE_BYTES: usize = 4096;
/// How many lines are read before one that the skim stops at, since they may hold its place.
const LINES_BEFORE: usize = 5;
/// Once it has judged this many lines, or met this many logged errors, the skim stops only at outright errors.
const LENIENT_LINES: usize = 5000;
const LENIENT_LOGGED: usize = 100;
/// Skimming judges at most this many lines, and `LINES_PER_WINDOW` more for each window. Otherwise a flood of errors
/// would slow down the job that prints it.
const LINES_AT_FIRST: usize = 25_000;
const LINES_PER_WINDOW: usize = 40;

#[derive(Clone, Default)]
pub struct Lines {
    /// The start of the line that the last window ended in.
    unended: Vec<u8>,
    gatherer: Gatherer,
    windows: usize,
    judged: usize,
    logged: usize,
    is_incomplete: bool,
}

impl Lines {
    /// Judges every line.
    pub fn read(&mut self, window: &[u8]) {
        let (whole, rest) = self.whole_lines(window);
        let mut start = 0;
        for end in memchr_iter(b'\n', whole) {
            self.take(&whole[start..end]);
            start = end + 1;
        }
        self.keep(rest);
    }

    /// Judges only the lines that may be causes, and those around them.
    pub fn skim(&mut self, window: &[u8]) {
        if window.is_empty() {
            return;
        }
        let (whole, rest) = self.whole_lines(window);
        self.windows += 1;
        let is_strict = self.judged > LENIENT_LINES || self.logged > LENIENT_LOGGED;
        let mut stops = skim::Stops::new(whole, is_strict);
        let mut start = 0;
        let mut read_to = 0;
        while start < whole.len() {
            if self.judged >= LINES_AT_FIRST + self.windows * LINES_PER_WINDOW {
                self.is_incomplete = true;
                return self.skip_to(rest);
            }
            if start >= read_to && !self.gatherer.is_open() {
                let stop = match stops.next_from(start) {
                    Some(stop) => stop,
                    // The next window may begin with an error, whose place is in the last lines of this one.
                    None if !is_strict => whole.len() - 1,
                    None => return self.skip_to(rest),
                };
                if let Some(end) = memrchr_iter(b'\n', &whole[start..stop]).nth(LINES_BEFORE) {
                    start += end + 1;
                    self.gatherer.skip();
                }
                read_to = stop + 1;
            }
            let end = memchr(b'\n', &whole[start..]).map_or(whole.len(), |length| start + length);
            self.take(&whole[start..end]);
            start = end + 1;
        }
        self.keep(rest);
    }

    pub fn finish(mut self) -> Findings {
        self.take_unended();
        Findings { is_incomplete: self.is_incomplete, ..self.gatherer.finish() }
    }

    /// Ends the line that the last window began. Returns the whole lines after it, and the start of the next.
    fn whole_lines<'a>(&mut self, window: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let (Some(first), Some(last)) = (memchr(b'\n', window), memrchr(b'\n', window)) else { return (&[], window) };
        self.unended.extend_from_slice(&window[..first]);
        self.take_unended();
        (&window[first + 1..=last], &window[last + 1..])
    }

    fn skip_to(&mut self, rest: &[u8]) {
        self.gatherer.skip();
        self.keep(rest);
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.unended.extend_from_slice(bytes);
        if self.unended.len() > 4 * LINE_BYTES {
            self.unended.drain(LINE_BYTES..self.unended.len() - 2 * LINE_BYTES);
        }
    }

    fn take_unended(&mut self) {
        let line = std::mem::take(&mut self.unended);
        self.take(&line);
    }

    fn take(&mut self, line: &[u8]) {
        let Some(output) = captured(line) else { return self.push(line) };
        for line in output.lines() {
            self.push(line.as_bytes());
        }
    }

    fn push(&mut self, line: &[u8]) {
        let line = judge::judge(shown(line));
        self.judged += 1;
        self.logged += usize::from(line.kind == judge::Kind::Logged);
        self.gatherer.push(line);
    }
}

/// The output that a JSON record only wraps. It is told from a message by its line ending.
fn captured(line: &[u8]) -> Option<String> {
    if !line.starts_with(b"{\"") || memmem::find(line, br#"\n""#).is_none() {
        return None;
    }
    let record: Value = serde_json::from_slice(line).ok()?;
    let record = record.get("message").filter(|message| message.get("rendered").is_some()).unwrap_or(&record);
    let is_logged =
        record.get("rendered").is_none() && ["level", "severity"].iter().any(|key| record.get(key).is_some());
    let output = record.as_object()?.values().filter_map(Value::as_str).find(|text| text.ends_with('\n'))?;
    (!is_logged).then(|| output.into())
}

/// What was drawn last on the line, without colours and control characters.
fn shown(line: &[u8]) -> String {
    let mut scratch = Vec::new();
    let visible = colour::visible(line, &mut scratch).trim_ascii_end();
    let drawn = memrchr(b'\r', visible).map_or(visible, |start| &visible[start + 1..]);
    let mut shown = if drawn.len() > LINE_BYTES {
        format!("{}…{}", text::decode(&drawn[..LINE_BYTES / 2]), text::decode(&drawn[drawn.len() - LINE_BYTES / 2..]))
    } else {
        text::decode(drawn).into_owned()
    };
    if shown.bytes().any(|byte| byte.is_ascii_control()) {
        shown.retain(|letter| letter == '\t' || !letter.is_control());
    }
    shown
}
