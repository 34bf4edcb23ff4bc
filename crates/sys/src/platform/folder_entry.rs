//! One name in a folder that others can write, reached without following a link.

use std::path::PathBuf;

pub use super::system::folder_entry::FolderEntry;

/// What a [`FolderEntry`] holds. Windows has two modes: `0o444` for read-only, and `0o666`.
#[derive(Debug, PartialEq, Eq)]
pub enum Node {
    File {
        bytes: Vec<u8>,
        mode: u32,
    },
    Link(PathBuf),
    Folder {
        mode: u32,
    },
    /// A pipe, a socket or a device.
    Special,
}
