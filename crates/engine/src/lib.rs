//! The features. Each owns its records, its conditions and its retention, and none imports another.

#![forbid(unsafe_code)]

pub mod agents;
pub mod allowlist;
pub mod callers;
pub mod cross_checks;
pub mod doctor;
pub mod events;
pub mod hook;
pub mod jobs;
mod probes;
pub mod registry;
pub mod rooms;
pub mod signals;
