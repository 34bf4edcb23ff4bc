//! A host as a squad's coder.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// From the narrowest to the widest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Sandbox {
    ReadOnly,
    #[default]
    WorkspaceWrite,
    DangerFullAccess,
}

impl Sandbox {
    pub fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::WorkspaceWrite => "workspace-write",
            Self::DangerFullAccess => "danger-full-access",
        }
    }
}

pub struct Launch<'a> {
    pub model: Option<&'a str>,
    pub reasoning_effort: Option<&'a str>,
    /// `KEY=VALUE` entries for the host's own config.
    pub extra_config: &'a [String],
    pub sandbox: Sandbox,
    /// The user's own checkout, which the coder must not change.
    pub checkout: &'a Path,
}

/// Runs a host as a coder. The program has the host's name, runs in a worktree, reads its task from stdin, and prints
/// lines of JSON.
pub trait Coder: Sync {
    fn arguments(&self, launch: &Launch<'_>) -> Vec<String>;

    /// The flag that carries `extra_config`. The user's permission for that config names this flag.
    fn config_flag(&self) -> &'static str;

    /// The coder's last message, or why it failed, if this line of its output has either.
    fn answer(&self, line: &Value) -> Option<String>;

    /// The variables to remove, so that a coder does not take itself for a part of the director's session.
    fn session_variables(&self) -> &'static [&'static str];
}
