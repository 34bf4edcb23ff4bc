//! A host describes its set-up as files and parts of files. The same description
//! serves installing, updating, removing and checking.

pub(crate) mod changes;
pub(crate) mod diff;
pub(crate) mod exclude;
mod file;
mod format;
mod hooks;
pub mod parts;
pub mod shell;
mod target;

use std::fmt::Display;
use std::path::PathBuf;

use serde::Serialize;
use waitfold_core::Result;

pub use self::file::{File, load};
pub use self::format::Format;
pub use self::hooks::{HOLD_FLAG, Hook, Hooks, NO_HOLD_FLAG, REWAKE_FLAG, Style};
pub use self::target::{DEFAULT_MAX_WAIT, Launch, Target};

/// A fault in a set-up, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub check: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<&'static str>,
    pub problem: String,
    pub fix: String,
}

impl Finding {
    pub fn new(check: &'static str, problem: impl Display, fix: impl Display) -> Self {
        Self { check, host: None, problem: problem.to_string(), fix: fix.to_string() }
    }
}

/// How one host is set up.
pub trait Setup: Sync {
    /// The host's config folder. A host is detected by this folder, or by its program.
    fn folder(&self, target: &Target) -> Result<PathBuf>;

    /// The folder in which the host looks for skills. The default is shared by several hosts.
    fn skills(&self, target: &Target) -> Result<PathBuf> {
        Ok(target.root()?.join(".agents/skills"))
    }

    /// Written in this order and removed in reverse, so a file comes before the config that names it.
    fn files(&self, target: &Target) -> Result<Vec<File>>;

    /// The text that starts a variable in a server's command, if the host expands variables with no way to escape them.
    fn variable_mark(&self) -> Option<&'static str> {
        None
    }

    /// The value that the host's config gives a variable in the agent's shell.
    fn shell_variable(&self, _: &Target, _name: &str) -> Option<String> {
        None
    }

    /// The setting, in the project's config or the user's, that keeps a variable from the agent's shell.
    fn withholding_setting(&self, _: &Target, _name: &str) -> Option<String> {
        None
    }

    /// What only the user can do afterwards.
    fn next_step(&self, target: &Target) -> &'static str;

    /// Whether our plugin, which the host's own package manager installs, stands in for the set-up.
    fn has_plugin(&self, _: &Target) -> bool {
        false
    }

    /// Whether polls are being held, in words. Nothing if this host has no hold, or is set up neither at `target` nor
    /// for the user.
    fn hold_status(&self, _: &Target) -> Option<String> {
        None
    }

    /// Why the sandbox that is chosen at `target` cannot write the store, although the set-up is complete.
    fn sandbox_finding(&self, _: &Target) -> Option<Finding> {
        None
    }

    /// What keeps a complete set-up from working.
    fn findings(&self, _: &Target) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }
}
