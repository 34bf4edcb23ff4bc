//! `waitfold serve`.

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
}

pub fn run(args: &Args, context: Context) -> Result<u8> {
    mcp::serve(context.app, context.provider, args.call_limit)
}
