//! One module for each command.

pub mod agents;
pub mod allow;
pub mod doctor;
pub mod hook;
pub mod prune;
pub mod serve;
pub mod signal;
pub mod wait;
mod wait_flags;

use std::sync::Arc;

use waitfold_core::scope::Caller;
use waitfold_engine::Engine;
use waitfold_engine::hosts::{self, Host};

use crate::output::Output;

pub struct Context {
    pub engine: Arc<Engine>,
    pub provider: Option<&'static dyn Host>,
    pub output: Output,
}

impl Context {
    pub fn caller(&self) -> Caller {
        hosts::caller_in_env(&self.engine.env, self.provider)
    }

    /// The host that a command's own argument names, else `--provider`.
    pub fn host_name<'a>(&self, named: Option<&'a str>) -> Option<&'a str> {
        named.or(self.provider.map(Host::name))
    }
}
