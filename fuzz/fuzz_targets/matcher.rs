//! The streaming matcher finds the line that a plain reading of the whole text finds.
//!
//! The input is a byte of options, a byte for the size of the pieces, a pattern on one line, and the stream.
#![no_main]

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use waitfold_core::matcher::{Patterns, Scan, last_lines};

static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\x1b(\[[\x20-\x3f]*[\x30-\x7e]?|[\]PX^_][^\x07\x1b]*\x07?|[\x20-\x2f]*[\x30-\x7e]?)").unwrap()
});

/// The length of `text` through the first byte of the first matching line's ending.
fn oracle(is_match: impl Fn(&[u8]) -> bool, text: &[u8]) -> Option<usize> {
    let (mut end, mut earlier) = (0, None);
    for line in text.split_inclusive(|byte| b"\r\n".contains(byte)) {
        let ending = line.last().copied().filter(|byte| b"\r\n".contains(byte));
        let shown = ESCAPES.replace_all(&line[..line.len() - usize::from(ending.is_some())], b"");
        let is_line = !shown.is_empty() || (ending.is_some() && (earlier, ending) != (Some(b'\r'), Some(b'\n')));
        (end, earlier) = (end + line.len(), ending);
        if is_line && is_match(&shown) {
            return Some(end);
        }
    }
    None
}

fn utf16(text: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(text).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [options, piece, rest @ ..] = bytes else { return };
    let Some(ending) = rest.iter().position(|byte| *byte == b'\n') else { return };
    let (Ok(source), text) = (str::from_utf8(&rest[..ending]), &rest[ending + 1..]) else { return };
    let (is_regex, is_utf16) = (options & 1 != 0, options & 2 != 0 && str::from_utf8(text).is_ok());
    if source.contains(['\r', '\x1b']) {
        return;
    }
    let expression = if is_regex { source.into() } else { regex::escape(source) };
    // Huge expressions would spend the run in the regex compiler.
    let Ok(plain) = RegexBuilder::new(&expression).size_limit(1 << 17).build() else { return };
    let (regex, literal) = (is_regex.then(|| source.into()), (!is_regex).then(|| source.into()));
    let Ok(matcher) = (Patterns { regex, text: literal, ..Patterns::default() }).compile() else { return };

    let encode = |text: &[u8]| {
        if is_utf16 { [&b"\xff\xfe"[..], &utf16(text)].concat() } else { [b"\xef\xbb\xbf", text].concat() }
    };
    let mut scan = Scan::new(matcher);
    encode(text).chunks(usize::from(*piece) + 1).for_each(|piece| scan.feed(piece));
    let expected = oracle(|line| plain.is_match(line), text).map(|end| encode(&text[..end]).len() as u64);
    assert_eq!(scan.findings(true).proof.map(|hit| hit.end), expected);
    last_lines(text, 3, 40);
});
