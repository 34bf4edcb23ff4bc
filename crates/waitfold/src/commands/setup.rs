//! `waitfold setup`.

use std::io::IsTerminal;
use std::path::PathBuf;

use waitfold_core::error::{Context as _, ensure};
use waitfold_core::{Result, Span, text};
use waitfold_hosts as hosts;
use waitfold_hosts::install::{self, Report, Request};
use waitfold_hosts::setup::{DEFAULT_MAX_WAIT, Target};

use super::Context;
use crate::output::{self, exit};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  waitfold setup
  waitfold setup codex --project . --dry-run
  waitfold setup --remove

Exits 2 if a host could not be set up. The other hosts are set up all the same.")]
pub struct Args {
    /// The host to set up [default: all that are found]
    host: Option<String>,
    /// Write this project's config instead of the user's
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// The longest that one tool call may block
    #[arg(long, value_name = "DURATION", default_value_t = DEFAULT_MAX_WAIT)]
    max_wait: Span,
    /// Refuse a room member's edit while another member holds the turn (Codex and Claude Code); =false undoes it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    guard_edits: Option<bool>,
    /// Do not hold repeated polls in Codex, and leave its default waits alone; =false undoes it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    no_hold: Option<bool>,
    /// Let Claude Code use the waiting tools without asking; =false undoes it [default: ask, on a terminal]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    approve: Option<bool>,
    /// Show the changes as a diff, and make none
    #[arg(long)]
    dry_run: bool,
    /// Undo the set-up. The store is kept
    #[arg(long)]
    remove: bool,
}

pub fn run(args: &Args, context: &Context) -> Result<u8> {
    let host = context.host_name(args.host.as_deref()).map(hosts::find).transpose()?;
    let has_login = context.app.store.has_login_in_address();
    let advice = "a host's config must not hold a login: put it in a file, and add auth=FILE to the address";
    ensure(!has_login || args.remove, "--db", advice)?;
    let target = install::target(
        &context.app.env,
        context.app.store.log()?.location(),
        &context.binary()?,
        args.project.as_deref(),
        args.max_wait,
    )?;
    let holds = args.no_hold.map(|declines| !declines);
    let mut target = Target { guards_edits: args.guard_edits, approves: args.approve, holds, ..target };
    let has_person = context.output.is_text && std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    if has_person && args.approve.is_none() && !args.remove && !args.dry_run {
        target.approves = offer_approval(&install::unapproved(&target, host))?.then_some(true);
    }
    let report = install::run(&target, Request { host, is_removal: args.remove, is_dry_run: args.dry_run })?;
    context.output.show(&report, |report| describe(report, args));
    if context.output.is_text || output::is_quiet() {
        for failure in &report.failed {
            output::warn(failure);
        }
    }
    Ok(if report.failed.is_empty() { exit::OK } else { exit::ERROR })
}

/// Whether the user wants the waiting tools approved in `hosts`.
fn offer_approval(hosts: &[&str]) -> Result<bool> {
    if hosts.is_empty() {
        return Ok(false);
    }
    output::print_stderr(&format!(
        "Let {} use wait_for, signal and list_agents without asking? [y/N]",
        hosts.join(", ")
    ));
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).context(|| "cannot read the answer")?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

fn headline(report: &Report, args: &Args) -> String {
    let hosts = report.hosts.join(", ");
    let done = match args {
        _ if hosts.is_empty() => "nothing was changed".into(),
        _ if report.files.is_empty() => format!("nothing to change for {hosts}"),
        Args { dry_run: true, .. } => format!("a dry run, so nothing was changed. This would change for {hosts}"),
        Args { remove: true, .. } => format!("removed waitfold from {hosts}"),
        _ => format!("set up {hosts}"),
    };
    let failed: Vec<_> = report.failed.iter().map(|failure| failure.host).collect();
    match failed[..] {
        [] if hosts.is_empty() => "no host is set up".into(),
        [] => done,
        _ => format!("{done}; failed for {}", failed.join(", ")),
    }
}

fn describe(report: &Report, args: &Args) -> String {
    let mut lines = vec![headline(report, args)];
    for file in &report.files {
        lines.push(format!("  {:6} {}", file.action, file.path));
        lines.extend(file.diff.iter().flat_map(|diff| diff.lines()).map(Into::into));
    }
    lines.extend(report.backups.iter().map(|path| format!("  backup {path}")));
    lines.extend(report.next_steps.iter().map(|step| format!("next: {step}")));
    lines.iter().map(|line| text::readable(line) + "\n").collect()
}
