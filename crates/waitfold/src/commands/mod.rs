//! One module for each command.

pub mod agents;
pub mod allow;
pub mod audit;
pub mod await_probe;
pub mod completions;
pub mod doctor;
pub mod events;
pub mod hook;
pub mod jobs;
pub mod prune;
pub mod room;
pub mod run;
pub mod schema;
pub mod serve;
pub mod setup;
pub mod signal;
pub mod squad;
pub mod top;
pub mod wait;
pub mod wait_flags;
mod wait_start;
pub mod waits;

use std::path::PathBuf;
use std::sync::Arc;

use waitfold_core::Result;
use waitfold_core::error::Context as _;
use waitfold_core::scope::Caller;
use waitfold_hosts as hosts;
use waitfold_hosts::Host;
use waitfold_sys::{paths, programs};
use waitfold_wait::App;

use crate::output::Output;

pub struct Context {
    pub app: Arc<App>,
    pub provider: Option<&'static dyn Host>,
    pub output: Output,
}

impl Context {
    pub fn caller(&self) -> Caller {
        hosts::caller_in_env(&self.app.env, self.provider)
    }

    /// The path that this program was called by, with links kept: a package manager's link survives an upgrade, but its
    /// target does not.
    pub fn binary(&self) -> Result<PathBuf> {
        let env = &self.app.env;
        let running = paths::real(&std::env::current_exe().context(|| "cannot find this program")?);
        let called = std::env::args_os().next().and_then(|name| programs::find(name.to_str()?, &env.cwd, env));
        let called = called.and_then(|path| Some(paths::real(path.parent()?).join(path.file_name()?)));
        Ok(called.filter(|called| paths::real(called) == running).unwrap_or(running))
    }

    /// The host that a command's own argument names, else `--provider`.
    pub fn host_name<'a>(&self, named: Option<&'a str>) -> Option<&'a str> {
        named.or(self.provider.map(Host::name))
    }
}
