//! One literal or regular expression, which never matches across lines.

use std::ops::Range;
use std::sync::Arc;

use memchr::memmem::Finder;

use super::colour;
use super::expression::Expression;
use super::pool::Pool;
use crate::error::ensure;
use crate::{Result, limits};

pub const LONGEST_PATTERN: usize = 32 * 1024;

#[derive(Debug)]
pub enum Pattern {
    Literal(Box<Finder<'static>>),
    Regex(Expression),
}

impl Pattern {
    pub fn literal(text: &str, pool: &Arc<Pool>) -> Result<Self> {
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
        Self::regex(&format!("{start}{}{end}", regex::escape(line)), pool)
    }

    pub fn regex(source: &str, pool: &Arc<Pool>) -> Result<Self> {
        limits::check_size("the expression", source.len(), LONGEST_PATTERN)?;
        ensure(!source.is_empty(), "", "must not be empty")?;
        Expression::new(source, pool).map(Self::Regex)
    }

    /// Whether it is quick to see that no match is in `lines`, which still have their colours.
    pub fn is_ruled_out(&self, lines: &[u8]) -> bool {
        match self {
            Self::Literal(finder) => colour::rules_out(lines, finder.needle()),
            Self::Regex(expression) => expression.is_ruled_out(lines),
        }
    }

    /// The first match that starts at or after `from`.
    pub fn find(&self, lines: &[u8], from: usize) -> Option<Range<usize>> {
        match self {
            Self::Literal(finder) => finder.find(&lines[from..]).map(|at| from + at..from + at + finder.needle().len()),
            Self::Regex(expression) => expression.find(lines, from),
        }
    }
}

/// The line that holds position `at`, without its ending. A lone carriage return ends a line too.
pub fn line_around(lines: &[u8], at: usize) -> Range<usize> {
    let start = memchr::memrchr2(b'\n', b'\r', &lines[..at]).map_or(0, |ending| ending + 1);
    start..memchr::memchr2(b'\n', b'\r', &lines[at..]).map_or(lines.len(), |ending| at + ending)
}
