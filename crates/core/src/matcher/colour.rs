//! Removes terminal escape sequences. No sequence reaches past the end of its line.

use regex_syntax::hir::literal::rank;

pub const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;
/// It bounds the work at each place where a text might start.
const COMPARED: usize = 64;
/// A shorter end of a text would occur too often to rule the text out.
const SHORTEST_TAIL: usize = 4;

/// `bytes` as a terminal would show them. `scratch` is used only if there is something to remove.
pub fn visible<'a>(bytes: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
    let mut escapes = memchr::memchr_iter(ESCAPE, bytes).peekable();
    if escapes.peek().is_none() {
        return bytes;
    }
    scratch.clear();
    scratch.reserve(bytes.len());
    let mut kept_from = 0;
    for start in escapes {
        if start >= kept_from {
            scratch.extend_from_slice(&bytes[kept_from..start]);
            kept_from = start + 1 + sequence_length(&bytes[start + 1..]);
        }
    }
    scratch.extend_from_slice(&bytes[kept_from..]);
    scratch
}

/// Whether there are sequences in `bytes`, and `text` cannot show among them. That is much quicker than removing them.
pub fn rules_out(bytes: &[u8], text: &[u8]) -> bool {
    if memchr::memchr(ESCAPE, bytes).is_none() {
        return false;
    }
    // The search stops wherever the first two letters occur, so it is quickest from the rarest pair in the text.
    let commonness = |start: &usize| usize::from(rank(text[*start])) + usize::from(rank(text[start + 1]));
    let starts = 0..text.len().saturating_sub(SHORTEST_TAIL - 1).min(COMPARED);
    let rarest = starts.filter(|start| text[*start] != b' ').min_by_key(commonness).unwrap_or(0);
    !may_show(bytes, &text[rarest..]) || (rarest > 0 && !may_show(bytes, text))
}

fn may_show(bytes: &[u8], text: &[u8]) -> bool {
    let may_begin_with =
        |pair: [u8; 2]| memchr::memmem::find_iter(bytes, &pair).any(|start| may_start(&bytes[start..], text));
    // Overlapping pairs are not all found, so a run of one letter is sought by its last letter.
    let run = text.windows(2).take_while(|pair| pair[0] == pair[1]).count();
    if run > 0 {
        return may_show(bytes, &text[run..]);
    }
    match *text {
        [] => true,
        [only] => memchr::memchr(only, bytes).is_some(),
        [first, second, ..] => may_begin_with([first, second]) || may_begin_with([first, ESCAPE]),
    }
}

/// Whether `bytes` show as `text`, as far as their start can tell.
pub fn may_start(bytes: &[u8], mut text: &[u8]) -> bool {
    let mut rest = &bytes[..bytes.len().min(COMPARED)];
    loop {
        match (rest, text) {
            ([], _) | (_, []) => return true,
            ([ESCAPE, after @ ..], _) => rest = &after[sequence_length(after)..],
            ([shown, after @ ..], [wanted, more @ ..]) if shown == wanted => (rest, text) = (after, more),
            _ => return false,
        }
    }
}

/// How many of the bytes after an escape character belong to its sequence.
#[inline]
fn sequence_length(rest: &[u8]) -> usize {
    let through_final = |from: usize, last_inner: u8| {
        let end = from + rest[from..].iter().take_while(|byte| (0x20..=last_inner).contains(*byte)).count();
        end + usize::from(rest.get(end).is_some_and(|byte| (0x30..=0x7e).contains(byte)))
    };
    match rest.first() {
        Some(b'[') => through_final(1, 0x3f),
        // A title or a link: text up to a bell, or to the escape that closes it.
        Some(b']' | b'P' | b'X' | b'^' | b'_') => {
            let end = rest.iter().position(|byte| matches!(*byte, BELL | ESCAPE | b'\n' | b'\r'));
            end.map_or(rest.len(), |end| end + usize::from(rest[end] == BELL))
        }
        _ => through_final(0, 0x2f),
    }
}
