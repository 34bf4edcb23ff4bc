//! Where a request is read, and for whom.

use std::path::{Path, PathBuf};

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
}

impl Caller {
    /// One name for this agent in every session and host. Nothing unless we know which agent it is.
    pub fn participant(&self) -> Option<String> {
        let (provider, session) = (self.provider.as_ref()?, self.session.as_ref()?);
        (self.is_main || self.subagent.is_some()).then(|| participant(provider, session, self.subagent.as_deref()))
    }
}

pub fn participant(provider: &str, session: &str, subagent: Option<&str>) -> String {
    [provider, session].into_iter().chain(subagent).collect::<Vec<_>>().join(":")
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
        let absolute = match (path.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            (Ok(_), None) => return Err(Error::at(field, "starts with ~, but HOME is not set")),
            (Err(_), _) => self.cwd.join(path),
        };
        ensure(absolute.is_absolute(), field, "is relative, and the current folder is gone")?;
        ensure(absolute.to_str().is_some(), field, "lies in a folder whose name is not UTF-8")?;
        Ok(absolute.components().collect())
    }

    pub fn check_provider(&self, provider: &mut Option<String>) -> Result<()> {
        let Some(name) = provider else { return Ok(()) };
        name.make_ascii_lowercase();
        let advice = || format!("{:?} is not known: {}", text::head(name, 40), text::suggest(name, &self.providers));
        if self.providers.contains(&name.as_str()) { Ok(()) } else { Err(Error::at("provider", advice())) }
    }
}
