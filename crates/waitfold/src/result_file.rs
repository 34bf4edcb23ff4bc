//! The file of `wait --output`. It never holds the result of an earlier wait.

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use waitfold_core::error::Context;
use waitfold_core::outcome::Status;
use waitfold_core::{Error, Result};
use waitfold_sys::files::{self, Staged};
use waitfold_sys::platform;

use crate::output;

const FLAG: &str = "--output";

pub struct ResultFile(PathBuf);

impl ResultFile {
    /// Clears the earlier result, since this wait may be killed before it has its own. This also detects an unwritable
    /// file before the wait instead of after it.
    pub fn open(path: &Path) -> Result<Self> {
        overwrite(path, &json!({"status": Status::Pending, "reason": "the wait has not given its result"}))?;
        Staged::new(path, b"").map_err(|error| error.within(FLAG))?;
        Ok(Self(path.into()))
    }

    pub fn save(&self, result: &Value) -> Result<()> {
        files::replace(&self.0, format!("{result}\n").as_bytes()).map_err(|error| error.within(FLAG))
    }
}

/// Puts `error` in place of the result that the file holds, if it holds one.
pub fn note_error(path: &Path, error: &Error) {
    overwrite(path, &output::error_json(error)).unwrap_or_else(output::warn);
}

/// Any other file is left alone until there is a result to save: it may have been named by mistake.
fn holds_a_result(path: &Path) -> bool {
    const START: &[u8] = br#"{"status":""#;
    let mut start = [0; START.len()];
    platform::open_regular(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == START
}

/// Writes in place, which drops the old contents even on a full disk or in a folder that cannot be written.
fn overwrite(path: &Path, result: &Value) -> Result<()> {
    if !holds_a_result(path) {
        return Ok(());
    }
    let written = std::fs::write(path, format!("{result}\n")).context(|| format!("cannot write {}", path.display()));
    written.map_err(|error| error.within(FLAG))
}

/// The files named in a wait's arguments that could not be parsed. The parser stops at the first mistake.
pub fn named_in(arguments: &[OsString]) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let mut words = arguments.iter().skip_while(|word| *word != "wait").take_while(|word| *word != "--");
    while let Some(word) = words.next() {
        if word == FLAG {
            paths.extend(words.next().map(PathBuf::from));
        } else if let Some((FLAG, path)) = word.to_str().and_then(|word| word.split_once('=')) {
            paths.push(path.into());
        }
    }
    paths
}
