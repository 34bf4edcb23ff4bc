//! Searches lines for a regex in up to three steps, each slower and stricter than the last: the literals that a match must
//! contain, a relaxed regex that suits the fast engine, and the regex as written.

use std::ops::Range;
use std::sync::Arc;

use regex_automata::Input;
use regex_automata::meta::{Cache, Regex};
use regex_automata::nfa::thompson::WhichCaptures;
use regex_syntax::hir::Hir;

use super::literals::LiteralSet;
use super::pattern::line_around;
use super::pool::Pool;
use super::{colour, syntax};
use crate::Result;
use crate::error::ensure;

/// Starting the regex on one line costs about as much as running it over this many bytes.
const LINE_COST: usize = 128;
/// How far the cost of single lines may exceed that of one search of the buffer, before that search is used instead.
const PREFILTER_SLACK_BYTES: usize = 2048;
/// The parts of a searcher or an engine that the regex library does not count.
const FIXED_BYTES: usize = 8 * 1024;

/// A valid regex. Its compiled form lives in the pool.
#[derive(Debug)]
pub struct Expression {
    source: Box<str>,
    id: usize,
    pool: Arc<Pool>,
}

impl Expression {
    pub fn new(source: &str, pool: &Arc<Pool>) -> Result<Self> {
        let hir = syntax::parse(source)?;
        ensure(
            !syntax::needs_line_ending(&hir),
            "",
            "can never match, since lines are matched one at a time: use $ for a line's end",
        )?;
        let id = pool.admit(syntax::estimated_size(&hir))?;
        Ok(Self { source: source.into(), id, pool: pool.clone() })
    }

    /// Whether `lines` have colour codes, and lack a literal that every match contains.
    pub fn is_ruled_out(&self, lines: &[u8]) -> bool {
        memchr::memchr(colour::ESCAPE, lines).is_some()
            && self.with_searcher(|searcher| searcher.literals.iter().any(|set| !set.may_show(lines)))
    }

    /// The first match that starts at or after `from`.
    pub fn find(&self, lines: &[u8], from: usize) -> Option<Range<usize>> {
        self.with_searcher(|searcher| searcher.find(&self.source, lines, from))
    }

    fn with_searcher<T>(&self, search: impl FnOnce(&mut Searcher) -> T) -> T {
        let mut searcher = self.pool.take(self.id).unwrap_or_else(|| Box::new(Searcher::new(&self.source)));
        let result = search(&mut searcher);
        self.pool.put(self.id, searcher);
        result
    }
}

/// The compiled form of a regex. An engine is built only when a line gets as far as its step.
pub struct Searcher {
    literals: Vec<LiteralSet>,
    relaxed: Option<Engine>,
    exact: Option<Engine>,
    /// Without a Unicode word boundary, the relaxed regex is already exact.
    needs_exact: bool,
}

impl Searcher {
    fn new(source: &str) -> Self {
        let hir = parse_again(source);
        Self {
            literals: LiteralSet::required_by(&syntax::relax(&hir)),
            relaxed: None,
            exact: None,
            needs_exact: hir.properties().look_set().contains_word_unicode(),
        }
    }

    pub fn memory_usage(&self) -> usize {
        let literals: usize = self.literals.iter().map(LiteralSet::memory_usage).sum();
        let engines: usize = self.relaxed.iter().chain(&self.exact).map(Engine::memory_usage).sum();
        FIXED_BYTES + literals + engines
    }

    fn find(&mut self, source: &str, lines: &[u8], from: usize) -> Option<Range<usize>> {
        let mut at = from;
        let mut cost = 0;
        while at <= lines.len() {
            // If most lines contain the literals, skip the prefilter and search the rest of the buffer.
            let uses_literals = !self.literals.is_empty() && cost <= at - from + PREFILTER_SLACK_BYTES;
            let mut span = at..lines.len();
            if uses_literals {
                span = self.skip_to_literals(lines, at)?;
                cost += span.len() + LINE_COST;
            }
            let relaxed = self.relaxed.get_or_insert_with(|| Engine::new(&syntax::relax(&parse_again(source))));
            let Some(end) = relaxed.earliest_end(lines, span.clone()) else {
                at = span.end + 1;
                continue;
            };
            let line = line_around(lines, end);
            if is_line(lines, &line)
                && let Some(found) = self.find_in_line(source, &lines[line.clone()], from.saturating_sub(line.start))
            {
                return Some(line.start + found.start..line.start + found.end);
            }
            at = line.end + 1;
        }
        None
    }

    /// The next line, or what is left of it after `from`, that the required texts do not rule out.
    fn skip_to_literals(&self, lines: &[u8], from: usize) -> Option<Range<usize>> {
        let mut span = from..from;
        for set in &self.literals {
            let found = set.find(lines, span.start)?;
            if found >= span.end {
                let line = line_around(lines, found);
                span = line.start.max(from)..line.end;
            }
        }
        Some(span)
    }

    fn find_in_line(&mut self, source: &str, line: &[u8], from: usize) -> Option<Range<usize>> {
        let engine = if self.needs_exact {
            self.exact.get_or_insert_with(|| Engine::new(&parse_again(source)))
        } else {
            self.relaxed.as_mut()?
        };
        engine.find(line, from)
    }
}

/// No line starts at the end of the buffer, or between the two bytes of a line ending.
fn is_line(lines: &[u8], line: &Range<usize>) -> bool {
    let (before, rest) = lines.split_at(line.start);
    let is_inside_ending = before.ends_with(b"\r") && rest.starts_with(b"\n");
    !rest.is_empty() && !is_inside_ending
}

/// The parsed form is not kept, because each `\w` in it takes several kilobytes.
fn parse_again(source: &str) -> Hir {
    syntax::parse(source).expect("the regex parsed when the expression was made")
}

/// A regex with a search cache of our own, so that the cache can be measured.
struct Engine {
    regex: Regex,
    cache: Cache,
}

impl Engine {
    fn new(hir: &Hir) -> Self {
        // The pool has already checked the size. The one-pass engine is large and mainly helps with captures.
        let config = Regex::config()
            .nfa_size_limit(None)
            .utf8_empty(false)
            .which_captures(WhichCaptures::Implicit)
            .onepass(false);
        let regex = Regex::builder().configure(config).build_from_hir(hir).expect("only a size limit can fail a build");
        Self { cache: regex.create_cache(), regex }
    }

    fn earliest_end(&mut self, lines: &[u8], span: Range<usize>) -> Option<usize> {
        let input = Input::new(lines).range(span).earliest(true);
        self.regex.search_half_with(&mut self.cache, &input).map(|end| end.offset())
    }

    fn find(&mut self, line: &[u8], from: usize) -> Option<Range<usize>> {
        self.regex.search_with(&mut self.cache, &Input::new(line).range(from..)).map(|found| found.range())
    }

    fn memory_usage(&self) -> usize {
        FIXED_BYTES + self.regex.memory_usage() + self.cache.memory_usage()
    }
}
