//! `waitfold jobs`, `logs` and `kill`.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use waitfold_core::jobs::State;
use waitfold_core::{Result, Span, span};
use waitfold_engine::callers;
use waitfold_engine::jobs::{self, Found, control};

use super::Context;
use crate::output::{self, Stdout, exit};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  waitfold jobs --all")]
pub struct ListArgs {
    /// Those of every project
    #[arg(long)]
    all: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  waitfold logs --follow build")]
pub struct LogsArgs {
    /// A name or an id
    job: String,
    /// Go on until the job ends
    #[arg(short, long)]
    follow: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  waitfold kill dev --grace 30s")]
pub struct KillArgs {
    /// A name or an id
    job: String,
    /// The time between SIGTERM and SIGKILL
    #[arg(long, value_name = "TIME", default_value_t = control::KILL_GRACE)]
    grace: Span,
}

#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    name: &'a str,
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seconds: Option<f64>,
    started_at: Timestamp,
    command: &'a str,
}

fn row(Found { job, state, .. }: &Found) -> Row<'_> {
    let until = job.end.as_ref().map(|end| end.at).or((*state == State::Running).then(Timestamp::now));
    Row {
        id: &job.id,
        name: &job.name,
        state: *state,
        exit_code: job.end.as_ref().map(|end| end.exit_code),
        seconds: until.map(|until| span::rounded_seconds(span::between(job.started_at, until))),
        started_at: job.started_at,
        command: &job.command,
    }
}

fn describe(rows: &[Row<'_>]) -> String {
    let cells = |row: &Row<'_>| {
        let code = row.exit_code.map(|code| code.to_string());
        let time = row.seconds.map(|seconds| format!("{seconds:.1}s"));
        [
            row.id.into(),
            row.name.into(),
            row.state.name().into(),
            code.unwrap_or_default(),
            time.unwrap_or_default(),
            row.command.into(),
        ]
    };
    let heading = ["ID", "NAME", "STATE", "EXIT", "TIME", "COMMAND"].map(Into::into);
    if rows.is_empty() { "no jobs".into() } else { output::table([heading].into_iter().chain(rows.iter().map(cells))) }
}

pub fn list(args: &ListArgs, Context { app, output, .. }: &Context) -> Result<u8> {
    let found = jobs::list(&app.store, (!args.all).then(|| jobs::project(&app.store, &app.env.cwd)).as_ref())?;
    let rows: Vec<_> = found.iter().map(row).collect();
    output.show(&json!({"jobs": rows}), |_| describe(&rows));
    Ok(exit::OK)
}

pub fn logs(args: &LogsArgs, context: &Context) -> Result<u8> {
    let Context { app, .. } = context;
    let found = jobs::find(&app.store, &args.job, &callers::identify(&context.caller()), &app.env.cwd, false)?;
    match control::copy_output(app, &found, args.follow, Stdout) {
        // A failed write to stdout is reported at exit, and is not an error in reading the log.
        Err(error) if !Stdout::has_failed() => Err(error),
        _ => Ok(exit::OK),
    }
}

pub fn kill(args: &KillArgs, context: &Context) -> Result<u8> {
    let Context { app, output, .. } = context;
    let found = jobs::find(&app.store, &args.job, &callers::identify(&context.caller()), &app.env.cwd, true)?;
    let ended = control::kill(app, found, args.grace)?;
    output.show(&row(&ended), |_| describe(&[row(&ended)]));
    Ok(exit::OK)
}
