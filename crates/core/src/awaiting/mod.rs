//! The rules of `waitfold await`: how a pattern is read, which probes may run, and how templates are filled.

pub mod allowlist;
pub mod pattern;
pub mod template;
