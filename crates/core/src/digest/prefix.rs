//! Finds where a line's own text begins, after what a runner or a logger puts before each line.

use super::shapes::{MARGIN, SOURCE, STAMP, VERDICT_WORD};
use crate::text;

const MOST_PARTS: usize = 6;

#[derive(Clone, Copy, Default)]
pub struct Prefix {
    pub length: usize,
    pub is_stamped: bool,
    /// Tells apart programs whose lines are mixed in one log.
    pub source: Option<u64>,
    /// Whether it calls the line an error, as `[ERROR]` does.
    pub says_error: bool,
    /// Whether it calls the line routine, as `[INFO]` does.
    pub says_info: bool,
}

pub fn of(line: &str) -> Prefix {
    let mut prefix = Prefix::default();
    for _ in 0..MOST_PARTS {
        let rest = &line[prefix.length..];
        if let Some(stamp) = STAMP.find(rest).filter(|stamp| !stamp.starts_with('[') || !VERDICT_WORD.fits(stamp)) {
            prefix.is_stamped = true;
            prefix.length += stamp.len();
        } else if let Some(margin) = MARGIN.find(rest) {
            prefix.says_error |= margin.contains("err") || margin.contains("ERR");
            prefix.says_info |= margin.contains("info") || margin.contains("INFO");
            prefix.length += margin.len();
        } else if let Some(source) = SOURCE.find(rest).filter(|source| is_name(source)) {
            let name = source.split_whitespace().next().unwrap_or_default();
            prefix.source.get_or_insert(text::fingerprint(name.as_bytes()));
            prefix.length += source.len();
        } else {
            break;
        }
    }
    prefix
}

fn is_name(source: &str) -> bool {
    !VERDICT_WORD.fits(source) && !source.starts_with("[-") && !source.starts_with("[cause")
}
