//! `waitfold audit`.

mod show;

use std::path::PathBuf;

use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};
use waitfold_core::Result;
use waitfold_hosts::audit::{self, Options};
use waitfold_hosts::install;
use waitfold_hosts::setup::DEFAULT_MAX_WAIT;

use super::Context;
use crate::output::exit;

const DEFAULT_DAYS: u16 = 30;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  waitfold audit
  waitfold audit --days 90 --provider codex

It reads the transcripts of Codex and Claude Code, and stores and sends nothing.")]
pub struct Args {
    /// Transcripts, or folders of them [default: the hosts' own folders]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Count only this many days [default: 30, or all with a PATH]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    days: Option<u16>,
    /// Compare before and after this date or time [default: when setup installed the skill]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    setup_at: Option<Timestamp>,
}

fn parse_time(text: &str) -> std::result::Result<Timestamp, &'static str> {
    let midnight = |_| text.parse::<Date>().and_then(|date| format!("{date}T00:00Z").parse());
    text.parse().or_else(midnight).map_err(|_| "write it as 2026-12-01 or 2026-12-01T09:30Z")
}

pub fn run(args: &Args, context: &Context) -> Result<u8> {
    let env = &context.app.env;
    let days = args.days.or(args.paths.is_empty().then_some(DEFAULT_DAYS));
    let since = days.map(|days| Timestamp::now() - SignedDuration::from_hours(24 * i64::from(days)));
    // Only the hosts' folders are taken from the target, so it needs no store.
    let target = install::target(env, String::new(), &context.binary()?, Some(&env.cwd), DEFAULT_MAX_WAIT)?;
    let options = Options { paths: &args.paths, host: context.provider, since, setup_at: args.setup_at };
    context.output.show(&audit::run(&options, &target)?, show::report);
    Ok(exit::OK)
}
