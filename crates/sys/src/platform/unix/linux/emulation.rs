//! Lets tests run macOS's rules on Linux. With `WAITFOLD_EMULATE=macos`, a debug build does without what only Linux
//! has, and sees processes as macOS shows them. A release build holds none of this.

use std::path::Path;
use std::sync::LazyLock;

/// `MAXCOMLEN`.
const LONGEST_NAME: usize = 16;

/// Whether the rules for macOS apply.
pub fn is_macos() -> bool {
    static IS_ASKED_FOR: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("WAITFOLD_EMULATE").is_some_and(|system| system == "macos"));
    cfg!(debug_assertions) && *IS_ASKED_FOR
}

/// macOS names a process after its program's file, with links followed.
pub fn name_of(program: &Path) -> Option<String> {
    Some(program.file_name()?.to_string_lossy().chars().take(LONGEST_NAME).collect())
}

/// macOS hides the environment of most programs that come with it, such as the shells and `sleep`.
pub fn hides_environment(program: &Path) -> bool {
    ["/bin", "/sbin", "/usr/bin", "/usr/sbin"].iter().any(|folder| program.starts_with(folder))
}
