//! One literal or regular expression, which never matches across lines.

use std::ops::Range;

use memchr::memmem::Finder;
use regex::bytes::{Regex, RegexBuilder};

use super::colour;
use crate::error::ensure;
use crate::{Error, Result, limits};

pub const LONGEST_PATTERN: usize = 32 * 1024;

#[derive(Debug)]
pub enum Pattern {
    Literal(Box<Finder<'static>>),
    /// `by_line`: it has anchors that would mean the whole buffer, so it must be given one line at a time.
    Regex {
        regex: Regex,
        by_line: bool,
    },
}

impl Pattern {
    pub fn literal(text: &str) -> Result<Self> {
        limits::check_size("the text", text.len(), LONGEST_PATTERN)?;
        let text = String::from_utf8_lossy(colour::visible(text.as_bytes(), &mut Vec::new())).into_owned();
        let line = text.trim_matches(['\r', '\n']);
        ensure(!line.is_empty(), "", "must not be empty")?;
        ensure(!line.contains(['\r', '\n']), "", "must be one line, since lines are matched one at a time")?;
        if line.len() == text.len() {
            return Ok(Self::Literal(Box::new(Finder::new(line).into_owned())));
        }
        let anchor = |present, anchor| if present { anchor } else { "" };
        let (start, end) = (anchor(text.starts_with(['\r', '\n']), "^"), anchor(text.ends_with(['\r', '\n']), "$"));
        Self::regex(&format!("{start}{}{end}", regex::escape(line)))
    }

    pub fn regex(source: &str) -> Result<Self> {
        limits::check_size("the expression", source.len(), LONGEST_PATTERN)?;
        ensure(!source.is_empty(), "", "must not be empty")?;
        let regex = RegexBuilder::new(source).multi_line(true).crlf(true).build().map_err(|cause| {
            let cause = cause.to_string();
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Error::new(format_args!("is not a regular expression: {cause}"))
        })?;
        let by_line = ["\\A", "\\z", "(?-", "-m", "-R"].iter().any(|anchor| source.contains(anchor));
        Ok(Self::Regex { regex, by_line })
    }

    /// Whether it is quick to see that no match is in `lines`, which still have their colours.
    pub fn is_ruled_out(&self, lines: &[u8]) -> bool {
        matches!(self, Self::Literal(finder) if colour::rules_out(lines, finder.needle()))
    }

    /// The first match that starts at or after `from`.
    pub fn find(&self, lines: &[u8], from: usize) -> Option<Range<usize>> {
        let (regex, by_line) = match self {
            Self::Literal(finder) => {
                return finder.find(&lines[from..]).map(|at| from + at..from + at + finder.needle().len());
            }
            Self::Regex { regex, by_line } => (regex, *by_line),
        };
        // Searching the whole buffer is much faster, and finds the first line that can hold a match.
        let first = if by_line { from } else { regex.find_at(lines, from)?.start() };
        let is_inside_ending = lines[..first].ends_with(b"\r") && lines[first..].starts_with(b"\n");
        let mut start = line_around(lines, first + usize::from(is_inside_ending)).start;
        while start < lines.len() {
            let line = line_around(lines, start);
            if let Some(found) = regex.find_at(&lines[line.clone()], from.saturating_sub(start).min(line.len())) {
                return Some(start + found.start()..start + found.end());
            }
            start = line.end + if lines[line.end..].starts_with(b"\r\n") { 2 } else { 1 };
        }
        None
    }
}

/// The line that holds position `at`, without its ending. A lone carriage return ends a line too.
pub fn line_around(lines: &[u8], at: usize) -> Range<usize> {
    let start = memchr::memrchr2(b'\n', b'\r', &lines[..at]).map_or(0, |ending| ending + 1);
    start..memchr::memchr2(b'\n', b'\r', &lines[at..]).map_or(lines.len(), |ending| at + ending)
}
