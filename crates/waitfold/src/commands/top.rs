//! `waitfold top`.

use std::io::{IsTerminal, stdin, stdout};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use waitfold_core::Result;
use waitfold_core::error::{Context as _, ensure};
use waitfold_wait::reactor;

use super::Context;
use super::wait::cancel_on_signal;
use crate::output::exit;
use crate::top::Dashboard;

pub fn run(context: &Context) -> Result<u8> {
    let is_terminal = stdin().is_terminal() && stdout().is_terminal() && context.app.env.var("TERM") != Some("dumb");
    ensure(is_terminal, "", "top needs a terminal: in a script use waits, agents, jobs or events --follow")?;
    ensure(context.output.is_text, "--json", "top has no JSON: use events --follow")?;
    let inbox = Arc::default();
    let signalled = cancel_on_signal(Arc::clone(&inbox))?;
    let mut dashboard = Dashboard::open(&context.app.env, context.caller())?;
    let quit = reactor::run(&context.app, inbox, |look| {
        let goes_on = dashboard.step(look).context(|| "cannot use the terminal")?;
        Ok((!goes_on).then_some(exit::OK))
    })?;
    Ok(quit.unwrap_or_else(|| signalled.load(Ordering::Relaxed)))
}
