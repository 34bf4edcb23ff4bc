//! Fitting text into columns, and sections into lines.

use ratatui::text::Span;
use waitfold_core::text;

pub fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { Span::raw(text).width() }
}

/// How many bytes of `text` fit into `columns`.
fn fitting(text: &str, columns: usize) -> usize {
    let mut used = 0;
    let overflows = |(_, letter): &(usize, char)| {
        used += width(letter.encode_utf8(&mut [0; 4]));
        used > columns
    };
    text.char_indices().find(overflows).map_or(text.len(), |(end, _)| end)
}

/// Cuts `text` to `columns`, ending in `…` if more than spaces was cut.
pub fn cut(text: &str, columns: usize) -> String {
    match text.split_at(fitting(text, columns)) {
        (start, rest) if rest.trim().is_empty() || columns == 0 => start.into(),
        _ => format!("{}…", &text[..fitting(text, columns - 1)]),
    }
}

/// Printable lines, broken at a space where there is one.
pub fn wrap(text: &str, columns: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for line in text.lines() {
        let line = text::readable(line);
        let mut rest = line.trim_end();
        loop {
            // No letter is wider than a few columns, so this always makes progress.
            let mut end = fitting(rest, columns.max(4));
            if end < rest.len() && !rest[end..].starts_with(' ') {
                end = rest[..end].rfind(' ').filter(|space| *space > end / 2).unwrap_or(end);
            }
            lines.push(rest[..end].into());
            rest = rest[end..].trim_start();
            if rest.is_empty() {
                break;
            }
        }
    }
    lines
}

/// Divides `lines` evenly among sections. Each wish is `(needed, wanted)`, and all needs are met first.
pub fn shares(mut lines: usize, wishes: &[(usize, usize)]) -> Vec<usize> {
    let mut shares = vec![0; wishes.len()];
    for is_need in [true, false] {
        while lines > 0 {
            let is_short = |index: &usize| shares[*index] < if is_need { wishes[*index].0 } else { wishes[*index].1 };
            let Some(index) = (0..wishes.len()).filter(is_short).min_by_key(|index| shares[*index]) else { break };
            shares[index] += 1;
            lines -= 1;
        }
    }
    shares
}
