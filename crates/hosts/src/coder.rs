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
    /// The user's own, which the coder is to leave alone.
    pub checkout: &'a Path,
}

/// Its program has the host's name. It runs in a worktree, reads its task from stdin, and prints lines of JSON.
pub trait Coder: Sync {
    fn arguments(&self, launch: &Launch<'_>) -> Vec<String>;

    /// The flag that carries `extra_config`, by which the user gives leave for that.
    fn config_flag(&self) -> &'static str;

    /// Its last message, or why it failed, if this line has that.
    fn answer(&self, line: &Value) -> Option<String>;

    /// The variables by which a coder would take itself for a part of the director's session.
    fn session_variables(&self) -> &'static [&'static str];
}
