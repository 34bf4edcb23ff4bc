//! Subjects: tokens joined by dots. Any text is safe as a token, dots and wildcards included.

use std::borrow::Borrow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const EMPTY_TOKEN: &str = "%";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'/');

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Subject(String);

impl Subject {
    pub fn new<'a>(tokens: impl IntoIterator<Item = &'a str>) -> Self {
        tokens.into_iter().fold(Self(String::new()), Self::and)
    }

    /// Above every other subject.
    pub fn root() -> Self {
        Self::new([])
    }

    pub fn and(mut self, token: &str) -> Self {
        if !self.0.is_empty() {
            self.0.push('.');
        }
        if token.is_empty() {
            self.0.push_str(EMPTY_TOKEN);
        }
        self.0.extend(utf8_percent_encode(token, ESCAPED));
        self
    }

    /// A subject as a log stored it.
    pub fn from_stored(text: String) -> Self {
        Self(text)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn tokens(&self) -> Vec<String> {
        let unescape = |token: &str| match token {
            EMPTY_TOKEN => String::new(),
            _ => percent_decode_str(token).decode_utf8_lossy().into_owned(),
        };
        self.0.split('.').map(unescape).collect()
    }

    pub fn last_token(&self) -> String {
        self.tokens().pop().unwrap_or_default()
    }

    /// The first token, the first two, and so on up to the whole subject.
    pub fn prefixes(&self) -> impl Iterator<Item = &str> {
        self.0.match_indices('.').map(|(end, _)| &self.0[..end]).chain([self.as_str()])
    }

    /// The first two tokens, if there are two.
    pub fn topic(&self) -> Option<&str> {
        self.prefixes().nth(1)
    }
}

impl Borrow<str> for Subject {
    fn borrow(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_one_token() {
        let tokens = ["a.b", "", "*", ">", "%2E", "é \n", "/root/a"];
        let subject = Subject::new(tokens);
        assert_eq!(subject.tokens(), tokens);
        assert!(!subject.as_str().contains(['*', '>', ' ', '\n']));
    }
}
