//! codex

pub mod events;
