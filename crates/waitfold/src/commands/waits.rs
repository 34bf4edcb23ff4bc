//! `waitfold waits` and `cancel`, and the process behind a wait in the background.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use waitfold_core::{Error, Result, span};
use waitfold_squad as squad;
use waitfold_sys::helper;
use waitfold_wait::background;
use waitfold_wait::stored::listing::{self, Listed};
use waitfold_wait::stored::{self, Activity};

use super::Context;
use super::wait::cancel_on_signal;
use crate::output::{self, exit};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  waitfold cancel k3v8q2mzt7ah")]
pub struct CancelArgs {
    /// An id from waitfold waits
    id: String,
}

pub fn list(context: &Context) -> Result<u8> {
    let waits = listing::list(&context.app.store)?;
    context.output.show(&json!({"waits": waits}), |_| describe(&waits));
    Ok(exit::OK)
}

fn describe(waits: &[Listed]) -> String {
    let row = |wait: &Listed| {
        let left = span::between(Timestamp::now(), wait.deadline).as_secs();
        let left = if wait.state == "waiting" { output::duration(left as f64) } else { String::new() };
        let ready = format!("{}/{}", wait.progress.ready, wait.progress.required);
        [wait.id.clone(), wait.state.replace('_', " "), ready, left, wait.subject()]
    };
    let heading = ["ID", "STATE", "READY", "LEFT", "FOR"].map(Into::into);
    if waits.is_empty() { "no waits".into() } else { output::table([heading].into_iter().chain(waits.iter().map(row))) }
}

pub fn cancel(args: &CancelArgs, context: &Context) -> Result<u8> {
    if let Some(Activity { status: Some(status), next, .. }) = stored::cancel(&context.app.store, &args.id)? {
        let next = next.map(|id| format!(", and its continuation is {id}")).unwrap_or_default();
        return Err(Error::new(format_args!("wait {} has already ended as {}{next}", args.id, status.name())));
    }
    context.output.show(&json!({"cancelled": args.id}), |_| format!("cancelled {}", args.id));
    Ok(exit::OK)
}

pub fn in_background(context: &Context) -> Result<u8> {
    let order = helper::read_input()?;
    let inbox = Arc::default();
    cancel_on_signal(Arc::clone(&inbox))?;
    background::serve(&context.app, &squad::FEATURES, order, inbox).map(|()| exit::OK)
}
