//! What only Linux has. An item is described here, and its sibling in `macos/` says what differs.

mod activity;
pub mod children;
pub mod files;
pub mod overlay;
pub mod process;
