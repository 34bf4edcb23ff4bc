//! Linking on Linux, where the loader would otherwise take a third of a short command's time.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = env::var("TARGET").unwrap_or_default();
    let is_static = env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static"));
    if !target.ends_with("linux-gnu") || is_static || env::var("HOST") != Ok(target) {
        return;
    }
    // At a fixed address, 15,000 pointers need no relocating. Libraries, heap and stack are still placed at random.
    println!("cargo::rustc-link-arg-bins=-no-pie");
    // One shared library fewer to load.
    let unwinder = Command::new("cc").arg("-print-file-name=libgcc_eh.a").output();
    if unwinder.is_ok_and(|found| Path::new(String::from_utf8_lossy(&found.stdout).trim()).is_absolute()) {
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
}
