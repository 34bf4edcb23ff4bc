//! A config file as a value, and a changed value written back with the least change to the text.

mod json;
mod lines;
mod steps;
#[cfg(test)]
mod tests;
mod toml;
mod yaml;

use std::fmt::Display;

use serde_json::Value;
use waitfold_core::{Error, Result};

use self::steps::Step;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// An object, with comments and trailing commas.
    Json,
    Toml,
    /// A list.
    Yaml,
}

impl Format {
    /// A file with no value in it is an empty object or list.
    pub fn parse(self, text: &str) -> Result<Value> {
        let text = lines::plain(text);
        match self {
            Self::Json => json::parse(&text),
            Self::Toml => toml::parse(&text),
            Self::Yaml => yaml::parse(&text),
        }
    }

    /// `text`, edited so that it means `wanted`.
    pub fn rewrite(self, text: &str, wanted: &Value) -> Result<String> {
        let current = self.parse(text)?;
        let steps = steps::between(&current, wanted);
        if steps.is_empty() {
            return Ok(text.into());
        }
        let edited = steps.iter().try_fold(lines::plain(text), |text, step| self.apply(&text, step));
        // Whatever an editor makes of an odd layout, only text that reads back as intended is ever written.
        let edited = edited.map(|edited| lines::respell(text, &edited, (self != Self::Json).then_some('#')));
        edited
            .filter(|edited| self.parse(edited).is_ok_and(|value| value == *wanted))
            .ok_or_else(|| Error::new("its layout cannot be edited without changing other settings"))
    }

    fn apply(self, text: &str, step: &Step<'_>) -> Option<String> {
        match self {
            Self::Json => json::apply(text, step),
            Self::Toml => toml::apply(text, step),
            Self::Yaml => yaml::apply(text, step),
        }
    }
}

pub(super) fn error_at(text: &[u8], offset: usize, cause: impl Display) -> Error {
    let line = 1 + memchr::memchr_iter(b'\n', &text[..offset.min(text.len())]).count();
    Error::new(format_args!("line {line}: {cause}"))
}
