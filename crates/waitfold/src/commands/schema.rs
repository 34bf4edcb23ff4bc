//! `waitfold schema`.

use clap::ValueEnum;
use waitfold_core::{Result, schema};

use super::Context;
use crate::output::exit;

#[derive(Clone, Copy, ValueEnum)]
enum Document {
    Request,
    Result,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  waitfold schema result > result.schema.json")]
pub struct Args {
    /// What to describe
    #[arg(default_value = "request")]
    document: Document,
}

pub fn run(args: &Args, context: &Context) -> Result<u8> {
    let schema = match args.document {
        Document::Request => schema::request(),
        Document::Result => schema::result(),
    };
    context.output.show(&schema, |schema| format!("{schema:#}"));
    Ok(exit::OK)
}
