//! What a dry run shows. A config may hold secrets, even on a line that we change, so only our own words are shown.

use std::collections::HashSet;

use super::changes::Change;

const HIDDEN: &str = "…";

fn is_syntax(c: char) -> bool {
    c.is_whitespace() || "\"',:=[]{}".contains(c)
}

/// Unified, with no context. Whatever is not a word of `ours` is hidden.
pub fn of(change: &Change, ours: &str) -> String {
    let ours: HashSet<_> = ours.split(is_syntax).collect();
    let [before, after] = [&change.before, &change.after].map(|text| text.as_deref().unwrap_or_default());
    let diff = similar::TextDiff::from_lines(before, after).unified_diff().context_radius(0).to_string();
    let shown = |line: &str| match line.split_at_checked(1) {
        Some((sign @ ("+" | "-"), text)) => format!("{sign}{}", only(&ours, text)),
        _ => line.into(),
    };
    diff.split_inclusive('\n').map(shown).collect()
}

fn only(ours: &HashSet<&str>, line: &str) -> String {
    // Where the present run of hidden words began.
    let mut shown = String::new();
    let mut hidden_from = None;
    for piece in line.split_inclusive(is_syntax) {
        let word = piece.trim_end_matches(is_syntax);
        if word.is_empty() || ours.contains(word) {
            hidden_from.take_if(|_| !word.is_empty());
            shown.push_str(piece);
        } else {
            shown.truncate(*hidden_from.get_or_insert(shown.len()));
            shown.extend([HIDDEN, &piece[word.len()..]]);
        }
    }
    shown
}
