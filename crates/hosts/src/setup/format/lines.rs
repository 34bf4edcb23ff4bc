//! The format editors work on normalised text. The file's byte order mark and line endings are restored afterwards.

use std::collections::HashMap;

use similar::{Algorithm, DiffTag, capture_diff_slices};

const BOM: char = '\u{feff}';

/// With no byte order mark, and `\n` after every line.
pub fn plain(text: &str) -> String {
    text.strip_prefix(BOM).unwrap_or(text).lines().flat_map(|line| [line, "\n"]).collect()
}

/// Gives `edited` the byte order mark and line endings of `original`. Editors drop the comments above what they remove,
/// so lines that start with `comment` are restored too.
pub fn respell(original: &str, edited: &str, comment: Option<char>) -> String {
    let body = original.strip_prefix(BOM).unwrap_or(original);
    let spelled: Vec<_> = body.split_inclusive('\n').collect();
    let (old, new): (Vec<_>, Vec<_>) = (body.lines().collect(), edited.lines().collect());
    let usual = if 2 * body.matches("\r\n").count() > body.matches('\n').count() { "\r\n" } else { "\n" };
    let kept = |index: usize| {
        (old[index], Some(&spelled[index][old[index].len()..]).filter(|ending| !ending.is_empty()).unwrap_or(usual))
    };
    let is_dropped_comment =
        |line: &&str| comment.is_some_and(|mark| line.trim_start().starts_with(mark)) && !new.contains(line);

    let mut lines = Vec::new();
    for change in capture_diff_slices(Algorithm::Myers, &old, &new) {
        if change.tag() == DiffTag::Equal {
            lines.extend(change.old_range().map(kept));
        } else {
            lines.extend(change.old_range().filter(|index| is_dropped_comment(&old[*index])).map(kept));
            lines.extend(new[change.new_range()].iter().map(|line| (*line, usual)));
        }
    }
    if let Some((_, ending)) = lines.last_mut().filter(|_| !body.is_empty() && !body.ends_with('\n')) {
        *ending = "";
    }
    let mark = &original[..original.len() - body.len()];
    std::iter::once(mark).chain(lines.into_iter().flat_map(|(line, ending)| [line, ending])).collect()
}

/// Applies to `text` the change from `shuffled` to `edited`. `None` unless `shuffled` is `text` with its lines
/// reordered.
pub fn in_order_of(text: &str, shuffled: &str, edited: &str) -> Option<String> {
    let [own, old, new] = [text, shuffled, edited].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let mut places: HashMap<_, Vec<_>> = HashMap::new();
    own.iter().enumerate().rev().for_each(|(index, line)| places.entry(*line).or_default().push(index + 1));
    let place: Vec<_> = old.iter().map(|line| places.get_mut(line)?.pop()).collect::<Option<_>>()?;
    // The first slot is for what goes above every line.
    let mut slots: Vec<String> = std::iter::once("").chain(own).map(Into::into).collect();
    for change in capture_diff_slices(Algorithm::Myers, &old, &new).iter().filter(|it| it.tag() != DiffTag::Equal) {
        change.old_range().for_each(|index| slots[place[index]].clear());
        let slot = change.old_range().end.checked_sub(1).map_or(0, |index| place[index]);
        slots[slot].extend(new[change.new_range()].iter().copied());
    }
    Some(slots.concat())
}
