//! `waitfold top`.

use std::io::{IsTerminal, stdin, stdout};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use waitfold_core::error::ensure;
use waitfold_core::outcome::Status;
use waitfold_core::{Error, Result};
use waitfold_engine::wait::Waiter;

use super::Context;
use super::wait::cancel_on_signal;
use crate::output::exit;
use crate::top::Dashboard;

pub fn run(context: &Context) -> Result<u8> {
    let is_terminal = stdin().is_terminal() && stdout().is_terminal() && context.engine.env.var("TERM") != Some("dumb");
    ensure(is_terminal, "", "top needs a terminal: in a script use waits, agents, jobs or events --follow")?;
    ensure(context.output.is_text, "--json", "top has no JSON: use events --follow")?;
    let inbox = Arc::default();
    let signalled = cancel_on_signal(Arc::clone(&inbox))?;
    let verdict = Waiter::guard(&context.engine, Dashboard::open(context)?, inbox)?;
    match verdict.status {
        Status::Cancelled => Ok(signalled.load(Ordering::Relaxed)),
        Status::Error => Err(Error::new(verdict.reason)),
        _ => Ok(exit::OK),
    }
}
