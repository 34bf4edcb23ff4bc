//! `waitfold events`.

use std::io::Write;

use jiff::Timestamp;
use serde_json::json;
use waitfold_core::{Cursor, Result, Span, text};
use waitfold_engine::events::{self, Query, Shown};
use waitfold_squad as squad;

use super::Context;
use crate::gist::gist;
use crate::output::{Stdout, exit};

const GIST_CHARACTERS: usize = 160;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  waitfold events --follow --last 20\n  waitfold events job signal.review --since 2h"
)]
pub struct Args {
    /// Only these subjects and those below them, such as job, agent.codex or signal.review
    subjects: Vec<String>,
    /// Go on as new events come
    #[arg(short, long)]
    follow: bool,
    /// Only events after this cursor
    #[arg(long, value_name = "CURSOR")]
    after: Option<Cursor>,
    /// Only events of the last 10m or 2h, or since 2026-03-01T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Begin with the newest N
    #[arg(short = 'n', long, value_name = "N")]
    last: Option<usize>,
    /// Stop after N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

fn parse_time(typed: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().checked_sub(typed.parse::<Span>().ok()?.duration()).ok();
    typed.parse().ok().or_else(ago).ok_or("use a duration such as 10m, or a time with a zone: 2026-03-01T09:00:00Z")
}

pub fn run(args: &Args, Context { app, output, .. }: &Context) -> Result<u8> {
    let Args { follow, after, since, last, limit, .. } = *args;
    let subjects = args
        .subjects
        .iter()
        .map(|typed| events::subject(&app.store, &squad::retention_policies(), typed))
        .collect::<Result<_>>()?;
    let query = Query { subjects, after: after.unwrap_or(0), since, last, limit, follows: follow };
    let render = if output.is_text { line } else { |event: &Shown| json!(event).to_string() };
    events::read(app, query, move |events| {
        let lines: String = events.iter().map(|event| render(event) + "\n").collect();
        Stdout.write_all(lines.as_bytes()).is_ok()
    })?;
    Ok(exit::OK)
}

fn line(event: &Shown) -> String {
    let Shown { seq, at, subject, .. } = event;
    let line = format!("{at:.0} {seq:>5}  {subject}  {}", text::head(&gist(event), GIST_CHARACTERS));
    text::printable(line.trim_end())
}
