//! `waitfold prune`.

use std::time::Duration;

use serde_json::json;
use waitfold_core::Result;
use waitfold_core::error::ensure;
use waitfold_squad as squad;
use waitfold_store::{maintenance, retention};

use super::Context;
use crate::output::exit;

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  waitfold prune --days 7

This also happens by itself. Live state, such as a running agent, is never deleted.")]
pub struct Args {
    /// Keep this many days
    #[arg(long, default_value_t = retention::KEPT_DAYS as f64, allow_negative_numbers = true)]
    days: f64,
    /// Also delete the records that cannot be read, however new they are
    #[arg(long)]
    damaged: bool,
}

pub fn run(args: &Args, context: &Context) -> Result<u8> {
    ensure(args.days > 0.0, "--days", "must be more than zero")?;
    let age = Duration::try_from_secs_f64(args.days * 86_400.0).unwrap_or(Duration::MAX);
    let store = &context.app.store;
    let retention_policies = squad::retention_policies();
    let damaged = if args.damaged { retention::prune_damaged(store, &retention_policies)? } else { 0 };
    let deleted = damaged + maintenance::run_to_the_end(store, &retention_policies, age)?;
    context.output.show(&json!({"deleted": deleted}), |_| format!("deleted {deleted} events"));
    Ok(exit::OK)
}
