//! The log, and what is built on it for every feature: leases, the outbox and pruning.

#![forbid(unsafe_code)]

mod heartbeat;
pub mod lease;
pub mod live;
pub mod log;
pub mod maintenance;
pub mod origin;
pub mod outbox;
pub mod presence;
pub mod retention;
pub mod store;

pub use self::store::Store;
