//! Jobs: commands that `waitfold run` wraps, and those that a host runs in its own background.

pub mod command_line;
pub mod line_filter;
pub mod names;
pub mod native;
pub mod rounds;
pub(crate) mod shell_words;
pub mod starts;
pub mod wrapped;

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::scope::CallerId;
use crate::{Cursor, Record, Span, is_default, text};

/// Where a job's name counts: a checkout, or a plain folder with those above and below it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Project {
    pub folder: PathBuf,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_checkout: bool,
    /// In a shared store: what all machines call the repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// In a shared store: the machine. `None` means the project on every machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

impl Project {
    pub fn on_any_machine(&self) -> Self {
        Self { machine: None, ..self.clone() }
    }

    pub fn shares_names_with(&self, other: &Self) -> bool {
        match (
            self.machine.as_ref().zip(other.machine.as_ref()),
            self.repository.as_ref().zip(other.repository.as_ref()),
        ) {
            (Some((ours, theirs)), _) => ours == theirs && self.shares_folder_with(other),
            (None, Some((ours, theirs))) => ours == theirs,
            (None, None) => self.shares_folder_with(other),
        }
    }

    fn shares_folder_with(&self, other: &Self) -> bool {
        let is_nested = self.folder.starts_with(&other.folder) || other.folder.starts_with(&self.folder);
        self.folder == other.folder || (is_nested && !self.is_checkout && !other.is_checkout)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    pub name: String,
    pub command: String,
    pub project: Project,
    pub started_at: Timestamp,
    /// The identity of its wrapper's process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wrapper: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub starter: Starter,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
    /// Set if a host runs it, with no wrapper. Such a job is never stored.
    #[serde(skip)]
    pub native: Option<Native>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Native {
    pub provider: String,
    /// Where the host writes its output while it runs, if anywhere.
    pub output: Option<PathBuf>,
}

impl Record for Job {}

/// Who started a run, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Starter {
    pub caller: CallerId,
    /// The processes above the wrapper, nearest first.
    pub ancestors: Vec<String>,
    /// Nothing tells who asked for it, so it could be any shell's.
    #[serde(skip_serializing_if = "is_default")]
    pub is_orphan: bool,
    /// A person typed it, who may have other terminals too.
    #[serde(skip_serializing_if = "is_default")]
    pub is_typed: bool,
    /// Its starter did not wait for it, and so has not seen its exit code.
    #[serde(skip_serializing_if = "is_default")]
    pub is_background: bool,
    /// The command writes to a pipe, where many programs hold their lines back.
    #[serde(skip_serializing_if = "is_default")]
    pub is_piped: bool,
    /// It ends the earlier runs of its name.
    #[serde(skip_serializing_if = "is_default")]
    pub replaces: bool,
    pub folder: PathBuf,
    pub command: CommandHash,
    /// The host's id for the shell command, if a hook saw that before it ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
}

/// Tells commands apart. It is short, so that it cannot give away a secret among their words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandHash(u16);

impl CommandHash {
    pub fn of(argv: &[String]) -> Self {
        Self((text::fingerprint(argv.join("\0").as_bytes()) % u64::from(u16::MAX)) as u16)
    }
}

/// A job as it stands now.
#[derive(Clone, Debug)]
pub struct Found {
    pub job: Job,
    pub state: State,
    /// The event that it was found by: its last, or for a name the one that gave it the name.
    pub cursor: Cursor,
}

impl Found {
    /// Whether any of its processes may still run.
    pub fn may_have_processes(&self) -> bool {
        self.job.end.as_ref().map_or(self.state != State::Killed, |end| !end.left_running.is_empty())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub at: Timestamp,
    /// As a shell reports it.
    pub exit_code: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_killed: bool,
    /// How much it printed.
    #[serde(default)]
    pub bytes: u64,
    /// The last lines and, for a failure, the first error before them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
    /// The first few of the programs that it started and that outlived it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_running: Vec<String>,
    /// The identities of the first few of those processes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leftovers: Vec<String>,
    /// The time limit at which it was ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timed_out_after: Option<Span>,
}

impl Record for End {}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Exited,
    Killed,
    /// Its wrapper or its host died, so nobody knows how it ended.
    Lost,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Exited => "exited",
            Self::Killed => "killed",
            Self::Lost => "lost",
        }
    }
}

impl Job {
    pub fn has_exited_zero(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.exit_code == 0)
    }

    /// `is_held`: whether the job's wrapper holds its lock, if that is known.
    pub fn state(&self, is_held: Option<bool>) -> State {
        match &self.end {
            Some(end) if end.was_killed => State::Killed,
            Some(_) => State::Exited,
            None if is_held == Some(false) => State::Lost,
            None => State::Running,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checkouts_keep_their_names_to_themselves() {
        let project = |folder: &str, is_checkout| Project { folder: folder.into(), is_checkout, ..Project::default() };
        assert!(project("/a", false).shares_names_with(&project("/a/b", false)));
        assert!(!project("/a/c", false).shares_names_with(&project("/a/b", false)));
        assert!(!project("/a", true).shares_names_with(&project("/a/worktree", true)));
    }
}
