//! Runs a program to its end, within limits of time and memory.

use std::process::{Command, Stdio};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use waitfold_core::error::Context;
use waitfold_core::{Error, Result, matcher};
use waitfold_sys::platform::{self, Group};

/// Of longer output, which only a log can be, this much of the start and of the end is kept.
const KEPT_BYTES: usize = 8 << 20;

pub struct Output {
    name: &'static str,
    pub exit_code: i32,
    pub stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl Output {
    pub fn complaint(&self) -> Error {
        let said = matcher::last_lines(&self.stderr, 3, 300);
        Error::new(format_args!("{} exited with {}: {said}", self.name, self.exit_code))
    }
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>) -> Vec<u8> {
    let (mut bytes, Some(mut pipe)) = (Vec::new(), pipe) else { return Vec::new() };
    while pipe.read_buf(&mut bytes).await.is_ok_and(|count| count > 0) {
        if bytes.len() > 3 * KEPT_BYTES {
            bytes.drain(KEPT_BYTES..bytes.len() - KEPT_BYTES);
        }
    }
    bytes
}

pub async fn capture(mut command: Command, name: &'static str, limit: Duration) -> Result<Output> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut group = Group::spawn(command, name).context(|| format!("cannot run {name}")).map_err(Error::transient)?;
    let (stdout, stderr) = (drain(group.child.stdout.take()), drain(group.child.stderr.take()));
    let exit = async {
        let status = group.child.wait().await;
        group.kill();
        status.map_or(-1, platform::exit_code)
    };
    let (exit_code, stdout, stderr) =
        tokio::time::timeout(limit, async { tokio::join!(exit, stdout, stderr) })
            .await
            .map_err(|_| Error::new(format_args!("{name} gave no answer in {}s", limit.as_secs())).transient())?;
    Ok(Output { name, exit_code, stdout, stderr })
}
