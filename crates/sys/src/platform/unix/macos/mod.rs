//! What only macOS has. The siblings in `linux/` describe each item.

pub mod files;
pub mod process;

pub(super) use super::macos_children as children;

pub fn is_macos() -> bool {
    true
}
