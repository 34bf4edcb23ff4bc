//! What only macOS has. The siblings in `linux/` describe each item.

pub mod children;
pub mod files;
pub mod process;
