//! A host as a squad's coder.

use std::path::Path;

use serde_json::Value;
use waitfold_core::squad::settings::{self, Sandbox};

pub struct Launch<'a> {
    pub settings: &'a settings::Coder,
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
