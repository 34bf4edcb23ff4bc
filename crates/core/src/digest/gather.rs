//! Gathers lines into blocks, one for each thing that went wrong.

use super::block::{Block, Worth};
use super::choose::Candidates;
use super::judge::{Kind, Line};
use super::shapes;
use super::tail::Tail;

/// How far before an error its place is looked for.
const RECENT_LINES: usize = 5;
/// How many lines before a cause are kept with it.
const LEADING_LINES: usize = 3;

/// All that is kept of a log.
pub struct Findings {
    pub candidates: Candidates,
    pub tail: Tail,
    /// Whether a flood of errors left parts of the log unsearched.
    pub is_incomplete: bool,
}

#[derive(Clone, Default)]
pub struct Gatherer {
    /// The newest line. It waits for the next, which may show it to be an error.
    held: Option<Line>,
    /// The last line that is only a file's name. Some linters put it above all the errors in that file.
    file: Option<Line>,
    open: Option<Block>,
    /// Whether the last test that was named has failed.
    is_after_title: bool,
    /// Whether this part of the log lists what did not fail.
    is_muted: bool,
    count: u64,
    candidates: Candidates,
    tail: Tail,
}

impl Gatherer {
    /// Whether the next line may matter, whatever its words.
    pub fn is_open(&self) -> bool {
        let head = self.open.as_ref().map(Block::head);
        head.into_iter().chain(&self.held).any(|line| opens_block(line) && line.kind != Kind::Warning)
    }

    pub fn push(&mut self, mut line: Line) {
        self.count += u64::from(line.kind != Kind::Blank);
        line.number = self.count;
        if self.is_muted && matches!(line.kind, Kind::Section | Kind::Summary) {
            self.is_muted = false;
        }
        if shapes::HARMLESS_PART.fits(line.words()) {
            self.is_muted = true;
            line.kind = Kind::Pass;
        } else if self.is_muted && line.kind != Kind::Blank {
            line.kind = Kind::Routine;
            line.is_aside = true;
        }
        if let Some(mut held) = self.held.take() {
            let is_prose = matches!(held.kind, Kind::Plain | Kind::Complaint | Kind::Evidence | Kind::Title);
            if is_prose && line.kind == Kind::Frame && shapes::ARROW.fits(line.words()) {
                held.kind = Kind::Error;
            }
            self.place(held);
        }
        self.held = Some(line);
    }

    /// Notes that lines were passed over.
    pub fn skip(&mut self) {
        self.flush();
        self.is_muted = false;
        self.tail.skip();
        self.count += RECENT_LINES as u64;
    }

    pub fn finish(mut self) -> Findings {
        self.flush();
        Findings { candidates: self.candidates, tail: self.tail, is_incomplete: false }
    }

    fn flush(&mut self) {
        if let Some(held) = self.held.take() {
            self.place(held);
        }
        if let Some(block) = self.open.take() {
            self.candidates.add(block);
        }
    }

    fn place(&mut self, mut line: Line) {
        let is_file = line.kind == Kind::Plain && shapes::FILE.fits(line.words());
        match &mut self.open {
            Some(block) if block.is_foreign(&line) && !matches!(line.kind, Kind::Error | Kind::Trace | Kind::Title) => {
                if matches!(line.kind, Kind::Logged | Kind::Complaint) {
                    self.candidates.add(Block::new(line.clone()));
                }
                if !block.pass_over() {
                    self.close_at(&line);
                }
            }
            Some(block) if block.continues_with(&line) => block.add(&line),
            _ => {
                self.close_at(&line);
                self.open = opens_block(&line).then(|| self.begin(&line));
            }
        }
        let head = self.open.as_ref().map(|block| block.head().kind);
        let is_library_source =
            self.tail.lines.back().is_some_and(|last| last.kind == Kind::LibraryFrame && line.indent > last.indent);
        line.is_aside |= is_library_source || head == Some(Kind::Warning);
        if line.kind == Kind::Title || (self.is_after_title && is_test_pass(&line)) {
            self.is_after_title = line.kind == Kind::Title;
        }
        if is_file {
            self.file = Some(line.clone());
        }
        self.tail.push(line);
    }

    fn close_at(&mut self, line: &Line) {
        let Some(mut block) = self.open.take() else { return };
        block.is_before_pass = is_test_pass(line) && !self.is_after_title;
        if is_test_pass(line) && block.is_test_output() && line.words().starts_with("--- ") {
            self.tail.set_aside_from(block.head().number);
        } else {
            self.candidates.add(block);
        }
    }

    /// Starts a block, with what the lines before its head tell of it.
    fn begin(&self, head: &Line) -> Block {
        let mut block = Block::new(head.clone());
        let recent = self.tail.lines.iter().rev().take(RECENT_LINES);
        let before =
            recent.take_while(|line| line.number + RECENT_LINES as u64 >= head.number && !is_boundary(line.kind));
        let is_place = |line: &&Line| line.kind == Kind::Frame && shapes::LEADING_PLACE.fits(line.words());
        match head.kind {
            Kind::Error | Kind::Warning if head.words().starts_with(|first: char| first.is_ascii_digit()) => {
                if let Some(file) = &self.file {
                    block.precede(file, Worth::Essential);
                }
            }
            Kind::Error | Kind::Complaint | Kind::Evidence if !head.has_own_place() => {
                if let Some(place) = before.clone().find(is_place) {
                    block.precede(place, Worth::Essential);
                }
            }
            _ => {}
        }
        // What a program says just before it fails is what it was doing, or its own words for what went wrong.
        if head.kind != Kind::Warning {
            for line in before.take(LEADING_LINES).take_while(|line| is_prose(line)) {
                block.precede(line, if line.kind == Kind::Complaint { Worth::Useful } else { Worth::Context });
            }
        }
        block
    }
}

fn is_prose(line: &Line) -> bool {
    matches!(line.kind, Kind::Plain | Kind::Complaint | Kind::Evidence | Kind::Routine)
        && !line.is_aside
        && !shapes::BOILERPLATE.fits(line.words())
}

fn is_test_pass(line: &Line) -> bool {
    line.kind == Kind::Pass && shapes::PASS.fits(line.words())
}

fn opens_block(line: &Line) -> bool {
    match line.kind {
        Kind::Pass | Kind::Section => false,
        // Outside a diff, such a line is an item of a list or a shell's trace.
        Kind::Evidence => !line.words().starts_with(['+', '-']) || line.words().starts_with("--- "),
        kind => kind == Kind::Complaint || is_boundary(kind),
    }
}

/// Whether what comes before such a line has nothing to do with what comes after it.
fn is_boundary(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, Pass | Section | Warning | Title | Trace | Error | Chain | Logged | Summary)
}
