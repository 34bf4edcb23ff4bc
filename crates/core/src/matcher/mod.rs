//! Finds a line in a stream of bytes, in bounded memory, blind to colour codes and to the kind of line ending.

pub(crate) mod colour;
mod expression;
mod literals;
mod pattern;
mod pool;
mod scan;
mod syntax;
mod tail;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use self::pattern::Pattern;
use self::pool::Pool;
pub use self::scan::{Findings, Hit, Scan};
pub use self::tail::{Tail, last_lines};
use crate::decode::{self, Object};
use crate::{Error, Result};

/// The matchers of a condition, as they are written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Patterns {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regex: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fail_text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fail_regex: Option<String>,
}

impl Patterns {
    pub const FIELDS: [&str; 4] = ["text", "regex", "fail_text", "fail_regex"];

    pub(crate) fn take(fields: &mut Object) -> Result<Self> {
        Ok(Self {
            text: decode::take(fields, "text")?,
            regex: decode::take(fields, "regex")?,
            fail_text: decode::take(fields, "fail_text")?,
            fail_regex: decode::take(fields, "fail_regex")?,
        })
    }

    pub fn has_proof(&self) -> bool {
        self.text.is_some() || self.regex.is_some()
    }

    pub fn first_field(&self) -> Option<&'static str> {
        let given = [
            ("text", &self.text),
            ("regex", &self.regex),
            ("fail_text", &self.fail_text),
            ("fail_regex", &self.fail_regex),
        ];
        given.into_iter().find(|(_, pattern)| pattern.is_some()).map(|(field, _)| field)
    }

    pub fn compile(&self) -> Result<Matcher> {
        self.compile_in(&Arc::default())
    }

    fn compile_in(&self, pool: &Arc<Pool>) -> Result<Matcher> {
        let one = |prefix: &str, text: &Option<String>, regex: &Option<String>| match (text, regex) {
            (Some(_), Some(_)) => {
                Err(Error::naming(&format!("{prefix}regex"), &format!("cannot go with {{{prefix}text}}: give one")))
            }
            (Some(text), None) => {
                Pattern::literal(text, pool).map(Some).map_err(|error| error.within(&format!("{prefix}text")))
            }
            (None, Some(regex)) => {
                Pattern::regex(regex, pool).map(Some).map_err(|error| error.within(&format!("{prefix}regex")))
            }
            (None, None) => Ok(None),
        };
        Ok(Matcher {
            proof: one("", &self.text, &self.regex)?.map(Arc::new),
            failure: one("fail_", &self.fail_text, &self.fail_regex)?.map(Arc::new),
        })
    }
}

/// Compiles the patterns of one request, which share one memory budget.
#[derive(Default)]
pub struct Matchers {
    compiled: HashMap<Patterns, Matcher>,
    pool: Arc<Pool>,
}

impl Matchers {
    /// Equal patterns compile once. Fails if the request's regexes have become too large in total.
    pub fn compile(&mut self, patterns: &Patterns) -> Result<Matcher> {
        if let Some(matcher) = self.compiled.get(patterns) {
            return Ok(matcher.clone());
        }
        let matcher = patterns.compile_in(&self.pool)?;
        self.compiled.insert(patterns.clone(), matcher.clone());
        Ok(matcher)
    }
}

/// Compiled patterns. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Matcher {
    proof: Option<Arc<Pattern>>,
    failure: Option<Arc<Pattern>>,
}

impl Matcher {
    /// Takes a line that matches `regex` as its proof.
    pub fn of_regex(regex: &str) -> Result<Self> {
        Ok(Self { proof: Some(Arc::new(Pattern::regex(regex, &Arc::default())?)), failure: None })
    }

    pub fn is_empty(&self) -> bool {
        self.proof.is_none() && self.failure.is_none()
    }

    /// What a whole text holds.
    pub fn search(&self, text: &[u8]) -> Findings {
        let mut scan = Scan::new(self.clone());
        scan.feed(text);
        scan.findings(true)
    }

    /// Whether later bytes could still overturn a proof.
    pub fn can_fail(&self) -> bool {
        self.failure.is_some()
    }
}
