//! Tests of the real binary. They link as one program, with a module for each topic.

#![cfg(target_os = "linux")]

mod agents;
mod approval;
mod audit;
mod await_command;
mod ci;
mod commands;
mod completions;
mod docs;
mod doctor;
mod events;
mod files;
mod gate;
mod hold;
mod hooks_without_args;
mod http;
mod interruptions;
mod jobs;
mod kills;
mod listings;
mod lost_output;
mod macos_rules;
mod mcp;
mod nats;
mod odd_input;
mod permission;
mod plugins;
mod process;
mod released;
mod replay;
mod rooms;
mod rules;
mod schema;
mod setup;
mod setup_shell;
mod signals;
mod squad;
mod store;
mod stored_waits;
mod structure;
pub mod support;
mod tcp;
mod text;
mod top;
mod wait;
mod wake;
