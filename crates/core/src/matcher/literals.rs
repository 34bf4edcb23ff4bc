//! Texts that every match of a regex must contain. Looking for them is much quicker than running the regex.

use std::cmp::Reverse;

use regex_automata::MatchKind;
use regex_automata::util::prefilter::Prefilter;
use regex_syntax::hir::literal::Extractor;
use regex_syntax::hir::{Hir, HirKind};

use super::colour::{self, ESCAPE};

/// Several sets are kept, since only the log can tell which is rare.
const MAX_SETS: usize = 3;
/// The vectorised search takes no more.
const MAX_TEXTS: usize = 64;
const LONGEST_TEXT: usize = 32;
/// How many consecutive parts of a regex may make up a text. Ignoring case makes each letter a part.
const MAX_PARTS: usize = 4;
/// How many bytes of a text are sought in coloured lines before the rest is compared.
const BEGINNING: usize = 3;

type Texts = Vec<Vec<u8>>;

/// Every match contains at least one of these texts.
pub struct LiteralSet {
    texts: Texts,
    finder: Prefilter,
    /// Finds the ways in which a text can begin when an escape sequence may interrupt it.
    beginnings: Prefilter,
}

impl LiteralSet {
    /// The most selective sets of `hir`, best first. There may be none.
    pub fn required_by(hir: &Hir) -> Vec<Self> {
        required(hir).into_iter().filter_map(Self::new).collect()
    }

    fn new(texts: Texts) -> Option<Self> {
        let mut beginnings = Texts::new();
        for text in &texts {
            let beginning = &text[..text.len().min(BEGINNING)];
            beginnings.push(beginning.into());
            beginnings.extend((1..beginning.len()).map(|length| [&beginning[..length], &[ESCAPE]].concat()));
        }
        beginnings.sort();
        beginnings.dedup();
        let finder = Prefilter::new(MatchKind::LeftmostFirst, &texts)?;
        let beginnings = Prefilter::new(MatchKind::LeftmostFirst, &beginnings)?;
        Some(Self { texts, finder, beginnings })
    }

    /// Where the first text starts, at or after `from`.
    pub fn find(&self, lines: &[u8], from: usize) -> Option<usize> {
        self.finder.find(lines, (from..lines.len()).into()).map(|found| found.start)
    }

    /// Whether one of the texts may show in `lines`, which still have their colours.
    pub fn may_show(&self, lines: &[u8]) -> bool {
        if let [text] = &self.texts[..] {
            return !colour::rules_out(lines, text);
        }
        let mut from = 0;
        while let Some(found) = self.beginnings.find(lines, (from..lines.len()).into()) {
            let rest = &lines[found.start..];
            if self.texts.iter().any(|text| text[0] == rest[0] && colour::may_start(rest, text)) {
                return true;
            }
            from = found.start + 1;
        }
        false
    }

    pub fn memory_usage(&self) -> usize {
        self.texts.len() * LONGEST_TEXT + self.finder.memory_usage() + self.beginnings.memory_usage()
    }
}

fn required(hir: &Hir) -> Vec<Texts> {
    let mut sets = match hir.kind() {
        HirKind::Repetition(repetition) if repetition.min > 0 => required(&repetition.sub),
        HirKind::Concat(parts) => required_by_sequence(parts),
        HirKind::Alternation(branches) => {
            let best: Option<Vec<Texts>> = branches.iter().map(|branch| required(branch).into_iter().next()).collect();
            best.map(|sets| sets.concat()).into_iter().collect()
        }
        _ => prefixes(hir).into_iter().collect(),
    };
    sets.retain(|texts| (1..=MAX_TEXTS).contains(&texts.len()));
    sets.sort_by_key(|texts| (Reverse(texts.iter().map(Vec::len).min()), texts.len()));
    sets.truncate(MAX_SETS);
    sets
}

fn required_by_sequence(parts: &[Hir]) -> Vec<Texts> {
    let is_letter = |part: &Hir| matches!(part.kind(), HirKind::Class(_)) && prefixes(part).is_some();
    let mut sets = Vec::new();
    for run in parts.chunk_by(|left, right| is_letter(left) && is_letter(right)) {
        match run {
            [part] => sets.extend(required(part)),
            _ => sets.extend(run.chunks(MAX_PARTS).filter_map(|letters| prefixes(&Hir::concat(letters.into())))),
        }
    }
    sets
}

/// The texts with which a match of `hir` can start, if they are few and none is empty.
fn prefixes(hir: &Hir) -> Option<Texts> {
    // Three is enough for the cases of a letter, such as k, K and the Kelvin sign.
    let found = Extractor::new().limit_class(3).limit_literal_len(LONGEST_TEXT).limit_total(MAX_TEXTS).extract(hir);
    if found.min_literal_len()? == 0 {
        return None;
    }
    Some(found.literals()?.iter().map(|literal| literal.as_bytes().into()).collect())
}
