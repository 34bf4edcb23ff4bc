//! What Linux and macOS share.

pub mod files;
pub mod folder;
pub mod folder_entry;
pub mod group;
mod leftovers;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod macos_children;
pub mod net;
mod process_tree;
pub mod programs;
pub mod relay;
pub mod signals;
pub mod stdout;
mod terminal;

#[cfg(target_os = "linux")]
pub use self::kernel::overlay;
pub use self::kernel::{is_macos, process};
#[cfg(target_os = "linux")]
use self::linux as kernel;
#[cfg(target_os = "macos")]
use self::macos as kernel;

use crate::trace::Trace;

/// Completes when `handle` can be read, or at once if it cannot be watched.
async fn readable(handle: std::os::fd::OwnedFd) {
    // SAFETY: the descriptor is owned, so it stays open and the same for as long as it is registered.
    let registered = unsafe { tokio::io::unix::AsyncFd::register_with_interest(handle, tokio::io::Interest::READABLE) };
    if let Ok(handle) = registered {
        handle.readable().await.or_trace("wait for a descriptor");
    }
}

pub fn session_of(pid: u32) -> Option<u32> {
    // SAFETY: `getsid` takes any number and touches no memory.
    u32::try_from(unsafe { libc::getsid(pid as i32) }).ok()
}
