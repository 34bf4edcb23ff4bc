//! The lines of one cause, each with how much it matters.

use super::judge::{Kind, Line};
use super::shapes;
use crate::text;

/// A block ends after this many lines in a row that tell nothing, such as a test's source.
const IDLE_LINES: usize = 80;
/// An error's message may go on for this many lines that are not indented.
const LOOSE_LINES: usize = 3;
const MOST_LINES: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Worth {
    /// The cause and its place.
    Essential,
    Useful,
    Context,
}

/// How sure it is that a block is a cause of the failure, from the least sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Warning,
    Complaint,
    /// A failed test's name, or a summary, with nothing on why.
    Mention,
    Logged,
    Error,
    /// An error that a compiler or a test runner reports.
    Report,
}

#[derive(Clone)]
pub struct Kept {
    pub number: u64,
    pub text: String,
    pub worth: Worth,
}

/// How many lines of each sort a block has had. The first of a sort are worth the most.
#[derive(Clone, Default)]
struct Counts {
    errors: usize,
    evidence: usize,
    frames: usize,
    stacks: usize,
    source: usize,
    labels: usize,
    notes: usize,
    /// Lines of prose since the head or the last error.
    prose: usize,
    /// Those among them that are not indented.
    loose: usize,
    idle: usize,
}

#[derive(Clone)]
pub struct Block {
    pub rank: Rank,
    pub lines: Vec<Kept>,
    /// How often it came.
    pub times: u64,
    /// Whether a passing test came right after it, and so probably printed it.
    pub is_before_pass: bool,
    head: Line,
    /// What the error says, for telling like causes from unlike ones.
    message: String,
    counts: Counts,
    last_kind: Kind,
    last_indent: usize,
    /// Whether the last line promised more, as one that ends in a colon does.
    expects_more: bool,
    is_after_blank: bool,
    /// Whether the stack being read has its innermost frame last.
    is_in_trace: bool,
    /// The index of that stack's innermost own frame so far.
    innermost: Option<usize>,
}

impl Block {
    pub fn new(head: Line) -> Self {
        let rank = match head.kind {
            Kind::Error if shapes::PLACE.fits(head.words()) => Rank::Report,
            Kind::Error | Kind::Chain | Kind::Trace => Rank::Error,
            Kind::Logged => Rank::Logged,
            Kind::Title | Kind::Summary => Rank::Mention,
            Kind::Warning => Rank::Warning,
            _ => Rank::Complaint,
        };
        let worth = if head.kind == Kind::Trace { Worth::Context } else { Worth::Essential };
        Self {
            rank,
            lines: vec![Kept { number: head.number, text: head.text.clone(), worth }],
            times: 1,
            is_before_pass: false,
            message: head.words().into(),
            counts: Counts { errors: usize::from(matches!(head.kind, Kind::Error | Kind::Chain)), ..Counts::default() },
            last_kind: head.kind,
            last_indent: head.indent,
            expects_more: head.text.ends_with(':'),
            is_after_blank: false,
            is_in_trace: head.kind == Kind::Trace,
            innermost: None,
            head,
        }
    }

    pub fn head(&self) -> &Line {
        &self.head
    }

    /// Adds a line that came before the head.
    pub fn precede(&mut self, line: &Line, worth: Worth) {
        self.lines.push(Kept { number: line.number, text: line.body().into(), worth });
    }

    /// The same for two blocks that say exactly the same.
    pub fn identity(&self) -> u64 {
        let rest = self.lines[1..].iter().filter(|line| line.worth == Worth::Essential);
        rest.fold(text::fingerprint(self.head.words().as_bytes()), |hash, line| {
            hash.rotate_left(7) ^ text::fingerprint(line.text.trim().as_bytes())
        })
    }

    /// The same for two blocks whose messages differ only in numbers.
    pub fn likeness(&self) -> u64 {
        likeness(&self.message)
    }

