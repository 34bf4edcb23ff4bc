//! The commands that a host runs in its own background, under ids of its own.

use std::path::{Path, PathBuf};

use serde_json::Value;
use waitfold_core::jobs::native::{Ledger, Notice, Outcome, ScriptNews};

use crate::lines::Transcript;
use crate::payload::Payload;

pub trait BackgroundCommands: Sync {
    /// Where to look for background commands, if this hook says so.
    fn origin<'a>(&self, payload: &'a Payload<'_>) -> Option<Origin<'a>>;

    /// Texts, one of which is near the start of each record that `notices` or `script_news` needs.
    fn marks(&self) -> &'static [&'static str];

    fn notices(&self, record: &Value) -> Vec<Notice>;

    fn script_news(&self, _record: &Value) -> Option<ScriptNews> {
        None
    }

    /// Whether `handle` is far more likely to be one of the host's ids than a name.
    fn looks_like_id(&self, _handle: &str) -> bool {
        false
    }

    /// Whether the host would keep the output of the command `id` at `path`.
    fn is_output_file(&self, _path: &Path, _id: &str) -> bool {
        false
    }

    /// The line that the host has added to an output file that ends with `tail`: its length, and what it says.
    fn trailer(&self, _tail: &[u8]) -> Option<(usize, Outcome)> {
        None
    }
}

pub struct Origin<'a> {
    pub transcript: PathBuf,
    /// The one command that the hook is about. With none, the transcript lists the commands from now on.
    pub task: Option<Task<'a>>,
}

pub struct Task<'a> {
    pub id: String,
    pub line: &'a str,
    pub output: Option<PathBuf>,
    /// How long it had run before the hook.
    pub milliseconds: u64,
    /// The call that started it, if the host will wake the main agent when it ends.
    pub waking_call: Option<String>,
}

/// Follows one transcript.
pub struct Follower {
    host: &'static dyn BackgroundCommands,
    transcript: Transcript,
    pub ledger: Ledger,
}

impl Follower {
    pub fn new(host: &'static dyn BackgroundCommands, path: &Path, offset: u64) -> Self {
        Self { host, transcript: Transcript::from_offset(path, offset), ledger: Ledger::default() }
    }

    /// Reads what is new.
    pub fn advance(&mut self) {
        self.transcript.read(self.host.marks(), |record| {
            if let Some(news) = self.host.script_news(&record) {
                self.ledger.apply_script(news);
            }
            for notice in self.host.notices(&record) {
                self.ledger.apply(notice);
            }
        });
    }
}
