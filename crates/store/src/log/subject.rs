//! Subjects: tokens joined by dots. Any text is safe as a token, dots and wildcards included.

use std::borrow::Borrow;
use std::fmt::Write;

const EMPTY_TOKEN: &str = "%";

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
        for byte in token.bytes() {
            if byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'/') {
                self.0.push(byte.into());
            } else {
                let _ = write!(self.0, "%{byte:02X}");
            }
        }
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
        let unescape = |token: &str| {
            let mut parts = token.split('%');
            let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
            for (code, rest) in parts.filter_map(|part| part.split_at_checked(2)) {
                bytes.extend(u8::from_str_radix(code, 16).into_iter().chain(rest.bytes()));
            }
            String::from_utf8_lossy(&bytes).into_owned()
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
