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

Exits 0 if events have arrived and 1 if none has, whatever the findings.")]
pub struct Args {
    /// The host to check [default: all that are found]
    host: Option<String>,
    /// Count only this session's events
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
    let mut lines = vec![
        format!("waitfold {version}"),
        format!("store:  {}", health.database),
        format!("hosts:  {}", hosts.join(", ")),
        format!("tools:  {}", tools.join(", ")),
        format!("events: {}", last.map_or("none has arrived".into(), |last| format!("the last arrived at {last}"))),
    ];
    lines.extend(hold.iter().map(|hold| format!("hold:   {hold}")));
    for finding in findings {
        lines.push(format!("! {}: {}", finding.host.unwrap_or(finding.check), finding.problem));
        lines.push(format!("  fix: {}", finding.fix));
    }
    lines.extend(findings.is_empty().then(|| "no findings".into()));
    lines.iter().map(|line| text::printable(line) + "\n").collect()
}
