//! Finds the lines that may be causes, far faster than judging each line.

use std::sync::LazyLock;

use memchr::{memchr, memchr_iter, memrchr};
use regex::bytes::Regex;

use super::shapes::compile;

// The lists hold plain texts only, and few enough of them for the regex crate's vectorised search. That goes by the
// first three bytes, so the crosses are given without their first byte, which a tick has too.
const SURE: &str = concat!(
    r"rror:|rror\[|rror TS|ERROR:|FAIL|xception|panic|fatal|FATAL|Traceback|not ok|n fault|E   |____ |●",
    r"|\x9c\x95 |\x9c\x98 ",
);
const LIKELY: &str = concat!(
    r"rror|ERR|fail|Fail|Fatal|CRIT|ssert|xpected|not found|denied|refused|No such|ndefined|annot |Abort|Killed|--> |× ",
    r"|\x9c\x96 |\x9c\x97 ",
);

static SURE_WORDS: LazyLock<Regex> = LazyLock::new(|| compile(SURE));
static ALL_WORDS: LazyLock<Regex> = LazyLock::new(|| compile(&format!("{SURE}|{LIKELY}")));
/// Rules out the commonest lines that have such a word or a place, and are no cause.
static HARMLESS: LazyLock<Regex> =
    LazyLock::new(|| compile(r": warning: |: note: |\.\.\. ok\r?$| PASSED|--- PASS|=== RUN|✓|✔"));
/// Places are sought in runs of this many bytes, by a loop that the compiler vectorises.
const RUN: usize = 64;

/// The next stop of each search is remembered, so that no byte is searched twice.
pub struct Stops<'a> {
    text: &'a [u8],
    words: &'static Regex,
    word: Option<usize>,
    place: Option<usize>,
}

impl<'a> Stops<'a> {
    /// With `is_strict`, words of trouble are not enough to stop at.
    pub fn new(text: &'a [u8], is_strict: bool) -> Self {
        let words = if is_strict { &*SURE_WORDS } else { &*ALL_WORDS };
        Self { text, words, word: words.find(text).map(|word| word.start()), place: next_place(text, 0) }
    }

    /// An offset in the first line from `start` on that is worth judging.
    pub fn next_from(&mut self, mut start: usize) -> Option<usize> {
        loop {
            let stop = self.next_match(start)?;
            let line_start = memrchr(b'\n', &self.text[..stop]).map_or(0, |end| end + 1);
            start = stop + memchr(b'\n', &self.text[stop..])?;
            if !HARMLESS.is_match(&self.text[line_start..start]) {
                return Some(stop);
            }
        }
    }

    fn next_match(&mut self, start: usize) -> Option<usize> {
        if self.word.is_some_and(|word| word < start) {
            self.word = self.words.find_at(self.text, start).map(|word| word.start());
        }
        if self.place.is_some_and(|place| place < start) {
            self.place = next_place(self.text, start);
        }
        self.word.into_iter().chain(self.place).min()
    }
}

/// Finds the `o:12:3: ` of `main.go:12:3: message`.
fn next_place(text: &[u8], start: usize) -> Option<usize> {
    (start..text.len()).step_by(RUN).filter(|run| text[*run..].first_chunk().is_none_or(may_hold_place)).find_map(
        |run| {
            let letters = text.get(run + 1..text.len().min(run + 1 + RUN))?;
            memchr_iter(b':', letters).map(|offset| run + offset).find(|at| is_place(&text[*at..]))
        },
    )
}

fn is_place(text: &[u8]) -> bool {
    let [b'a'..=b'z', b':', rest @ ..] = text else { return false };
    let length = rest.iter().take(16).take_while(|byte| byte.is_ascii_digit() || **byte == b':').count();
    length > 1 && rest[length - 1..].starts_with(b": ") && !rest[length..].starts_with(b" warning:")
}

fn may_hold_place(run: &[u8; RUN + 2]) -> bool {
    (0..RUN).fold(false, |found, at| {
        found | (run[at].is_ascii_lowercase() & (run[at + 1] == b':') & run[at + 2].is_ascii_digit())
    })
}
