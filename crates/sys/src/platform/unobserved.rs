//! What only Linux tells of a process. On macOS and Windows the answer is always unknown.

use std::path::PathBuf;

use super::process::{Activity, Socket};

pub fn activity(_: u32) -> Option<Activity> {
    None
}

pub fn tcp_sockets(_: u32) -> Vec<Socket> {
    Vec::new()
}

pub fn sockets(_: u32) -> Vec<u64> {
    Vec::new()
}

pub fn folder(_: u32) -> Option<PathBuf> {
    None
}
