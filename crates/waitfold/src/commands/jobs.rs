//! `waitfold jobs`, `logs` and `kill`.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use waitfold_core::jobs::State;
use waitfold_core::jobs::line_filter::LineFilter;
use waitfold_core::matcher::Matcher;
use waitfold_core::{Error, Result, Span, sentence, span};
use waitfold_engine::callers;
use waitfold_engine::jobs::{self, Found, control, logs};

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
#[command(
    after_help = "Examples:\n  waitfold logs test --errors\n  waitfold logs dev --grep 'GET /api' --tail 20\n  waitfold logs --follow build"
)]
pub struct LogsArgs {
    /// A name or an id
    job: String,
    /// Go on until the job ends
    #[arg(short, long)]
    follow: bool,
    /// Only the last lines
    #[arg(short = 'n', long, value_name = "COUNT")]
    tail: Option<usize>,
    /// Only the lines that match
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Only the errors, each with its place. With none, the end of the log
    #[arg(long, conflicts_with_all = ["follow", "tail", "grep"])]
    errors: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  waitfold kill api web --grace 30s\n  waitfold kill --all")]
pub struct KillArgs {
    /// Names or ids
    #[arg(required_unless_present = "all", value_name = "JOB")]
    jobs: Vec<String>,
    /// Every job of this project. For an agent, only those of its session
    #[arg(long, conflicts_with = "jobs")]
    all: bool,
    /// The time between SIGTERM and SIGKILL
    #[arg(long, value_name = "TIME", default_value_t = control::KILL_GRACE)]
    grace: Span,
}

#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    name: &'a str,
    state: State,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    suspended: bool,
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
        suspended: jobs::is_suspended(job, *state),
        exit_code: job.end.as_ref().map(|end| end.exit_code),
        seconds: until.map(|until| span::rounded_seconds(span::between(job.started_at, until))),
        started_at: job.started_at,
        command: &job.command,
    }
}

fn describe(rows: &[Row<'_>]) -> String {
    let cells = |row: &Row<'_>| {
        let code = row.exit_code.map(sentence::exit_code);
        let time = row.seconds.map(|seconds| format!("{seconds:.1}s"));
        [
            row.id.into(),
            row.name.into(),
            if row.suspended { "suspended" } else { row.state.name() }.into(),
            code.unwrap_or_default(),
            time.unwrap_or_default(),
            row.command.into(),
        ]
    };
    let heading = ["ID", "NAME", "STATE", "EXIT", "TIME", "COMMAND"].map(Into::into);
    if rows.is_empty() { "no jobs".into() } else { output::table([heading].into_iter().chain(rows.iter().map(cells))) }
}

pub fn list(args: &ListArgs, Context { app, output, .. }: &Context) -> Result<u8> {
    let project = jobs::project(&app.store, &app.env.cwd);
    // A squad's jobs are only shown here. They belong to their worktrees, so no name and no `kill --all` reaches them.
    let runs = waitfold_squad::list(&app.store, Some(&project.folder))?;
    let is_of_squad = |job: &waitfold_core::jobs::Job| {
        runs.iter()
            .any(|found| job.name.starts_with(&found.run.id) && job.project.folder.starts_with(&found.run.worktrees))
    };
    let found = jobs::list_with(&app.store, (!args.all).then_some(&project), is_of_squad)?;
    let rows: Vec<_> = found.iter().map(row).collect();
    output.show(&json!({"jobs": rows}), |_| describe(&rows));
    Ok(exit::OK)
}

pub fn logs(args: &LogsArgs, context: &Context) -> Result<u8> {
    let Context { app, .. } = context;
    let pattern = args.grep.as_deref().map(Matcher::of_regex).transpose().map_err(|error| error.within("--grep"))?;
    let found = jobs::find(&app.store, &args.job, &callers::identify(&context.caller()), &app.env.cwd, false)?;
    if args.errors {
        output::print(&output::printable_lines(&logs::errors(&app.store, &found)?));
        return Ok(exit::OK);
    }
    match logs::copy(app, &found, &mut LineFilter::new(pattern, args.tail), args.follow, Stdout) {
        // A failed write to stdout is reported at exit, and is not an error in reading the log.
        Err(error) if !Stdout::has_failed() => Err(error),
        _ => Ok(exit::OK),
    }
}

/// A job that cannot be found or ended does not save the others.
pub fn kill(args: &KillArgs, context: &Context) -> Result<u8> {
    let Context { app, output, .. } = context;
    let caller = callers::identify(&context.caller());
    let mut chosen = if args.all { control::all_of(app, &caller)? } else { Vec::new() };
    let mut faults = Vec::new();
    for handle in &args.jobs {
        match jobs::find(&app.store, handle, &caller, &app.env.cwd, true) {
            Ok(found) if chosen.iter().any(|other| other.job.id == found.job.id) => {}
            Ok(found) => chosen.push(found),
            Err(error) => faults.push(error.to_string()),
        }
    }
    let mut ended = Vec::new();
    for killed in control::kill_each(app, chosen, args.grace) {
        match killed {
            Ok(found) => ended.push(found),
            Err(error) => faults.push(error.to_string()),
        }
    }
    if !faults.is_empty() {
        faults.extend(ended.iter().map(|found| format!("job {} has ended", found.job.name)));
        return Err(Error::new(faults.join("; ")));
    }
    let rows: Vec<_> = ended.iter().map(row).collect();
    let reply = if args.jobs.len() == 1 { json!(rows.first()) } else { json!({"jobs": rows}) };
    output.show(&reply, |_| describe(&rows));
    Ok(exit::OK)
}
