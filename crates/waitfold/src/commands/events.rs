//! `waitfold events`.

use std::io::Write;

use jiff::Timestamp;
use serde_json::{Value, json};
use waitfold_core::{Cursor, Result, Span, text};
use waitfold_engine::events::{self, Query, Shown};

use super::Context;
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
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Begin with the newest N
    #[arg(short = 'n', long, value_name = "N")]
    last: Option<usize>,
    /// Stop after N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

fn moment(typed: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().checked_sub(typed.parse::<Span>().ok()?.duration()).ok();
    typed.parse().ok().or_else(ago).ok_or("use a duration such as 10m, or a time with a zone: 2026-03-01T09:00:00Z")
}

pub fn run(args: &Args, Context { engine, output, .. }: &Context) -> Result<u8> {
    let Args { follow, after, since, last, limit, .. } = *args;
    let subjects = args.subjects.iter().map(|typed| events::subject(&engine.store, typed)).collect::<Result<_>>()?;
    let query = Query { subjects, after: after.unwrap_or(0), since, last, limit, follows: follow };
    let render = if output.is_text { line } else { |event: &Shown| json!(event).to_string() };
    events::read(engine, query, move |events| {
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

/// What an event says, on one line. Where nothing more is known of its kind, that is its JSON.
pub fn gist(Shown { subject, data, .. }: &Shown) -> String {
    let at = |pointer: &str| data.pointer(pointer).map(words).filter(|words| !words.is_empty());
    let after = |lead: &str, pointer: &str| at(pointer).map(|words| format!("{lead}{words}"));
    let or = |part: Option<String>, otherwise: &str| part.or(Some(otherwise.into()));
    let parts = match subject.split('.').collect::<Vec<_>>()[..] {
        ["signal", ..] => vec![at("/state"), at("/data")],
        ["job", "run", _] => vec![at("/name"), or(after("exited with ", "/end/exit_code"), "started"), at("/command")],
        ["job", "name", ..] => vec![after("in ", "/project/folder")],
        ["agent", ..] => {
            // One record cannot tell that an agent has settled: its children may be at work.
            let ending = at("/ending/outcome").map(|outcome| outcome.replace("stopped", "turn ended"));
            let activity = if data["blocked_at"].is_null() { "at work" } else { "blocked" };
            vec![at("/aliases/0").or(at("/agent_type")), or(ending, activity), at("/ending/report")]
        }
        ["wait", "request", _] => vec![at("/request/targets")],
        ["wait", "state" | "result", _] => {
            let progress = at("/progress/ready").zip(at("/progress/required"));
            let progress = progress.map(|(ready, required)| format!("{ready} of {required} ready"));
            vec![or(at("/status"), "waiting"), progress, after("pending: ", "/awaits")]
        }
        ["room", _, _] if data["event"].is_null() => {
            vec![data["room"]["members"].as_array().map(|members| format!("members: {}", members.len()))]
        }
        ["room", _, _] => vec![
            at("/event/event_type").map(|kind| kind.replace("_sent", "")),
            after("from ", "/event/from_agent_id"),
            after("to ", "/event/to_agent_id"),
            at("/event/payload/body").or(at("/event/handoff/status")).or(at("/event/reason")),
        ],
        ["squad", ..] if data["state"].is_string() => vec![at("/state"), at("/summary/0").or(at("/title"))],
        _ => vec![at("")],
    };
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

fn words(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.split_whitespace().collect::<Vec<_>>().join(" "),
        Value::Array(items) => items.iter().map(words).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
