//! Fits the chosen lines into the size limit, the most telling first, and writes them out with each cut marked.

use std::collections::BTreeMap;

use super::LONGEST;
use super::block::{Block, Kept, Worth, likeness};
use super::gather::Findings;
use super::judge::{Kind, Line};
use super::rarity;
use super::tail::{Folded, Tail};

/// Useful lines are added while the digest is shorter than this.
const USEFUL_BYTES: usize = 1700;
/// Context is added while the digest is shorter than this.
const CONTEXT_BYTES: usize = 1100;
/// A runner-up may fill the digest to this many bytes for each point of its score.
const BYTES_PER_POINT: f32 = 2000.0;
/// A line that scores less is only noise.
const LEAST_SCORE: f32 = 0.12;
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
    part: Part,
}

/// The causes, with the lines that touch them, come before all else. Each part has its lines in the order of the log.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Causes,
    Context,
}

#[derive(Default)]
struct Page {
    lines: BTreeMap<u64, Shown>,
    bytes: usize,
}

pub fn render(findings: &Findings) -> String {
    let Findings { candidates, tail, is_incomplete } = findings;
    if let Some(whole) = tail.whole() {
        return whole.into();
    }
    let choice = candidates.choose();
    let most = LONGEST - NOTICE_BYTES;
    let mut page = Page::default();
    page.add_blocks(Part::Causes, &choice.causes, Worth::Essential, if choice.is_sure { most } else { USEFUL_BYTES });
    if choice.is_sure {
        let is_verdict = |last: &Folded| matches!(last.line.kind, Kind::Summary | Kind::Complaint | Kind::Logged);
        page.add_ending(tail.folded().take(10).filter(is_verdict).take(1), most);
    } else {
        page.add_ending(tail.folded().take(3), most);
    }
    page.add_blocks(Part::Causes, &choice.causes, Worth::Useful, USEFUL_BYTES);
    page.add_blocks(Part::Context, &choice.hints, Worth::Essential, USEFUL_BYTES);
    page.add_runners_up(tail, if choice.is_sure { CONTEXT_BYTES } else { USEFUL_BYTES }, most);
    page.add_blocks(Part::Context, &choice.hints, Worth::Useful, CONTEXT_BYTES);
    page.add_blocks(Part::Causes, &choice.causes, Worth::Context, CONTEXT_BYTES);
    let mut notices = Vec::new();
    let more = choice.more - choice.next.iter().filter(|block| page.lines.contains_key(&block.head().number)).count();
    if more > 0 {
        notices.push(format!("{CUT} and {more} more {}", if more == 1 { "cause" } else { "causes" }));
    }
    if *is_incomplete {
        notices.push(format!("{CUT} too many errors to search all of the log"));
    }
    page.write(&notices, tail.lines.back().map_or(0, |last| last.number))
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
                self.add(line.number, Shown { text, from: line.number, part }, limit);
            }
        }
    }

    /// Any runner-up may fill the digest to `least` bytes, and the better ones further.
    fn add_runners_up(&mut self, tail: &Tail, least: usize, most: usize) {
        let is_cause = |number| self.lines.get(&number).is_some_and(|shown| shown.part == Part::Causes);
        let ranked = rarity::ranked(&tail.lines, |line| is_cause(line.number));
        for (score, line) in ranked.into_iter().take_while(|(score, _)| *score >= LEAST_SCORE) {
            let text = if line.prefix.source.is_some() { &line.text } else { line.body() };
            if !self.repeats(line) {
                let shown = Shown { text: shortened(text, OTHER_LINE_BYTES), from: line.number, part: Part::Context };
                self.add(line.number, shown, ((score * BYTES_PER_POINT) as usize).clamp(least, most));
            }
        }
    }

    /// Whether the page has the same words, or the same error at another place.
    fn repeats(&self, line: &Line) -> bool {
        let error = (line.kind == Kind::Error).then(|| likeness(line.words()));
        self.lines.values().any(|shown| {
            shown.text.ends_with(line.words()) || error.is_some_and(|error| error == likeness(&shown.text))
        })
    }

    fn add_ending<'a>(&mut self, lines: impl Iterator<Item = Folded<'a>>, limit: usize) {
        for Folded { line, times } in lines {
            let mut text = shortened(&line.text, OTHER_LINE_BYTES);
            if times > 1 {
                text += &format!(" [last of {times} like it]");
            }
            self.add(line.number, Shown { text, from: line.number + 1 - times, part: Part::Context }, limit);
        }
    }

    fn add(&mut self, number: u64, shown: Shown, limit: usize) {
        // Each line may need the mark of a cut before it.
        let bytes = self.bytes + json_bytes(&shown.text) + json_bytes("\n\n") + CUT.len();
        if bytes <= limit && !self.lines.contains_key(&number) {
            self.bytes = bytes;
            self.lines.insert(number, shown);
        }
    }

    fn write(&self, notices: &[String], last_number: u64) -> String {
        let lines: Vec<_> = self.lines.iter().collect();
        let runs = lines.chunk_by(|(number, _), (_, next)| next.from == **number + 1);
        let (causes, context): (Vec<_>, Vec<_>) =
            runs.partition(|run| run.iter().any(|(_, shown)| shown.part == Part::Causes));
        let mut written: Vec<&str> = Vec::new();
        let mut previous = 0;
        for (part, runs) in [(Part::Causes, causes), (Part::Context, context)] {
            for (number, shown) in runs.concat() {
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
        if !self.lines.contains_key(&last_number) && written.last().is_none_or(|last| !last.starts_with(CUT)) {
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
