//! The conditions that look at the world outside the log. They keep no records.

pub mod ci;
pub mod command;
pub mod file;
mod folder;
mod follower;
pub mod http;
mod net;
pub mod process;
mod rotation;
pub mod tcp;
