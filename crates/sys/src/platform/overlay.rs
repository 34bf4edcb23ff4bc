//! Folders that one program sees and can change, while the originals stay as they are. Only Linux has them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
pub use super::system::overlay::mount_for;

/// No path may have a link in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overlay {
    pub original: PathBuf,
    /// Holds all that is changed, and takes precedence over the original.
    pub changes: PathBuf,
    /// An empty folder on the same file system as `changes`, for one mount only.
    pub scratch: PathBuf,
    /// The folder in which the program sees both.
    pub place: PathBuf,
}

#[cfg(not(target_os = "linux"))]
pub fn mount_for(_: &mut std::process::Command, _: &[Overlay]) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
