//! Picks lines from a job's output, as `grep` and `tail` would.

use std::collections::VecDeque;

use crate::matcher::Matcher;

/// A longer line is taken in pieces of this size.
const LONGEST_LINE: usize = 1 << 20;

pub struct LineFilter {
    /// Nothing if every line counts.
    pattern: Option<Matcher>,
    /// How many of the lines before [`Self::release`] are wanted. Nothing once lines pass as they come.
    last: Option<usize>,
    held: VecDeque<Vec<u8>>,
    line: Vec<u8>,
    /// How many lines have counted, whether or not they were passed on.
    pub count: u64,
}

impl LineFilter {
    pub fn new(pattern: Option<Matcher>, last: Option<usize>) -> Self {
        Self { pattern, last, held: VecDeque::new(), line: Vec::new(), count: 0 }
    }

    /// Adds what is to be shown now to `shown`.
    pub fn feed(&mut self, mut bytes: &[u8], shown: &mut Vec<u8>) {
        if self.pattern.is_none() && self.last.is_none() {
            shown.append(&mut self.line);
            shown.extend_from_slice(bytes);
            return;
        }
        while !bytes.is_empty() {
            let fitting = &bytes[..bytes.len().min(LONGEST_LINE - self.line.len())];
            let length = memchr::memchr(b'\n', fitting).map_or(fitting.len(), |end| end + 1);
            self.line.extend_from_slice(&bytes[..length]);
            bytes = &bytes[length..];
            if self.line.ends_with(b"\n") || self.line.len() == LONGEST_LINE {
                self.end_line(shown);
            }
        }
    }

    fn end_line(&mut self, shown: &mut Vec<u8>) {
        if self.pattern.as_ref().is_none_or(|pattern| pattern.search(&self.line).proof.is_some()) {
            self.count += 1;
            match self.last {
                None => shown.extend_from_slice(&self.line),
                Some(last) => {
                    self.held.push_back(std::mem::take(&mut self.line));
                    if self.held.len() > last {
                        self.line = self.held.pop_front().unwrap_or_default();
                    }
                }
            }
        }
        self.line.clear();
    }

    /// Gives the last lines so far, and lets all later ones pass.
    pub fn release(&mut self, shown: &mut Vec<u8>) {
        self.last = None;
        shown.extend(self.held.drain(..).flatten());
    }

    /// Call it at the end of the output, whose last line may have no line feed.
    pub fn finish(&mut self, shown: &mut Vec<u8>) {
        if !self.line.is_empty() {
            self.end_line(shown);
        }
        self.release(shown);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::matcher::Patterns;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn it_picks_the_same_lines_however_the_output_is_cut(
            output in "[ab\n]{0,40}",
            greps: bool,
            last in proptest::option::of(0..4_usize),
            chunk in 1..9_usize,
        ) {
            let pattern = greps.then(|| Patterns { regex: Some("^ab".into()), ..Patterns::default() }.compile().unwrap());
            let mut filter = LineFilter::new(pattern, last);
            let mut shown = Vec::new();
            output.as_bytes().chunks(chunk).for_each(|bytes| filter.feed(bytes, &mut shown));
            filter.finish(&mut shown);

            let lines: Vec<_> = output.split_inclusive('\n').filter(|line| !greps || line.starts_with("ab")).collect();
            let wanted = lines[last.map_or(0, |last| lines.len().saturating_sub(last))..].concat();
            prop_assert_eq!(String::from_utf8(shown).unwrap(), wanted);
        }
    }
}
