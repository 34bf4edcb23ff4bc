//! `waitfold serve`.

use std::ffi::OsString;
use std::path::Path;

use waitfold_core::{Result, Span};

use super::Context;
use crate::mcp;

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  waitfold serve --call-limit 60s

An MCP client starts this. For the hosts that it knows, setup writes the command.")]
pub struct Args {
    /// How long the host lets one call take. A longer wait returns `pending` shortly before that
    #[arg(long, value_name = "DURATION")]
    call_limit: Option<Span>,
    /// The folder in which the agent works, for a host that starts the server somewhere else
    #[arg(long, value_name = "DIR", num_args = 0..=1, default_missing_value = "")]
    project: Option<OsString>,
}

pub fn run(args: &Args, context: Context) -> Result<u8> {
    mcp::serve(context.app, context.provider, args.call_limit, args.project.as_deref().map(Path::new))
}
