//! Tests of the real binary. They link as one program, with a module for each topic.

#![cfg(target_os = "linux")]

mod mcp;
pub mod support;
