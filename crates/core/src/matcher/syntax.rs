//! Parses a regex, estimates its size, and rewrites it for searching many lines at once.

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{
    Class, ClassBytes, ClassBytesRange, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look, Repetition,
};

use crate::{Error, Result};

// Rough costs in bytes of the forward and reverse automata together.
const STATE_BYTES: usize = 64;
const UNICODE_CLASS_BYTES: usize = 1024;
const UNICODE_RANGE_BYTES: usize = 96;

pub fn parse(source: &str) -> Result<Hir> {
    ParserBuilder::new().utf8(false).multi_line(true).crlf(true).build().parse(source).map_err(|cause| {
        let cause = cause.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Error::new(format_args!("is not a regular expression: {cause}"))
    })
}

/// About how many bytes `hir` compiles to. Compiling it to find out would take far longer.
pub fn estimated_size(hir: &Hir) -> usize {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => STATE_BYTES,
        HirKind::Literal(literal) => STATE_BYTES * literal.0.len(),
        HirKind::Class(Class::Bytes(class)) => STATE_BYTES * class.ranges().len().max(1),
        HirKind::Class(Class::Unicode(class)) if class.is_ascii() => STATE_BYTES * class.ranges().len().max(1),
        HirKind::Class(Class::Unicode(class)) => UNICODE_CLASS_BYTES + UNICODE_RANGE_BYTES * class.ranges().len(),
        HirKind::Capture(capture) => estimated_size(&capture.sub),
        HirKind::Repetition(repetition) => {
            let copies = repetition.max.unwrap_or(repetition.min).max(1);
            estimated_size(&repetition.sub).saturating_mul(copies as usize).saturating_add(STATE_BYTES)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(estimated_size).fold(STATE_BYTES, usize::saturating_add)
        }
    }
}

/// Whether every match has a line ending in it, so that no line can match.
pub fn needs_line_ending(hir: &Hir) -> bool {
    match hir.kind() {
        HirKind::Literal(literal) => literal.0.contains(&b'\n') || literal.0.contains(&b'\r'),
        HirKind::Empty | HirKind::Class(_) | HirKind::Look(_) => false,
        HirKind::Capture(capture) => needs_line_ending(&capture.sub),
        HirKind::Repetition(repetition) => repetition.min > 0 && needs_line_ending(&repetition.sub),
        HirKind::Concat(parts) => parts.iter().any(needs_line_ending),
        HirKind::Alternation(branches) => branches.iter().all(needs_line_ending),
    }
}

/// A regex for a buffer of many lines. It never matches a line ending, and matches wherever `hir` matches in a single
/// line. It can match in other places only if `hir` has a Unicode word boundary.
pub fn relax(hir: &Hir) -> Hir {
    match hir.kind() {
        HirKind::Literal(literal) if literal.0.contains(&b'\n') || literal.0.contains(&b'\r') => Hir::fail(),
        HirKind::Empty | HirKind::Literal(_) => hir.clone(),
        HirKind::Class(class) => Hir::class(without_line_endings(class.clone())),
        HirKind::Look(look) => relax_look(*look),
        HirKind::Capture(capture) => relax(&capture.sub),
        HirKind::Repetition(repetition) => {
            Hir::repetition(Repetition { sub: Box::new(relax(&repetition.sub)), ..*repetition })
        }
        HirKind::Concat(parts) => Hir::concat(parts.iter().map(relax).collect()),
        HirKind::Alternation(branches) => Hir::alternation(branches.iter().map(relax).collect()),
    }
}

fn without_line_endings(mut class: Class) -> Class {
    match &mut class {
        Class::Unicode(set) => set.difference(&ClassUnicode::new(['\n', '\r'].map(|c| ClassUnicodeRange::new(c, c)))),
        Class::Bytes(set) => set.difference(&ClassBytes::new([b'\n', b'\r'].map(|b| ClassBytesRange::new(b, b)))),
    }
    class
}

/// With a Unicode word boundary, the fast regex engine gives up at the first non-ASCII byte. An ASCII test can stand
/// in for it: the side of a boundary that has no word character has no ASCII word character either.
fn relax_look(look: Look) -> Hir {
    let no_word_before = Hir::look(Look::WordStartHalfAscii);
    let no_word_after = Hir::look(Look::WordEndHalfAscii);
    match look {
        Look::Start | Look::StartLF => Hir::look(Look::StartCRLF),
        Look::End | Look::EndLF => Hir::look(Look::EndCRLF),
        Look::WordUnicode => Hir::alternation(vec![no_word_before, no_word_after]),
        Look::WordStartUnicode | Look::WordStartHalfUnicode => no_word_before,
        Look::WordEndUnicode | Look::WordEndHalfUnicode => no_word_after,
        Look::WordUnicodeNegate => Hir::empty(),
        other => Hir::look(other),
    }
}
