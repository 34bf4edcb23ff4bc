//! The operating system: files, processes, terminals, file events and TLS. The only crate with `unsafe`.

pub mod backoff;
pub mod clock;
pub mod diagnostics;
pub mod env;
pub mod file_events;
pub mod files;
pub mod helper;
pub mod panics;
pub mod paths;
pub mod platform;
pub mod programs;
pub mod random;
pub mod shell;
pub mod sync;
pub mod tls;
pub mod trace;
pub mod trees;

pub use self::env::Env;
pub use self::random::random_id;
pub use self::sync::lock;
