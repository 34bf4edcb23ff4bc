//! `waitfold doctor`.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;
use waitfold_core::{Result, text};
use waitfold_engine::agents::listing::Selection;
use waitfold_engine::doctor::{self, Diagnosis};

use super::Context;
use crate::output::exit;

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  waitfold doctor claude

Exits 0 if a host's hooks have recorded an event and 1 if none has, whatever the findings.")]
pub struct Args {
    /// The host to check [default: all that are found]
    host: Option<String>,
    /// Count only this session's hook events
    #[arg(long)]
    session: Option<String>,
    /// The project whose config is checked besides the user's [default: the current one]
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report {
    version: &'static str,
    #[serde(flatten)]
    diagnosis: Diagnosis,
}

pub fn run(args: &Args, context: &Context) -> Result<u8> {
    let selection = Selection { provider: context.host_name(args.host.as_deref()), session: args.session.as_deref() };
    let diagnosis = doctor::examine(&context.app, &context.binary()?, args.project.as_deref(), selection)?;
    let report = Report { version: env!("CARGO_PKG_VERSION"), diagnosis };
    context.output.show(&report, describe);
    Ok(if report.diagnosis.health.is_observed() { exit::OK } else { exit::FAILED })
}

fn describe(Report { version, diagnosis }: &Report) -> String {
    let Diagnosis { health, hosts, tools, hold, findings } = diagnosis;
    let last = health.last_event_at.and_then(|seconds| Timestamp::from_second(seconds as i64).ok());
    let events = match last {
        Some(last) => format!("the last arrived at {last}"),
        None => {
            "none has arrived yet. A host sends them when it runs a subagent; jobs and other waits work without them"
                .into()
        }
    };
    let hosts = if hosts.is_empty() { "none was found".into() } else { hosts.join(", ") };
    let mut lines = vec![
        format!("waitfold {version}"),
        format!("store:       {}", health.database),
        format!("hosts:       {hosts}"),
        format!("MCP tools:   {}", tools.join(", ")),
        format!("hook events: {events}"),
    ];
    lines.extend(hold.iter().map(|hold| format!("poll hold:   {hold}")));
    for finding in findings {
        lines.push(format!("! {}: {}", finding.host.unwrap_or(finding.check), finding.problem));
        lines.push(format!("  fix: {}", finding.fix));
    }
    lines.extend(findings.is_empty().then(|| "no problem was found".into()));
    lines.iter().map(|line| text::printable(line) + "\n").collect()
}
