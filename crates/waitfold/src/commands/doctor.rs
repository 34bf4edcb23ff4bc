//! `waitfold doctor`.

use serde::Serialize;
use waitfold_core::Result;
use waitfold_engine::agents::listing::{self, Health, Selection};

use super::Context;
use crate::output::{self, exit};

#[derive(clap::Args)]
pub struct Args {
    /// The host to check [default: all]
    host: Option<String>,
    /// Count only this session's events
    #[arg(long)]
    session: Option<String>,
}

#[derive(Serialize)]
struct Diagnosis {
    version: &'static str,
    #[serde(flatten)]
    health: Health,
}

pub fn run(args: &Args, context: &Context) -> Result<u8> {
    let selection = Selection { provider: context.host_name(args.host.as_deref()), session: args.session.as_deref() };
    let diagnosis =
        Diagnosis { version: env!("CARGO_PKG_VERSION"), health: listing::health(&context.engine.store, selection)? };
    context.output.show(&diagnosis, |diagnosis| output::fields(diagnosis, ""));
    Ok(if diagnosis.health.is_observed() { exit::OK } else { exit::FAILED })
}
