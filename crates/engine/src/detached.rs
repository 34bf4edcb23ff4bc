//! A process of our own that outlives the call which started it.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use serde::Serialize;
use serde_json::Value;
use waitfold_core::Result;
use waitfold_core::error::{Context, ensure};

use crate::platform::relay;

/// Starts it, and hears no more of it.
pub fn leave(command: &mut Command) -> std::io::Result<()> {
    relay::detach(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()));
    command.spawn().map(drop)
}

/// Gives it `order` on its input, and returns once it has closed its output. Whatever it prints is a complaint.
pub fn start(mut command: Command, order: &impl Serialize, what: &str) -> Result<()> {
    let order = serde_json::to_vec(order).context(|| format!("cannot start {what}"))?;
    relay::detach(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()));
    let mut said = String::new();
    let mut launch = || -> std::io::Result<()> {
        let mut child = command.spawn()?;
        child.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(&order))?;
        child.stdout.take().map_or(Ok(0), |mut stdout| stdout.read_to_string(&mut said))?;
        std::thread::Builder::new().spawn(move || child.wait()).map(drop)
    };
    launch().context(|| format!("cannot start {what}"))?;
    let error: Value = serde_json::from_str(&said).unwrap_or_default();
    ensure(
        said.is_empty(),
        "",
        format_args!("cannot start {what}: {}", error["reason"].as_str().unwrap_or(said.trim())),
    )
}