    pub fn has_place(&self) -> bool {
        let is_own = |line: &Kept| {
            line.number > self.head.number || (line.number < self.head.number && line.worth == Worth::Essential)
        };
        self.lines.iter().any(|line| is_own(line) && shapes::PLACE.fits(&line.text))
            || (self.head.kind != Kind::Title && shapes::PLACE.fits(self.head.words()))
    }

    /// Whether it is only a logger's message, which comes again and again with other numbers in it.
    pub fn is_chatter(&self) -> bool {
        let is_logged = self.rank == Rank::Error && self.counts.frames == 0 && shapes::LEVEL.fits(&self.message);
        is_logged || matches!(self.rank, Rank::Logged | Rank::Complaint)
    }

    /// Whether `line` comes from another program than the block does.
    pub fn is_foreign(&self, line: &Line) -> bool {
        matches!((self.head.prefix.source, line.prefix.source), (Some(own), Some(other)) if own != other)
    }

    /// Counts a foreign line. Returns whether the block may still go on.
    pub fn pass_over(&mut self) -> bool {
        self.counts.idle += 1;
        self.counts.idle <= IDLE_LINES
    }

    /// Whether `line` is a part of this block.
    pub fn continues_with(&self, line: &Line) -> bool {
        let is_titled = self.head.kind == Kind::Title;
        let is_indented = line.indent > self.head.indent;
        let is_weak = matches!(self.head.kind, Kind::Warning | Kind::Complaint | Kind::Evidence | Kind::Summary);
        let is_adjacent = !self.is_after_blank;
        let shares_margin = is_adjacent && self.head.prefix.says_error && line.prefix.says_error;
        match line.kind {
            _ if self.counts.idle > IDLE_LINES => false,
            Kind::Blank => true,
            Kind::Pass | Kind::Title => false,
            Kind::Section => is_titled && line.words().to_ascii_lowercase().contains("std") && !self.has_error(),
            Kind::Summary => self.is_in_trace || (is_indented && self.expects_more),
            Kind::Warning => is_titled && is_indented,
            Kind::Routine => is_titled || is_indented || self.is_in_trace,
            Kind::Frame | Kind::LibraryFrame | Kind::Source | Kind::Note | Kind::Link => true,
            Kind::Chain => !is_weak,
            Kind::Trace => is_titled || is_indented || matches!(self.last_kind, Kind::Link | Kind::Logged),
            Kind::Error if is_weak => false,
            Kind::Error if self.is_in_trace => true,
            Kind::Error if shapes::DIAGNOSTIC.fits(line.words()) => {
                (is_titled && (is_indented || !self.has_error())) || (self.is_test_output() && line.indent > 0)
            }
            Kind::Error if !self.has_error() => is_titled || self.counts.prose == 0,
            Kind::Error => is_indented || self.expects_more || self.last_kind == Kind::Chain,
            Kind::Logged if shares_margin => is_titled || is_indented || !line.prefix.is_stamped,
            Kind::Logged => is_titled || self.is_in_trace || (self.expects_more && !is_weak),
            Kind::Evidence => !is_weak || is_indented || self.head.kind == Kind::Evidence,
            Kind::Complaint if is_weak => is_indented && self.head.kind != Kind::Summary,
            Kind::Plain if line.indent < self.head.indent && shapes::FILE.fits(line.words()) => false,
            Kind::Complaint | Kind::Plain => {
                let is_message = self.counts.loose < LOOSE_LINES && (is_adjacent || self.counts.prose == 0);
                let is_part = (is_message || self.is_next_stack(line)) && !is_weak;
                is_titled || is_indented || self.is_in_trace || self.expects_more || is_part
            }
        }
    }

    /// Whether it is an indented message with a place and no column, as a test prints before its verdict.
    pub fn is_test_output(&self) -> bool {
        let words = self.head.words();
        self.head.indent > 0
            && shapes::DIAGNOSTIC.fits(words)
            && !shapes::COLUMN.fits(words)
            && words.contains('.')
            && !words.starts_with(|first: char| first.is_ascii_digit())
    }

