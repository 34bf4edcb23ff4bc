//! What only Linux has. An item is described here, and its sibling in `macos/` says what differs.

mod activity;
pub mod children;
mod emulation;
pub mod files;
pub mod overlay;
pub mod process;

pub use self::emulation::is_macos;
