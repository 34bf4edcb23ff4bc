//! Bytes to text, and text made safe and short enough to show.

use std::borrow::Cow;
use std::path::PathBuf;

use serde::{Serialize, Serializer};

/// UTF-8, or the UTF-16 that a byte order mark announces.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The first `characters` of `text`, with `…` if there was more.
pub fn head(text: &str, characters: usize) -> Cow<'_, str> {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// `text` with every character that could drive a terminal or reorder a line shown as an escape.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// A line of a program's output or of a person's text, as [`printable`], but with its tabs turned into spaces.
pub fn readable(line: &str) -> String {
    printable(&line.replace('\t', "    "))
}

/// `word` as one word of a POSIX shell command.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./:@%+,".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}

pub fn shell_command<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    words.into_iter().map(|word| shell_word(word.as_ref()).into_owned()).collect::<Vec<_>>().join(" ")
}

/// The one of `known` that `name` is probably a misspelling of.
pub fn likely<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = head(name, 64).to_lowercase();
    let scored = known.iter().map(|candidate| (strsim::normalized_damerau_levenshtein(&name, candidate), *candidate));
    scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// The advice for a name that is not among `known`: the likely one, else all of them.
pub fn suggest(name: &str, known: &[&str]) -> String {
    match likely(name, known) {
        Some(likely) => format!("did you mean {likely}?"),
        None => format!("use one of {}", known.join(", ")),
    }
}

/// A short hash that is the same in every release (FNV-1a). It fits a JSON number, and is no defence against forgery.
pub fn fingerprint(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3))
        >> 11
}

/// For a path that is only shown. Serde refuses a path that is not UTF-8, and `json!` then panics.
pub fn serialize_path<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}
