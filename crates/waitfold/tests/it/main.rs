//! Tests of the real binary. They link as one program, with a module for each topic.

#![cfg(target_os = "linux")]

mod await_command;
mod ci;
mod doctor;
mod mcp;
mod setup;
pub mod support;
mod tcp;
