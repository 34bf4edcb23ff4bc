//! Diagnostics. With `WAITFOLD_LOG=FILE`, every process appends to that file what it does and which errors it ignores.

use std::fs::File;
use std::sync::Mutex;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use waitfold_core::Result;
use waitfold_core::error::Context;

use crate::{Env, platform};

pub const LOG_VARIABLE: &str = "WAITFOLD_LOG";

/// Starts the log, if the user has asked for one.
pub fn start(env: &Env) -> Result<()> {
    let Some(path) = env.path(LOG_VARIABLE) else { return Ok(()) };
    let cannot_open = || format!("{LOG_VARIABLE}: cannot write {}", path.display());
    if !path.exists() {
        platform::create_private_file(&path).context(cannot_open)?;
    }
    let file = File::options().append(true).open(&path).context(cannot_open)?;
    // Libraries log whole requests, which can hold secrets.
    let only_ours = Targets::new().with_target("waitfold", Level::DEBUG);
    let lines = tracing_subscriber::fmt::layer().with_writer(Mutex::new(file)).with_filter(only_ours);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines)).context(cannot_open)
}
