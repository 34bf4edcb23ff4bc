//! The wait loop. It knows conditions only as sources, and no feature by name.

#![forbid(unsafe_code)]

pub mod app;
pub mod background;
pub mod config;
pub mod gate;
pub mod probe;
pub mod reactor;
pub mod source;
pub mod stored;
pub mod waiter;

pub use self::app::App;
