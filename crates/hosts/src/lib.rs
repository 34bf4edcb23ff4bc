//! What the hosts' payloads and transcripts mean, and how each host is set up. It knows no store and no wait loop.

#![forbid(unsafe_code)]

pub mod audit;
pub mod background;
mod bridge;
pub mod coder;
pub mod hook_phase;
mod host;
pub mod install;
mod known;
mod lines;
mod payload;
pub mod prompt;
pub mod setup;
pub mod shell_commands;
pub mod usage;

pub use self::host::*;
pub use self::known::*;
pub use self::payload::Payload;
pub use self::setup::{HOLD_FLAG, REWAKE_FLAG};
