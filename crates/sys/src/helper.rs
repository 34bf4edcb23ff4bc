//! Helper processes: copies of this program that outlive the call which started them.

use std::io::{self, PipeWriter, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use waitfold_core::error::Context;
use waitfold_core::{Error, Result};

use crate::platform::relay;
use crate::trace::Trace;

/// The line that a helper prints before it closes its output. No line at all is read as `null`.
#[derive(Deserialize)]
#[serde(untagged)]
enum Reply<T> {
    Failed { reason: String },
    Started(T),
}

/// Collects the child when it exits, or a server would fill up with zombies.
fn reap(mut child: Child) -> io::Result<()> {
    std::thread::Builder::new().name("reaper".into()).spawn(move || child.wait().or_trace("collect a helper")).map(drop)
}

/// Starts a helper without waiting for a reply.
pub fn spawn(command: &mut Command) -> io::Result<()> {
    relay::detach(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()));
    reap(command.spawn()?)
}

/// Starts a helper with `arguments` on its input, and gives its reply once it has closed its output.
pub fn start<T: DeserializeOwned>(command: Command, arguments: Option<&impl Serialize>, what: &str) -> Result<T> {
    let Some(arguments) = arguments else { return start_with(command, Stdio::null(), &[], what) };
    let arguments = serde_json::to_vec(arguments).context(|| format!("cannot start {what}"))?;
    start_with(command, Stdio::piped(), &arguments, what)
}

/// Ties a helper's life to ours: its input ends when this is dropped, or when we die.
pub struct Tether(PipeWriter);

impl Tether {
    /// Lets the helper outlive us.
    pub fn release(mut self) {
        self.0.write_all(&[0]).or_trace("release a helper");
    }

    /// In the helper: blocks until its starter lets go, and says whether it may live on.
    pub fn is_released() -> bool {
        static IS_RELEASED: OnceLock<bool> = OnceLock::new();
        *IS_RELEASED.get_or_init(|| io::stdin().read_exact(&mut [0]).is_ok())
    }
}

/// As [`start`], for a helper that ends with us unless it is released.
pub fn start_tethered<T: DeserializeOwned>(command: Command, what: &str) -> Result<(T, Tether)> {
    let (input, tether) = io::pipe().context(|| format!("cannot start {what}"))?;
    Ok((start_with(command, input.into(), &[], what)?, Tether(tether)))
}

/// `arguments` are written to `input` if that is a new pipe.
fn start_with<T: DeserializeOwned>(mut command: Command, input: Stdio, arguments: &[u8], what: &str) -> Result<T> {
    relay::detach(command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::null()));
    let mut launch = || -> io::Result<String> {
        let mut child = command.spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            stdin.write_all(arguments)?;
        }
        let output = child.stdout.take().map_or(Ok(String::new()), io::read_to_string)?;
        reap(child).map(|()| output)
    };
    read_reply(&launch().context(|| format!("cannot start {what}"))?, what)
}

/// Parses a helper's reply. `what` names the thing that it was to start, for errors.
pub fn read_reply<T: DeserializeOwned>(output: &str, what: &str) -> Result<T> {
    let cause = match serde_json::from_str(if output.is_empty() { "null" } else { output }) {
        Ok(Reply::Started(reply)) => return Ok(reply),
        Ok(Reply::Failed { reason }) => reason,
        Err(_) if output.is_empty() => "its process ended".into(),
        Err(_) => output.trim().into(),
    };
    Err(Error::new(format_args!("cannot start {what}: {cause}")))
}

/// In a helper: the arguments that [`start`] gave it.
pub fn read_input<T: DeserializeOwned>() -> Result<T> {
    serde_json::from_reader(io::stdin().lock()).context(|| "only waitfold itself runs this command")
}
