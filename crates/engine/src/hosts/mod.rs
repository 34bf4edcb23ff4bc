//! One folder per host: what its hooks and status records mean, and how it is set up.

pub mod claude;
pub mod codex;
pub mod cursor;
pub mod dsh;
pub mod gemini;
pub mod opencode;

/// A hook that `setup` installs.
#[derive(Clone, Copy, Debug)]
pub struct Hook {
    pub event: &'static str,
    pub matcher: Option<&'static str>,
}

impl Hook {
    const fn on(event: &'static str) -> Self {
        Self { event, matcher: None }
    }

    const fn matching(event: &'static str, matcher: &'static str) -> Self {
        Self { event, matcher: Some(matcher) }
    }
}
