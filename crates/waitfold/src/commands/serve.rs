//! `waitfold serve`.

use waitfold_core::Result;

use super::Context;
use crate::mcp;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Args, context: Context) -> Result<u8> {
    mcp::serve(context.engine, context.provider)
}
