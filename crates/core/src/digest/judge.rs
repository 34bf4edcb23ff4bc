//! Says what one line is, from its shape alone.

use super::prefix::{self, Prefix};
use super::shapes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Nothing but space, a rule or a row of carets.
    Blank,
    /// A passing test, or progress.
    Pass,
    /// A logger's line below the level of an error, or stock advice.
    Routine,
    Warning,
    Section,
    /// Names a test or a step that failed.
    Title,
    /// Announces a stack whose error comes last.
    Trace,
    /// Joins the parts of one cause.
    Link,
    Error,
    /// A deeper cause or a further line of the error before it.
    Chain,
    /// A logger's error, which the program may have survived.
    Logged,
    /// Words of trouble.
    Complaint,
    /// A count of failures or an exit code.
    Summary,
    Evidence,
    Note,
    Source,
    Frame,
    LibraryFrame,
    Plain,
}

#[derive(Clone)]
pub struct Line {
    pub text: String,
    pub prefix: Prefix,
    pub indent: usize,
    pub kind: Kind,
    /// Lines that follow each other in the log have numbers that follow each other. Blank lines do not count.
    pub number: u64,
    /// Whether it belongs to something that is left out, such as a warning or the frame of a library.
    pub is_aside: bool,
}

impl Line {
    /// The line without its prefix.
    pub fn body(&self) -> &str {
        &self.text[self.prefix.length..]
    }

    /// The line without its prefix and its indentation.
    pub fn words(&self) -> &str {
        &self.body()[self.indent..]
    }

    pub fn has_own_place(&self) -> bool {
        shapes::PLACE.fits(self.words()) && !shapes::LIBRARY.fits(self.words())
    }
}

pub fn judge(text: String) -> Line {
    let prefix = prefix::of(&text);
    let body = &text[prefix.length..];
    let words = unnested(body.trim_start());
    let indent = body.len() - words.len();
    let kind = structure(words).unwrap_or_else(|| message(words, prefix, indent));
    Line { text, prefix, indent, kind, number: 0, is_aside: false }
}

/// A stack that is nested in another has a bar before each line, which counts as indentation.
fn unnested(words: &str) -> &str {
    let is_stack = |inner: &&str| shapes::FRAME.fits(inner) || shapes::TRACE.fits(inner) || shapes::ERROR.fits(inner);
    words.strip_prefix("| ").map(str::trim_start).filter(is_stack).unwrap_or(words)
}

/// The kind of a line whose layout tells what it is, whatever words it has.
fn structure(words: &str) -> Option<Kind> {
    Some(if words == "E" || !words.chars().any(char::is_alphanumeric) {
        Kind::Blank
    } else if shapes::PASS.fits(words) || shapes::PROGRESS.fits(words) {
        Kind::Pass
    } else if shapes::BOILERPLATE.fits(words.strip_prefix("E  ").map_or(words, str::trim_start)) {
        Kind::Routine
    } else if words.starts_with("E  ") || shapes::CHAIN.fits(words) {
        Kind::Chain
    } else if shapes::SOURCE_LINE.fits(words) || is_gutter(words) {
        Kind::Source
    } else if shapes::TRACE.fits(words) {
        Kind::Trace
    } else if shapes::LINK.fits(words) {
        Kind::Link
    } else if shapes::FRAME.fits(words) || shapes::ARROW.fits(words) {
        if shapes::LIBRARY.fits(words) { Kind::LibraryFrame } else { Kind::Frame }
    } else if shapes::NOTE.fits(words) {
        Kind::Note
    } else if shapes::SUMMARY.fits(words) {
        Kind::Summary
    } else if shapes::TITLE.fits(words) {
        Kind::Title
    } else if shapes::SECTION.fits(words) {
        Kind::Section
    } else {
        return None;
    })
}

/// Whether the line goes on with a quotation of source. Loggers and nested errors draw bars too.
fn is_gutter(words: &str) -> bool {
    words.starts_with(['|', '│']) && !shapes::LEVEL.fits(words) && !shapes::ERROR.fits(words)
}

fn message(words: &str, prefix: Prefix, indent: usize) -> Kind {
    if shapes::ALARM.fits(words) {
        return Kind::Error;
    }
    if shapes::WARNING.fits(words) {
        return Kind::Warning;
    }
    // A logger may begin each line with a place too, but it gives a time and no column.
    let may_be_logged = prefix.is_stamped && indent == 0 && !shapes::COLUMN.fits(words);
    if shapes::DIAGNOSTIC.fits(words) && (!may_be_logged || shapes::COMPLAINT.fits(words)) {
        return Kind::Error;
    }
    let is_error = shapes::ERROR.fits(words);
    let is_evidence = shapes::EVIDENCE.fits(words);
    // An error or a check may quote a level in its message.
    let may_quote = (is_error || is_evidence) && !words.starts_with('{');
    let label = words.find(": ").filter(|_| may_quote).map_or(words, |colon| &words[..colon + 2]);
    match shapes::LEVEL.find(label) {
        Some(level) if shapes::FATAL_LEVEL.fits(level) => Kind::Error,
        Some(level) if shapes::ERROR_LEVEL.fits(level) => {
            // A logger gives the time. A program that is giving up only says `ERROR:`.
            if is_error && !prefix.is_stamped { Kind::Error } else { Kind::Logged }
        }
        Some(_) => Kind::Routine,
        _ if is_error => Kind::Error,
        _ if is_evidence => Kind::Evidence,
        _ if prefix.says_error => Kind::Logged,
        _ if prefix.says_info && indent == 0 => Kind::Routine,
        _ if !shapes::COMPLAINT.fits(words) && !shapes::PLACE.fits(words) => Kind::Plain,
        _ if indent == 0 && shapes::SYSTEM_COMPLAINT.fits(words) => Kind::Logged,
        _ => Kind::Complaint,
    }
}
