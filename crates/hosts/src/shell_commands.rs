//! The commands that an agent gives its host's shell tool.

use std::path::{Path, PathBuf};

use serde_json::Value;
use waitfold_core::scope::Caller;

use crate::lines::Transcript;
use crate::payload::Payload;

/// What a host's hooks and transcripts tell of shell commands.
pub trait ShellCommands: Sync {
    /// The command that is about to run, if this hook comes before one.
    fn announced<'a>(&self, payload: &'a Payload<'_>) -> Option<ShellCommand<'a>>;

    /// Texts, one of which is near the start of each record that can tell of a command's end.
    fn end_marks(&self) -> &'static [&'static str];

    /// Whether `record` says that the command `call` has ended, or will never run.
    fn is_end(&self, record: &Value, call: &str) -> bool;
}

pub struct ShellCommand<'a> {
    /// With the folder of its shell.
    pub caller: Caller,
    /// The host's id for the command.
    pub call: String,
    pub line: &'a str,
    /// The transcripts that will tell of its end.
    pub transcripts: Vec<PathBuf>,
}

impl<'a> ShellCommand<'a> {
    /// From the `PreToolUse` hook that Codex and Claude Code have in common.
    pub(crate) fn before_bash(payload: &'a Payload<'_>, caller: Caller) -> Option<Self> {
        Some(Self {
            line: payload.shell_line()?,
            call: payload.name("/tool_use_id")?,
            caller: Caller { folder: payload.text("/cwd").map(Into::into), ..caller },
            transcripts: payload.text("/transcript_path").map(Into::into).into_iter().collect(),
        })
    }
}

/// Follows transcripts until they tell of one command's end.
pub struct CommandWatch {
    host: &'static dyn ShellCommands,
    call: String,
    transcripts: Vec<Transcript>,
    has_ended: bool,
}

impl CommandWatch {
    /// Each transcript is read from the offset beside it.
    pub fn new(host: &'static dyn ShellCommands, call: &str, transcripts: &[(PathBuf, u64)]) -> Self {
        let transcripts = transcripts.iter().map(|(path, offset)| Transcript::from_offset(path, *offset)).collect();
        Self { host, call: call.into(), transcripts, has_ended: false }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.transcripts.iter().map(|transcript| transcript.path.as_path())
    }

    /// Nothing if there is no transcript that could tell.
    pub fn has_ended(&mut self) -> Option<bool> {
        for transcript in &mut self.transcripts {
            transcript.read(self.host.end_marks(), |record| self.has_ended |= self.host.is_end(&record, &self.call));
        }
        self.transcripts.iter().any(|transcript| transcript.stamp.is_some()).then_some(self.has_ended)
    }
}
