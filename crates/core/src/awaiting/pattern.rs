//! Reads a pattern as text, a glob or a regular expression. However it is read, it also matches its own text.

use regex::bytes::Regex;
use serde::Deserialize;

use crate::matcher::Patterns;
use crate::{Error, Result};

/// Character sequences that suggest a regular expression. Dots, brackets and plus signs are too common in plain text.
const REGEX_SIGNS: [&str; 10] = ["|", "^", "$", "\\", "(?", ".*", ".+", "]+", "]*", "]{"];
/// Matches any bytes within a line, so that invalid UTF-8 does not stop a glob from matching.
const ANY_RUN: &str = "(?m-u:.)*";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Auto,
    Literal,
    Glob,
    Regex,
}

/// The matchers for a success pattern and a failure pattern.
pub fn promote(proof: Option<&str>, failure: Option<&str>, mode: Mode) -> Result<Patterns> {
    let one = |flag, pattern: Option<&str>| match pattern {
        Some(pattern) => promote_one(pattern, mode).map_err(|error| Error::at(flag, error.message)),
        None => Ok(Patterns::default()),
    };
    let proof = one("--ok-match", proof)?;
    let failure = one("--err-match", failure)?;
    Ok(Patterns { fail_text: failure.text, fail_regex: failure.regex, ..proof })
}

fn promote_one(pattern: &str, mode: Mode) -> Result<Patterns> {
    let as_regex = |source: &str| Patterns { regex: Some(source.into()), ..Patterns::default() };
    let as_text = Patterns { text: Some(pattern.into()), ..Patterns::default() };
    as_text.compile()?;
    let source = match mode {
        Mode::Literal => None,
        Mode::Regex => as_regex(pattern).compile().map(|_| Some(pattern.into()))?,
        Mode::Glob => Some(glob(pattern).ok_or_else(|| Error::new("is not a glob: a [ opens no valid class"))?),
        Mode::Auto if is_meant_as_regex(pattern) => Some(pattern.into()),
        Mode::Auto if pattern.contains(['*', '?']) => glob(pattern),
        Mode::Auto => None,
    };
    // The text comes first, where the expression's own flags cannot reach it.
    let patterns = source.map_or(as_text, |source| as_regex(&format!("{}|{source}", regex::escape(pattern))));
    patterns.compile().map(|_| patterns)
}

fn is_meant_as_regex(pattern: &str) -> bool {
    // A row of a table, such as `| PASS |`, has an empty branch, which would match every line.
    let matches_all = |regex: &Regex| pattern.split('|').any(str::is_empty) && regex.is_match(b"");
    REGEX_SIGNS.iter().any(|sign| pattern.contains(sign)) && Regex::new(pattern).is_ok_and(|regex| !matches_all(&regex))
}

/// The regular expression for a glob, unless one of its classes is unclosed or runs backwards.
fn glob(pattern: &str) -> Option<String> {
    let mut source = String::new();
    let mut rest = pattern.chars();
    while let Some(character) = rest.next() {
        match character {
            '*' => source += ANY_RUN,
            '?' => source += ".",
            '[' => {
                let (class, after) = class(rest.as_str())?;
                source += &class;
                rest = after.chars();
            }
            plain => source += &regex::escape(&plain.to_string()),
        }
    }
    Regex::new(&source).is_ok().then_some(source)
}

/// Reads what follows a `[`, and gives the class and what comes after it.
fn class(text: &str) -> Option<(String, &str)> {
    let (negation, text) = text.strip_prefix('!').map_or(("", text), |text| ("^", text));
    let (end, _) = text.char_indices().skip(1).find(|(_, character)| *character == ']')?;
    let member = |(at, character): (usize, char)| match character {
        '-' if 0 < at && at < end - 1 => "-".into(),
        other => regex::escape(&other.to_string()),
    };
    let members: String = text[..end].char_indices().map(member).collect();
    Some((format!("[{negation}{members}]"), &text[end + 1..]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::matcher::Scan;
    use crate::testing::seeded;

    fn finds(pattern: &str, mode: Mode, output: &[u8]) -> Result<bool> {
        let mut scan = Scan::new(promote(Some(pattern), None, mode)?.compile()?);
        scan.feed(output);
        Ok(scan.findings(true).proof.is_some())
    }

    #[test]
    fn auto_reads_a_regex_only_on_a_sure_sign() {
        for (pattern, hit, miss) in [
            ("[ERROR]", &b"[ERROR] x"[..], "[INFO] BUILD SUCCESS"),
            ("v1.0", b"v1.0", "v100"),
            ("C++", b"C++", "C"),
            ("$5", b"costs $5", "5"),
            ("| PASS |", b"a | PASS |", "a | FAIL |"),
            ("[0-9]+ ok", b"12 ok", "x ok"),
            ("^DONE$", b"a\r\nDONE\r\n", "NOT DONE"),
            ("*.java", b"Main.java", "Mainxjava"),
            ("a*b", b"a/\xff/b", "a\nb"),
            ("v?-[!0-4]", b"v2-7", "v2-3"),
            ("a[*", b"a[*", "a[b"),
            ("?[]a-]", b"x-", "xb"),
        ] {
            assert_eq!(finds(pattern, Mode::Auto, hit), Ok(true), "{pattern}");
            assert_eq!(finds(pattern, Mode::Auto, miss.as_bytes()), Ok(false), "{pattern}");
        }
    }

    #[test]
    fn a_bad_pattern_names_its_flag() {
        for (pattern, mode) in [("(", Mode::Regex), ("[a", Mode::Glob), ("", Mode::Glob), ("a\nb", Mode::Auto)] {
            assert_eq!(promote(None, Some(pattern), mode).unwrap_err().field, "--err-match", "{pattern}");
        }
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn a_pattern_matches_its_own_text(pattern in r"(\(\?x\))?[ab #!é.*+?|^$\\(){}\[\]-]{1,8}") {
            let line = format!("> {pattern} <\n");
            prop_assert_eq!(finds(&pattern, Mode::Auto, line.as_bytes()), Ok(true));
            for mode in [Mode::Literal, Mode::Glob, Mode::Regex] {
                prop_assert_ne!(finds(&pattern, mode, line.as_bytes()), Ok(false));
            }
        }
    }
}
