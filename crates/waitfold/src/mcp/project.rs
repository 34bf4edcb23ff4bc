//! The folder in which the agent works, for a host that starts the server in another.
//!
//! Relative paths, jobs' names and signals all depend on that folder. In a wrong one a file would seem to be missing, so
//! a server that does not know it refuses such calls.

use std::path::{Path, PathBuf};

use waitfold_core::condition::{Condition, Kind};
use waitfold_core::request::Request;
use waitfold_core::{Error, Result};
use waitfold_hosts::Host;
use waitfold_sys::{Env, paths};

use super::tool::ToolCall;

const UNKNOWN: &str = "the host did not tell waitfold's server which project is open";

/// `named` is what the host made of `--project`. That may be an unexpanded variable, or nothing.
pub fn find(env: &Env, provider: Option<&dyn Host>, named: Option<&Path>) -> Option<PathBuf> {
    let home = env.home().ok().map(|home| paths::real(&home));
    let is_specific = |folder: &Path| !home.as_ref().is_some_and(|home| home.starts_with(folder));
    let Some(named) = named else {
        let is_doubtful = provider.is_some_and(Host::may_start_server_at_home) && !is_specific(&env.cwd);
        return (!is_doubtful).then(|| env.cwd.clone());
    };
    let given = env.absolute(named).ok().filter(|folder| !named.as_os_str().is_empty() && folder.is_dir());
    given.map(|folder| paths::real(&folder)).filter(|folder| is_specific(folder)).or_else(|| {
        let is_checkout = paths::repository(&env.cwd).is_some_and(|repository| is_specific(&repository.checkout));
        let has_config =
            provider.is_some_and(|host| host.config_names().iter().any(|name| env.cwd.join(name).exists()));
        (is_specific(&env.cwd) && (is_checkout || has_config)).then(|| env.cwd.clone())
    })
}

impl ToolCall {
    fn knows_folder(&self) -> bool {
        self.server.knows_project || self.caller.folder.is_some()
    }

    pub fn require_project(&self) -> Result<()> {
        if self.knows_folder() {
            return Ok(());
        }
        Err(Error::new(format_args!("{UNKNOWN}: use the waitfold command in your shell, and run waitfold doctor")))
    }

    /// A wait can name its own folder. One on agents needs none, and a stored one has absolute paths.
    pub fn require_folder_for(&self, request: &Request) -> Result<()> {
        let is_agent = |condition: &Condition| matches!(condition.kind, Kind::Agent(_));
        let needs_none =
            request.jobs.is_empty() && request.targets.iter().chain(request.wake_on.iter().flatten()).all(is_agent);
        let names_one = request.cwd.as_ref().is_some_and(|cwd| cwd.is_absolute() || cwd.starts_with("~"));
        if self.knows_folder() || needs_none || names_one {
            return Ok(());
        }
        Err(Error::at("cwd", format_args!("must be the project's full path, since {UNKNOWN}")))
    }
}