    /// Whether `line` heads a further stack, such as that of the other side of a race.
    fn is_next_stack(&self, line: &Line) -> bool {
        self.counts.frames > 0 && self.counts.stacks < 2 && line.text.ends_with(':') && self.head.kind == Kind::Error
    }

    fn has_error(&self) -> bool {
        self.counts.errors > 0
    }

    pub fn add(&mut self, line: &Line) {
        self.counts.idle += 1;
        if line.kind == Kind::Blank {
            self.is_after_blank = true;
            return;
        }
        if let Some(worth) = self.weigh(line) {
            self.keep(line, worth);
        }
        self.last_kind = line.kind;
        self.last_indent = line.indent;
        self.expects_more = line.text.ends_with(':') && line.kind != Kind::Link;
        self.is_after_blank = false;
    }

    fn keep(&mut self, line: &Line, worth: Worth) {
        let text = line.body();
        if worth == Worth::Essential && self.lines.len() == MOST_LINES {
            // The last error of a long chain is the root.
            self.lines.pop();
        }
        let room = if worth == Worth::Context { MOST_LINES / 2 } else { MOST_LINES };
        if self.lines.len() < room && !self.lines.iter().any(|kept| kept.text == text && kept.worth <= worth) {
            self.lines.push(Kept { number: line.number, text: text.into(), worth });
        }
    }

    fn weigh(&mut self, line: &Line) -> Option<Worth> {
        let is_after_frame = matches!(self.last_kind, Kind::Frame | Kind::LibraryFrame)
            && !matches!(line.kind, Kind::Evidence | Kind::Chain);
        match line.kind {
            Kind::Trace => {
                self.is_in_trace = true;
                self.innermost = None;
                None
            }
            Kind::Frame => self.weigh_frame(line),
            Kind::LibraryFrame | Kind::Link => {
                self.counts.idle = 0;
                None
            }
            Kind::Routine | Kind::Warning | Kind::Section if !self.is_in_trace => None,
            Kind::Source if self.is_in_trace => None,
            // The source that a stack quotes under a frame.
            _ if is_after_frame
                && line.indent > self.last_indent
                && !self.is_after_blank
                && line.kind != Kind::Source =>
            {
                (self.last_kind == Kind::Frame).then_some(Worth::Context)
            }
            Kind::Error | Kind::Chain => Some(self.weigh_error(line)),
            _ if self.is_in_trace && line.indent <= self.head.indent => Some(self.weigh_error(line)),
            Kind::Evidence => {
                self.confirm();
                Some(graded(&mut self.counts.evidence, 8, 14))
            }
            Kind::Source if line.words().starts_with('>') => Some(Worth::Useful),
            Kind::Source if !line.words().chars().any(char::is_alphabetic) => None,
            Kind::Source if line.words().contains("^ ") => Some(Worth::Useful),
            Kind::Source if self.head.kind == Kind::Title => None,
            Kind::Source if line.words().starts_with(['|', '│']) => Some(graded(&mut self.counts.labels, 0, 4)),
            Kind::Source => Some(graded(&mut self.counts.source, 0, 1)),
            Kind::Note if shapes::LIBRARY.fits(line.words()) => {
                // The source that such a note quotes is a library's too.
                self.counts.source += 1;
                None
            }
            Kind::Note => Some(graded(&mut self.counts.notes, 0, 2)),
            _ if self.is_next_stack(line) => {
                self.counts.stacks += 1;
                self.counts.frames = 0;
                Some(Worth::Useful)
            }
            _ => self.weigh_prose(line),
        }
    }

    /// A title that is followed by what went wrong is a report.
    fn confirm(&mut self) {
        self.counts.idle = 0;
        if self.head.kind == Kind::Title {
            self.rank = Rank::Report;
        }
    }

