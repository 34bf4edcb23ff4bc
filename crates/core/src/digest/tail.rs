//! The last lines of a log, and the whole of a short one.

use std::collections::VecDeque;

use super::block::likeness;
use super::judge::{Kind, Line};

/// A log of at most this many bytes is given whole.
const SHORT: usize = 1000;
/// The lines that are kept take at most this much memory.
const KEPT_BYTES: usize = 512 * 1024;

/// A line that stands for the `times` like lines that it ended.
pub struct Folded<'a> {
    pub line: &'a Line,
    pub times: u64,
}

#[derive(Clone, Default)]
pub struct Tail {
    /// None of them is blank.
    pub lines: VecDeque<Line>,
    bytes: usize,
    /// Every line, while the log is short.
    whole: String,
    is_long: bool,
}

impl Tail {
    pub fn push(&mut self, line: Line) {
        if !self.is_long && !line.text.trim().is_empty() {
            self.whole.push_str(&line.text);
            self.is_long = self.whole.len() > SHORT;
            self.whole.push('\n');
        }
        if line.kind == Kind::Blank {
            return;
        }
        self.bytes += size(&line);
        self.lines.push_back(line);
        while let Some(oldest) = self.lines.pop_front_if(|_| self.bytes > KEPT_BYTES) {
            self.bytes -= size(&oldest);
        }
    }

    pub fn set_aside_from(&mut self, number: u64) {
        for line in self.lines.iter_mut().rev().take_while(|line| line.number >= number) {
            line.is_aside = true;
        }
    }

    pub fn skip(&mut self) {
        self.is_long = true;
    }

    pub fn whole(&self) -> Option<&str> {
        (!self.is_long).then(|| self.whole.trim_end_matches('\n'))
    }

    /// The lines from the last one back, with each run of like lines folded.
    pub fn folded(&self) -> impl Iterator<Item = Folded<'_>> {
        let mut lines = self.lines.iter().rev().peekable();
        std::iter::from_fn(move || {
            let line = lines.next()?;
            let form = likeness(line.words());
            let mut times = 1;
            while lines
                .next_if(|other| other.number + times == line.number && likeness(other.words()) == form)
                .is_some()
            {
                times += 1;
            }
            Some(Folded { line, times })
        })
    }
}

fn size(line: &Line) -> usize {
    size_of::<Line>() + line.text.capacity()
}
