//! Observes and acts: the event log, the watchers, the hosts and the operating system. Never prints.

pub mod env;
pub mod hosts;

pub use env::Env;