    fn weigh_error(&mut self, line: &Line) -> Worth {
        if !self.has_error() {
            self.message = line.words().into();
            // What a test printed, or the source that led here, matters less now that the error is known.
            let earlier = self.lines[1..].iter_mut().filter(|kept| kept.number + 2 < line.number);
            for kept in earlier.filter(|kept| !shapes::PLACE.fits(&kept.text) && !kept.text.starts_with('>')) {
                kept.worth = Worth::Context;
            }
            self.counts.evidence = 0;
            // The place nearest to the error is where it happened.
            if let Some(place) = self.lines.iter_mut().rfind(|kept| shapes::PLACE.fits(&kept.text)) {
                place.worth = Worth::Essential;
            }
            self.counts.frames = 0;
        }
        self.rank = self.rank.max(Rank::Error);
        self.confirm();
        self.is_in_trace = false;
        self.counts.prose = 0;
        self.counts.loose = 0;
        if line.words().starts_with("Caused by") {
            self.counts.frames = 0;
        }
        graded(&mut self.counts.errors, 7, 14)
    }

    fn weigh_frame(&mut self, line: &Line) -> Option<Worth> {
        self.confirm();
        if self.rank == Rank::Error && shapes::ARROW.fits(line.words()) {
            self.rank = Rank::Report;
        }
        if !self.is_in_trace {
            return Some(graded(&mut self.counts.frames, 1, 3))
                .filter(|_| self.counts.frames <= 5 || !self.has_error());
        }
        let index = self.lines.len().min(MOST_LINES - 1);
        if let Some(outer) = self.innermost.replace(index).and_then(|outer| self.lines.get_mut(outer)) {
            outer.worth = Worth::Context;
        }
        Some(Worth::Essential)
    }

    fn weigh_prose(&mut self, line: &Line) -> Option<Worth> {
        let is_indented = line.indent > self.head.indent;
        self.counts.loose += usize::from(!is_indented);
        if is_indented && self.counts.prose == 0 {
            self.confirm();
        }
        if self.counts.prose == 0 && self.head.kind == Kind::Error && self.expects_more {
            self.message = line.words().into();
        }
        let worth = graded(&mut self.counts.prose, 1, 6);
        if line.kind != Kind::Logged && self.counts.frames == 0 && self.counts.prose <= 6 && line.has_own_place() {
            self.confirm();
            return Some(Worth::Essential);
        }
        match line.kind {
            _ if self.expects_more && self.counts.prose <= 6 => Some(Worth::Essential),
            Kind::Complaint | Kind::Logged if self.counts.prose <= 5 && self.counts.frames == 0 => {
                Some(Worth::Essential)
            }
            Kind::Complaint | Kind::Logged => Some(Worth::Useful),
            _ if self.counts.prose > 12 => None,
            _ if self.counts.frames > 0 && !is_indented => Some(Worth::Context),
            _ if self.has_error() && !is_indented && self.last_kind != Kind::Chain => Some(worth.max(Worth::Useful)),
            _ => Some(worth),
        }
    }
}

/// Counts a line. The first `essential` lines are that, and those up to `useful` are useful.
fn graded(count: &mut usize, essential: usize, useful: usize) -> Worth {
    *count += 1;
    if *count <= essential {
        Worth::Essential
    } else if *count <= useful {
        Worth::Useful
    } else {
        Worth::Context
    }
}

/// The same for two texts that differ only in their verdict and their words with digits.
pub fn likeness(text: &str) -> u64 {
    let words = text.as_bytes().split(|byte| matches!(byte, b' ' | b'\t' | b'"' | b',' | b'='));
    let plain = words.filter(|word| {
        word.iter().any(u8::is_ascii_alphabetic) && !word.starts_with(b"FAIL") && !word.iter().any(u8::is_ascii_digit)
    });
    plain.fold(0, |hash, word| hash.rotate_left(7) ^ text::fingerprint(word))
}
