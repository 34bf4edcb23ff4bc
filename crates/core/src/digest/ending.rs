//! The end of a log, and the whole of a short one.

use std::collections::VecDeque;

use super::block::likeness;
use super::judge::{Kind, Line};

/// A log of at most this many bytes is given whole.
const SHORT: usize = 1000;
const LAST_LINES: usize = 20;

/// A line that stands for the `times` like lines that it ended.
#[derive(Clone)]
pub struct Folded {
    pub line: Line,
    pub times: u64,
    likeness: u64,
}

#[derive(Clone)]
pub struct Ending {
    /// Every line, while the log is short.
    pub whole: Option<String>,
    /// The last lines of any kind.
    pub last: VecDeque<Folded>,
    /// The last lines that are not passing tests, warnings, routine or a part of a stack.
    pub telling: VecDeque<Folded>,
    pub last_number: u64,
}

impl Default for Ending {
    fn default() -> Self {
        Self { whole: Some(String::new()), last: VecDeque::new(), telling: VecDeque::new(), last_number: 0 }
    }
}

impl Ending {
    /// `is_aside` says that the line is a part of something else, such as a warning.
    pub fn push(&mut self, line: &Line, is_aside: bool) {
        if let Some(whole) = self.whole.as_mut().filter(|_| !line.text.trim().is_empty()) {
            if !whole.is_empty() {
                whole.push('\n');
            }
            whole.push_str(&line.text);
        }
        self.whole.take_if(|whole| whole.len() > SHORT);
        if line.kind == Kind::Blank {
            return;
        }
        self.last_number = line.number;
        let folded = Folded { line: line.clone(), times: 1, likeness: likeness(line.words()) };
        let is_telling = matches!(line.kind, Kind::Plain | Kind::Complaint | Kind::Summary | Kind::Logged | Kind::Note);
        if is_telling && (!is_aside || line.kind == Kind::Summary) {
            fold(&mut self.telling, folded.clone());
        }
        fold(&mut self.last, folded);
    }

    pub fn skip(&mut self) {
        self.whole = None;
    }
}

fn fold(lines: &mut VecDeque<Folded>, mut new: Folded) {
    let is_repeat = |last: &mut Folded| last.likeness == new.likeness && last.line.number + 1 == new.line.number;
    if let Some(last) = lines.pop_back_if(is_repeat) {
        new.times += last.times;
    }
    if lines.len() == LAST_LINES {
        lines.pop_front();
    }
    lines.push_back(new);
}
