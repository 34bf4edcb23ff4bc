//! Tests of the real binary. They link as one program, with a module for each topic.
//!
//! They run on every system. An exception gives its reason in one of three ways, which `structure` checks:
//! - `#[cfg_attr(windows, ignore = "reason")]`, or the same with `not(target_os = "linux")`;
//! - `#[cfg(unix)] // reason`, for a whole module, and for code that does not compile elsewhere;
//! - `is_skipped_under_wine("reason")`, for what Wine lacks and Windows has.

mod agents;
mod approval;
mod audit;
mod await_command;
#[cfg(unix)] // gh reaches the mock of GitHub by a Unix socket
mod ci;
mod commands;
mod completions;
mod cursor;
mod docs;
mod doctor;
mod events;
mod files;
mod gate;
mod gemini;
mod hold;
mod hooks_without_args;
mod http;
mod interruptions;
mod jobs;
#[cfg(unix)] // needs strace, and Unix modes
mod kills;
mod listings;
mod lost_output;
mod macos_rules;
mod mcp;
mod mcp_protocol;
mod nats;
mod odd_input;
mod permission;
mod plugins;
mod process;
#[cfg(target_os = "linux")] // needs namespaces and libfaketime, and the stores hold Linux paths
mod released;
mod replay;
mod rooms;
mod rules;
mod schema;
mod setup;
mod setup_shell;
mod signals;
#[cfg(unix)] // its coders are POSIX shell scripts
mod squad;
mod store;
mod stored_waits;
mod structure;
pub mod support;
mod tcp;
mod text;
#[cfg(unix)] // needs a pseudo-terminal
mod top;
mod wait;
#[cfg(unix)] // its codex is a shell script, and cargo's job object forbids a background process
mod wake;
