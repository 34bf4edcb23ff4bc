//! The rounds of a watcher, such as `tsc --watch`, which prints a verdict for each change.

use std::collections::HashSet;

use crate::matcher::{self, Matcher};

/// A round announces itself within this many lines.
const OPENING_LINES: usize = 2;
/// Shorter words, such as "INFO" and "http", are in all kinds of lines.
const SHORTEST_WORD: usize = 5;

fn words<'a>(lines: impl Iterator<Item = &'a str>) -> HashSet<&'a str> {
    lines.flat_map(|line| line.split(|c: char| !c.is_alphabetic())).filter(|word| word.len() >= SHORTEST_WORD).collect()
}

/// Whether another round has begun since the last verdict in `output`, which starts with a round. A line after that
/// verdict then shares a word with those that opened the first round.
pub fn has_another_begun(output: &[u8], matcher: &Matcher) -> bool {
    let shown = matcher::last_lines(output, usize::MAX, usize::MAX);
    let is_no_verdict = |line: &&str| matcher.search(line.as_bytes()).decisive().is_none();
    if shown.lines().all(|line| is_no_verdict(&line)) {
        return false;
    }
    let opening = words(shown.lines().take_while(is_no_verdict).take(OPENING_LINES));
    !opening.is_disjoint(&words(shown.lines().rev().take_while(is_no_verdict)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_like_the_opening_begins_a_round_and_a_footer_does_not() {
        let matcher = Matcher::of_regex("Found 0|ready in").unwrap();
        let (first, again) = ("9:01 Starting compilation in watch mode\n", "9:02 File change detected. Starting\n");
        for (output, has_begun) in [
            (format!("{first}\nFound 0 errors\n\n"), false),
            (format!("{first}Found 0 errors\n{again}"), true),
            (format!("{again}Found 0 errors\n{again}Found 0 errors\n"), false),
            (format!("{again}Found 0 errors\nPress q to quit\n\x1b[2J{again}\n"), true),
            ("> shop dev\n> vite\nready in 9 ms\nLocal: http://localhost:5173\n".into(), false),
            (first.into(), false),
        ] {
            assert_eq!(has_another_begun(output.as_bytes(), &matcher), has_begun, "{output}");
        }
    }
}
