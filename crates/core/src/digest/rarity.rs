//! Ranks lines by how they stand out from their log, so that a cause in a shape that no pattern knows is still shown.
//!
//! Whatever the program, its routine output repeats a few forms. What went wrong is rare, and its lines stand together.

use std::collections::{HashMap, VecDeque};

use super::judge::{Kind, Line};
use super::shapes;

/// How many lines away trouble still counts, and how much of it is left after each line.
const REACH: usize = 8;
const FADING: f32 = 0.75;
/// A form may come this often and still be wholly rare, since a few failures often look alike.
const FEW: f32 = 4.0;
/// A line that is no rarer than this is routine.
const COMMON: f32 = 0.05;
/// What a rare line scores with no trouble near it, unless it stands among passing tests.
const BASE: f32 = 0.15;
/// How much the end of the log counts as trouble.
const END: f32 = 0.5;
/// In words.
const LONGEST_PREFIX: usize = 6;

/// The lines that may tell something, each with a score of up to about 2, from the best.
pub fn ranked(lines: &VecDeque<Line>, is_cause: impl Fn(&Line) -> bool) -> Vec<(f32, &Line)> {
    let rarities = rarities(lines);
    let troubles: Vec<f32> = lines
        .iter()
        .zip(&rarities)
        .map(|(line, rarity)| if is_cause(line) { 1.0 } else { trouble(line) * rarity })
        .collect();
    let mut ranked = Vec::new();
    for (index, line) in lines.iter().enumerate().filter(|(index, line)| rarities[*index] > COMMON && may_tell(line)) {
        let faded = |other: usize| FADING.powi(index.abs_diff(other) as i32 - 1);
        let around = index.saturating_sub(REACH)..lines.len().min(index + REACH + 1);
        let is_among_passes = around.clone().any(|other| index.abs_diff(other) <= 2 && lines[other].kind == Kind::Pass);
        let base = if is_among_passes { 0.0 } else { BASE };
        let near = around.filter(|other| *other != index).map(|other| troubles[other] * faded(other));
        let near = near.fold(END * faded(lines.len()), f32::max);
        let weight = if matches!(line.kind, Kind::Source | Kind::Note | Kind::Routine) { 0.4 } else { 1.0 };
        ranked.push((weight * rarities[index] * (base + trouble(line) + near), line));
    }
    ranked.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    ranked
}

fn may_tell(line: &Line) -> bool {
    match line.kind {
        _ if line.is_aside => false,
        Kind::Pass | Kind::Warning | Kind::LibraryFrame | Kind::Link | Kind::Trace => false,
        Kind::Routine => !shapes::BOILERPLATE.fits(line.words()),
        Kind::Note => !shapes::LIBRARY.fits(line.words()),
        _ => true,
    }
}

fn trouble(line: &Line) -> f32 {
    match line.kind {
        _ if line.is_aside => 0.0,
        Kind::Error | Kind::Chain | Kind::Title => 1.0,
        Kind::Logged | Kind::Evidence | Kind::Complaint => 0.8,
        Kind::Frame | Kind::Summary => 0.4,
        Kind::Routine if shapes::COMPLAINT.fits(line.words()) => 0.4,
        _ => 0.0,
    }
}

/// From near 0 for a line of a form that fills the log, to 1 for a line that is like no other.
fn rarities(lines: &VecDeque<Line>) -> Vec<f32> {
    let shared = shared_words(lines);
    let forms: Vec<_> = lines.iter().map(|line| forms(line, shared)).collect();
    let mut counts: HashMap<(usize, u64), f32> = HashMap::new();
    for form in forms.iter().flat_map(|forms| forms.iter().copied().enumerate()) {
        *counts.entry(form).or_default() += 1.0;
    }
    let rarity = |(line, forms): (&Line, &[u64; 3])| {
        let [whole, start, end] = [0, 1, 2].map(|part| counts[&(part, forms[part])]);
        let rarity = (FEW / start.max(end)).min(1.0) / whole.sqrt();
        // Different errors and frames start alike too, so only their whole text can make them common.
        match line.kind {
            Kind::Error | Kind::Chain | Kind::Title | Kind::Evidence | Kind::Logged | Kind::Frame => {
                rarity.max(0.6 / whole)
            }
            Kind::Complaint => rarity.max(0.25 / whole),
            _ => rarity,
        }
    };
    lines.iter().zip(&forms).map(rarity).collect()
}

/// How many words nearly every line starts with. They are a prefix of a shape that is not known.
fn shared_words(lines: &VecDeque<Line>) -> usize {
    let is_shared = |index: &usize| {
        let word = |line: &Line| line.words().split_ascii_whitespace().nth(*index).map(without_numbers);
        let usual = lines.get(lines.len() / 2).and_then(word);
        usual.is_some() && lines.iter().filter(|line| word(line) != usual).nth(lines.len() / 50).is_none()
    };
    (0..LONGEST_PREFIX).take_while(is_shared).count()
}

/// A line's whole text, its start and its end, each without its numbers. Names vary in the middle, or at one end only.
fn forms(line: &Line, shared: usize) -> [u64; 3] {
    let words = line.words();
    let is_word = |word: &&str| word.contains(char::is_alphabetic);
    let first = words.split_ascii_whitespace().nth(shared).unwrap_or_default();
    let last = words.split_ascii_whitespace().rfind(is_word).unwrap_or(words);
    [without_numbers(words), without_numbers(first) ^ line.indent as u64, without_numbers(last)]
}

fn without_numbers(text: &str) -> u64 {
    let bytes = text.bytes().filter(|byte| !byte.is_ascii_digit() && *byte != b' ');
    bytes.fold(0, |hash, byte| hash.wrapping_mul(131).wrapping_add(byte.into()))
}
