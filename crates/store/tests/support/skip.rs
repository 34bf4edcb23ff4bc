//! What a test does on a machine that lacks something it needs.

use std::io::Write;
use std::path::PathBuf;

/// Says that the test is skipped. Fails it instead if `WAITFOLD_NO_SKIPS` is set, as in CI.
pub fn because(reason: &str) {
    assert!(std::env::var_os("WAITFOLD_NO_SKIPS").is_none(), "{reason}, and WAITFOLD_NO_SKIPS is set");
    announce(reason);
}

pub fn announce(reason: &str) {
    let test = std::thread::current();
    // The test harness would swallow `eprintln!`.
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {reason}", test.name().unwrap_or_default());
}

/// The program's path. If it is not installed, the test is skipped.
pub fn unless_installed(program: &str) -> Option<PathBuf> {
    let found = installed(program);
    if found.is_none() {
        because(&format!("{program} is not installed"));
    }
    found
}

pub fn installed(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    let name = format!("{program}{}", std::env::consts::EXE_SUFFIX);
    folders.map(|folder| folder.join(&name)).find(|path| path.is_file())
}
