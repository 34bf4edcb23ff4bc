//! All code that depends on the operating system.
//!
//! The files here hold what all systems share. `unix/` and `windows/` have a sibling for each, and within `unix/`, so
//! have `linux/` and `macos/`. Where a system cannot tell, the answer is unknown or an error, never "gone" or "free".

mod files;
mod folder;
mod folder_entry;
#[cfg(any(target_os = "macos", test))]
mod macos_sysctl;
pub mod overlay;
pub mod process;
pub mod relay;
pub mod signals;
#[cfg(unix)]
mod unix;
#[cfg(not(target_os = "linux"))]
mod unobserved;
#[cfg(windows)]
mod windows;
#[cfg(any(windows, test))]
mod windows_syntax;

pub use self::files::{Lock, Stamp, is_absent, is_held, open_regular};
pub use self::folder::{Access, Folder};
pub use self::folder_entry::{FolderEntry, Node};
pub use self::system::files::{
    Pin, can_keep_open, canonical_spelling, create_link, create_private_file, create_private_folders, descriptor_limit,
    has_other_names, is_remote, is_writable, misses_events, open_folder_lock, path_from, path_of, pin_folder,
};
pub use self::system::group::{Group, Orphans, exit_code};
pub use self::system::net::{connect_socket, is_forbidden};
pub use self::system::programs::{
    DEFAULT_PATH, ESSENTIAL_VARIABLES, PROGRAM_FOLDERS, PUBLIC_FOLDERS, SEARCHES_AS_A_SHELL, VARIABLES_IGNORE_CASE,
    program_at, shell_line, split_line, temporary_folders,
};
pub use self::system::stdout::is_stdout_closed;
#[cfg(unix)]
use self::unix as system;
#[cfg(windows)]
use self::windows as system;

/// Whether every host's shell reads the same quotes. On Windows it may be Git Bash, PowerShell or cmd.
pub const SHELLS_QUOTE_ALIKE: bool = cfg!(unix);

/// Whether to ask the system for file events. On macOS every folder is polled anyway, and a watch would bring us each
/// change in all the folders below it: for a path in `/tmp`, which is a link in `/`, those of the whole volume.
pub fn uses_file_events() -> bool {
    #[cfg(unix)]
    return !system::is_macos();
    #[cfg(windows)]
    true
}
