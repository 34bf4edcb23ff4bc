//! Fits the chosen lines into the size limit, the most telling first, and writes them out with each cut marked.

use std::collections::{BTreeMap, HashSet};

use super::LONGEST;
use super::block::{Block, Kept, Rank, Worth};
use super::blocks::Findings;
use super::ending::Folded;

/// Useful lines are added while the digest is shorter than this.
const USEFUL_BYTES: usize = 1700;
/// Context is added while the digest is shorter than this.
const CONTEXT_BYTES: usize = 1000;
/// Left free for the lines that tell of what was left out.
const NOTICE_BYTES: usize = 120;
/// The causes share this many bytes for a line each.
const CAUSE_LINES_BYTES: usize = 2000;
const LONGEST_LINE_BYTES: usize = 900;
const OTHER_LINE_BYTES: usize = 240;
const CUT: &str = "…";

struct Shown {
    text: String,
    /// The number of the first line that it stands for.
    from: u64,
}

/// The causes come before all else. Each part has its lines in the order of the log.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Causes,
    Context,
}

#[derive(Default)]
struct Page {
    lines: BTreeMap<(Part, u64), Shown>,
    numbers: HashSet<u64>,
    bytes: usize,
}

pub fn render(findings: &Findings) -> String {
    let Findings { candidates, ending, is_incomplete } = findings;
    if let Some(whole) = &ending.whole {
        return whole.clone();
    }
    let choice = candidates.choose();
    let most = LONGEST - NOTICE_BYTES;
    let mut page = Page::default();
    page.add_blocks(Part::Causes, &choice.causes, Worth::Essential, if choice.is_sure { most } else { USEFUL_BYTES });
    if choice.is_sure {
        page.add_ending(ending.telling.iter().rev().take(1), most);
        page.add_blocks(Part::Causes, &choice.causes, Worth::Useful, USEFUL_BYTES);
        page.add_blocks(Part::Context, &choice.hints, Worth::Essential, USEFUL_BYTES);
        let has_reports = choice.causes.iter().any(|block| block.rank == Rank::Report);
        page.add_ending(ending.telling.iter().rev().take(3), if has_reports { CONTEXT_BYTES } else { USEFUL_BYTES });
        page.add_blocks(
            Part::Context,
            &choice.hints,
            Worth::Useful,
            if has_reports { CONTEXT_BYTES } else { USEFUL_BYTES },
        );
        page.add_blocks(Part::Causes, &choice.causes, Worth::Context, CONTEXT_BYTES);
    } else {
        page.add_ending(ending.last.iter().rev().take(3), most);
        page.add_blocks(Part::Context, &choice.hints, Worth::Essential, most);
        page.add_ending(ending.telling.iter().rev().take(6), most);
        for worth in [Worth::Useful, Worth::Context] {
            page.add_blocks(Part::Causes, &choice.causes, worth, USEFUL_BYTES);
            page.add_blocks(Part::Context, &choice.hints, worth, USEFUL_BYTES);
        }
        page.add_ending(ending.last.iter().rev(), CONTEXT_BYTES);
    }
    let mut notices = Vec::new();
    if choice.more > 0 {
        notices.push(format!("{CUT} and {} more {}", choice.more, if choice.more == 1 { "cause" } else { "causes" }));
    }
    if *is_incomplete {
        notices.push(format!("{CUT} too many errors to search all of the log"));
    }
    page.write(&notices, ending.last_number)
}

impl Page {
    /// Takes a line from each block in turn, so that a long block leaves room for the others.
    fn add_blocks(&mut self, part: Part, blocks: &[&Block], worth: Worth, limit: usize) {
        let share = (CAUSE_LINES_BYTES / blocks.len().max(1)).clamp(OTHER_LINE_BYTES, LONGEST_LINE_BYTES);
        let longest = if worth == Worth::Essential { share } else { OTHER_LINE_BYTES };
        let queues: Vec<Vec<&Kept>> =
            blocks.iter().map(|block| block.lines.iter().filter(|line| line.worth == worth).collect()).collect();
        for turn in 0..queues.iter().map(Vec::len).max().unwrap_or(0) {
            for (block, queue) in blocks.iter().zip(&queues) {
                let Some(line) = queue.get(turn) else { continue };
                let mut text = shortened(&line.text, longest);
                if turn == 0 && worth == Worth::Essential && block.times > 1 {
                    text += &format!(" [{} times]", block.times);
                }
                self.add(part, line.number, Shown { text, from: line.number }, limit);
            }
        }
    }

    fn add_ending<'a>(&mut self, lines: impl Iterator<Item = &'a Folded>, limit: usize) {
        for Folded { line, times, .. } in lines {
            let mut text = shortened(&line.text, OTHER_LINE_BYTES);
            if *times > 1 {
                text += &format!(" [last of {times} like it]");
            }
            if !self.add(Part::Context, line.number, Shown { text, from: line.number + 1 - times }, limit) {
                break;
            }
        }
    }

    /// Returns whether the line is on the page now.
    fn add(&mut self, part: Part, number: u64, shown: Shown, limit: usize) -> bool {
        if self.numbers.contains(&number) {
            return true;
        }
        // Each line may need the mark of a cut before it.
        let bytes = self.bytes + json_bytes(&shown.text) + json_bytes("\n\n") + CUT.len();
        if bytes > limit {
            return false;
        }
        self.bytes = bytes;
        self.numbers.insert(number);
        self.lines.insert((part, number), shown);
        true
    }

    fn write(&self, notices: &[String], last_number: u64) -> String {
        let mut written: Vec<&str> = Vec::new();
        let mut previous = 0;
        for part in [Part::Causes, Part::Context] {
            for ((_, number), shown) in self.lines.range((part, 0)..=(part, u64::MAX)) {
                if shown.from != previous + 1 && written.last().is_none_or(|last| !last.starts_with(CUT)) {
                    written.push(CUT);
                }
                written.push(&shown.text);
                previous = *number;
            }
            if part == Part::Causes {
                written.extend(notices.iter().map(String::as_str));
            }
        }
        if !self.numbers.contains(&last_number) && written.last().is_none_or(|last| !last.starts_with(CUT)) {
            written.push(CUT);
        }
        written.join("\n")
    }
}

fn json_bytes(text: &str) -> usize {
    text.len() + text.bytes().filter(|byte| matches!(byte, b'"' | b'\\' | b'\t' | b'\n')).count()
}

/// A long line loses its middle, since a message often ends with its reason.
fn shortened(line: &str, bytes: usize) -> String {
    if line.len() <= bytes {
        return line.into();
    }
    let start = &line[..line.floor_char_boundary(bytes * 2 / 3)];
    let end = &line[line.ceil_char_boundary(line.len() - bytes / 3)..];
    format!("{start}{CUT}{end}")
}
