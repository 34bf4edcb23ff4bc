//! Linking on Linux, where the loader and page faults would otherwise take much of a short command's time.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Patterns of function names, from `scripts/startup-order`. One that matches nothing does no harm.
const STARTUP_ORDER: &str = "startup-order.txt";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed={STARTUP_ORDER}");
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
    if env::var("PROFILE").is_ok_and(|profile| profile == "release")
        && let Some(argument) = ordering()
    {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}

/// Puts the code that short commands run on few pages. Nothing if the linker cannot do that.
fn ordering() -> Option<String> {
    let folder = PathBuf::from(env::var_os("OUT_DIR")?);
    let (script, trial) = (folder.join("startup.ld"), folder.join("trial.rs"));
    let names = fs::read_to_string(STARTUP_ORDER).ok()?;
    let sections: String = names.lines().map(|name| format!("*(.text.{name} .text.unlikely.{name})\n")).collect();
    fs::write(&script, format!("SECTIONS {{ .text.ordered : {{\n{sections}}} }} INSERT BEFORE .text;\n")).ok()?;
    fs::write(&trial, "fn main() {}").ok()?;
    let argument = format!("-Wl,-T,{}", script.to_str()?);

    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let mut rustc = Command::new(env::var_os("RUSTC")?);
    rustc
        .args(flags.split_terminator('\x1f'))
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={argument}")).arg("--out-dir").arg(&folder).arg(trial);
    let works = |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    (works(&mut rustc) && works(&mut Command::new(folder.join("trial")))).then_some(argument)
}
