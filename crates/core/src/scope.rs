//! Where a request is read, and for whom.

use std::path::{Component, Path, PathBuf, Prefix};

use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::{Error, Result, text};

/// The agent that makes a call, as far as its host tells us.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    /// The main agent's session, at every depth.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subagent: Option<String>,
    /// Whether the host said that this is the main agent. A shell often cannot tell.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub is_main: bool,
    /// Where it works, if its host says so. A subagent may have a worktree of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<PathBuf>,
}

/// Whose work a job or a signal is: an agent's where the host tells us, and otherwise a process's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallerId {
    /// The host and its session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// As [`Caller::participant`] names it. Nothing in a shell that could be any agent's of the session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The parent process of a caller that has no session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<String>,
}

impl CallerId {
    /// The name under which the log keeps what this caller has been told.
    pub fn key(&self) -> &str {
        [&self.agent, &self.session, &self.process].into_iter().find_map(Option::as_deref).unwrap_or("unknown")
    }

    pub fn shares_session_with(&self, other: &Self) -> bool {
        self.session.is_some() && self.session == other.session
    }
}

impl Caller {
    /// `parent` is asked for the identity of the parent process only if there is no session.
    pub fn id(&self, parent: impl FnOnce() -> Option<String>) -> CallerId {
        match (&self.provider, &self.session) {
            (Some(provider), Some(session)) => CallerId {
                session: Some(participant(provider, session, None)),
                agent: self.participant(),
                process: None,
            },
            _ => CallerId { process: parent(), ..CallerId::default() },
        }
    }

    /// A name for this agent that is unique across sessions and hosts. `None` if we do not know which agent it is.
    pub fn participant(&self) -> Option<String> {
        let provider = self.provider.as_ref()?;
        let session = self.session.as_ref()?;
        (self.is_main || self.subagent.is_some()).then(|| participant(provider, session, self.subagent.as_deref()))
    }
}

pub fn participant(provider: &str, session: &str, subagent: Option<&str>) -> String {
    [provider, session].into_iter().chain(subagent).collect::<Vec<_>>().join(":")
}

/// How an idle caller can be woken.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum WakeRoute {
    /// This command, with the message as its last argument.
    Command(Vec<String>),
    /// A hook of ours, which the host runs in the background whenever the agent ends its turn.
    Hook,
}

#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub cwd: PathBuf,
    pub home: Option<PathBuf>,
    /// The repository that holds `cwd`. Its worktrees share it.
    pub repository: Option<PathBuf>,
    /// The host of a repository that is named without one.
    pub github_host: Option<String>,
    pub providers: Vec<&'static str>,
    pub caller: Caller,
}

impl Scope {
    /// Expands `~` and makes `path` absolute. `..` stays, since only the file system knows where it leads.
    pub fn absolute(&self, field: &str, path: &Path) -> Result<PathBuf> {
        let bytes = path.as_os_str().as_encoded_bytes();
        ensure(!bytes.is_empty(), field, "must not be empty")?;
        ensure(!bytes.contains(&0), field, "must not hold a NUL character")?;
        // Only on Windows, where Git Bash's `/tmp/x` would be taken for another file, and so for a missing one.
        ensure(path.is_absolute() || !path.has_root(), field, "has no drive: write it as Windows does, as in C:/logs")?;
        let absolute = match (path.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            (Ok(_), None) => return Err(Error::at(field, "starts with ~, but HOME is not set")),
            (Err(_), _) => self.cwd.join(path),
        };
        ensure(absolute.is_absolute(), field, "is relative, and the current folder is gone")?;
        ensure(absolute.to_str().is_some(), field, "lies in a folder whose name is not UTF-8")?;
        // Merely checking such a path would log in to the machine that it names, or connect to the pipe.
        let is_elsewhere = share_of(&absolute).is_some_and(|share| Some(share) != share_of(&self.cwd));
        ensure(!is_elsewhere, field, "is a device or on a network share: reach a share through a drive letter")?;
        Ok(absolute.components().collect())
    }

    pub fn check_provider(&self, provider: &mut Option<String>) -> Result<()> {
        let Some(name) = provider else { return Ok(()) };
        name.make_ascii_lowercase();
        let advice = || format!("{:?} is not known: {}", text::head(name, 40), text::suggest(name, &self.providers));
        if self.providers.contains(&name.as_str()) { Ok(()) } else { Err(Error::at("provider", advice())) }
    }
}

/// The prefix of a Windows path, unless it is a drive letter.
fn share_of(path: &Path) -> Option<Prefix<'_>> {
    let Component::Prefix(start) = path.components().next()? else { return None };
    Some(start.kind()).filter(|kind| !matches!(kind, Prefix::Disk(_) | Prefix::VerbatimDisk(_)))
}
