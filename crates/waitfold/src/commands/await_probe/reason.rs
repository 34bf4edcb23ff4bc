//! Why the wait ended, in the form that scripts written for ct-await look for.

use jiff::Timestamp;
use waitfold_core::condition::command::Command;
use waitfold_core::observation::Seen;
use waitfold_core::outcome::{Outcome, Status};
use waitfold_core::pacing::Tries;
use waitfold_core::{span, text};

use super::Args;

const QUOTED_CHARACTERS: usize = 160;

pub fn of(outcome: &Outcome, tries: Tries, args: &Args) -> String {
    let runs = tries.begun;
    let last_seen = outcome.pending.first().and_then(|card| last_output(&card.seen));
    let last_seen = last_seen.map(|words| format!("; last probe: {words}")).unwrap_or_default();
    text::printable(&match outcome.status {
        Status::Matched => format!("condition established after {}s ({runs} run(s))", outcome.elapsed_seconds as u64),
        Status::Failed => {
            format!("--err-match '{}' matched on probe run {runs}", args.err_match.as_deref().unwrap_or_default())
        }
        Status::Cancelled => format!("interrupted: {} ({runs} probe run(s)){last_seen}", outcome.reason),
        _ => timeout(tries, args) + &last_seen,
    })
}

fn timeout(Tries { begun, cut_short, running_since }: Tries, args: &Args) -> String {
    let mut reason = format!("timed out after {}", args.timeout.map(|span| span.to_string()).unwrap_or_default());
    reason += &match running_since {
        Some(since) => {
            let age = span::rounded_seconds(span::between(since, Timestamp::now()));
            format!(": probe run {begun} was still running at the deadline (it had run {age}s)")
        }
        None => format!(" ({begun} probe run(s))"),
    };
    if let Some(limit) = args.probe_timeout.filter(|_| cut_short > 0) {
        reason += &format!("; {cut_short} run(s) cut short by --probe-timeout {limit}");
    }
    reason
}

/// The last line that a program printed, or what a built-in probe found.
fn last_output(seen: &Seen) -> Option<String> {
    let printed = [&seen.stderr, &seen.stdout].into_iter().find_map(|output| output.lines().last());
    let status = seen.status_code.map(|code| format!("HTTP {code}"));
    let found: Vec<_> = [&status, &seen.note, &seen.error].into_iter().flatten().map(String::as_str).collect();
    let words = printed.map_or_else(|| found.join(", "), |line| line.trim().into());
    (!words.is_empty() && words != Command::STILL_RUNNING).then(|| text::head(&words, QUOTED_CHARACTERS).into())
}
