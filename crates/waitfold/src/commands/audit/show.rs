//! An audit as text: a summary and bars for each host.

use waitfold_core::audit::{CACHED_PRICE, Group, HostReport, Kind, OUTPUT_PRICE, Subject, Totals};
use waitfold_core::text;
use waitfold_hosts::audit::Report;

const LABEL_WIDTH: usize = 24;
const BAR_WIDTH: usize = 20;
const SHOWN_ROWS: usize = 5;
const SHOWN_WEEKS: usize = 8;

pub fn report(report: &Report) -> String {
    let period = report.since.map(|since| format!(" since {}", since.strftime("%F"))).unwrap_or_default();
    let mut lines: Vec<_> = report.hosts.iter().flat_map(|host| host_lines(host, &period)).collect();
    if report.hosts.is_empty() {
        lines.push(format!("Found no requests{period} in:"));
        lines.extend(report.searched.iter().map(|path| format!("  {}", path.display())));
    } else {
        lines.push("Bars are shares of input tokens: of all, or for a period, of that period's.".into());
        lines.push("Requests and tokens are the hosts' own counts.".into());
        lines.push(format!("Cost is an estimate: cached input at {CACHED_PRICE} times the price of fresh input,"));
        lines.push(format!("and output at {OUTPUT_PRICE} times. It is not a bill."));
    }
    for problem in report.problems.iter().take(SHOWN_ROWS) {
        lines.push(format!("! {}: {}", problem.path, problem.problem));
    }
    if report.problems.len() > SHOWN_ROWS {
        lines.push(format!("! and {} more, which --json lists", report.problems.len() - SHOWN_ROWS));
    }
    lines.iter().map(|line| text::printable(line) + "\n").collect()
}

fn host_lines(report: &HostReport, period: &str) -> Vec<String> {
    let HostReport { host, sessions, totals: all, .. } = report;
    let share = percent(all.waiting_input_tokens, all.input_tokens);
    let sessions = counted(*sessions, "session");
    let of = |part: u64, whole: u64| format!("{} of {}", short(part), short(whole));
    let mut lines = vec![
        format!("{host}: {share} of input went on waiting, in {sessions}{period}"),
        String::new(),
        format!(
            "  requests        {:>6}  {}",
            percent(all.waiting_requests, all.requests),
            of(all.waiting_requests, all.requests)
        ),
        format!("  input tokens    {share:>6}  {}", of(all.waiting_input_tokens, all.input_tokens)),
        format!("  estimated cost  {:>6}", percent(all.waiting_estimated_cost, all.estimated_cost)),
    ];
    let mut section = |title: &str, rows: Vec<String>| {
        if all.waiting_requests > 0 && !rows.is_empty() {
            lines.extend([String::new(), format!("  {title}")]);
            lines.extend(rows);
        }
    };
    section("How it waited", parts(&report.by_kind, all, |kind| kind_label(*kind)));
    section("What for (judged by the commands' names)", parts(&report.by_subject, all, |name| subject_label(*name)));
    section("Worst commands", parts(&report.worst_commands, all, String::as_str));
    let weeks = &report.by_week[report.by_week.len().saturating_sub(SHOWN_WEEKS)..];
    let title = if weeks.len() < report.by_week.len() { "The latest weeks" } else { "By week" };
    section(title, weeks.iter().map(|week| period_row(&week.name, &week.totals)).collect());
    if let Some(setup) = &report.setup {
        let rows = vec![period_row("before", &setup.before), period_row("after", &setup.after)];
        section(&format!("Around setup on {} (the work differs too)", setup.at.strftime("%F")), rows);
    }
    lines.push(String::new());
    lines
}

/// The largest groups, each as a share of all the host's input.
fn parts<Name>(groups: &[Group<Name>], all: &Totals, label: impl Fn(&Name) -> &str) -> Vec<String> {
    groups.iter().take(SHOWN_ROWS).map(|group| row(label(&group.name), &group.totals, all.input_tokens)).collect()
}

/// A period's waiting, as a share of that period's input.
fn period_row(label: &str, totals: &Totals) -> String {
    if totals.requests == 0 {
        return format!("    {label:LABEL_WIDTH$} no requests");
    }
    row(label, totals, totals.input_tokens)
}

fn row(label: &str, totals: &Totals, whole: u64) -> String {
    let part = totals.waiting_input_tokens;
    let label = text::head(label, LABEL_WIDTH - 1);
    let waits = counted(totals.waiting_requests, "wait");
    format!(
        "    {label:LABEL_WIDTH$} {:BAR_WIDTH$} {:>6} {:>7}  {waits}",
        bar(part, whole),
        percent(part, whole),
        short(part)
    )
}

fn bar(part: u64, whole: u64) -> String {
    let eighths = (fraction(part, whole) * (BAR_WIDTH * 8) as f64).ceil() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

fn fraction(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * fraction(part, whole))
}

fn short(number: u64) -> String {
    match number {
        ..10_000 => number.to_string(),
        10_000..1_000_000 => format!("{:.1}k", number as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1}M", number as f64 / 1e6),
        _ => format!("{:.2}B", number as f64 / 1e9),
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", short(count), if count == 1 { "" } else { "s" })
}

fn kind_label(kind: Kind) -> &'static str {
    match kind {
        Kind::CommandPoll => "polling a command",
        Kind::ScriptPoll => "polling a script",
        Kind::TaskPoll => "polling a task",
        Kind::AgentWait => "waiting on subagents",
        Kind::Sleep => "sleeping",
        Kind::Watcher => "starting a watcher",
        Kind::Waitfold => "calling waitfold",
    }
}

fn subject_label(subject: Subject) -> &'static str {
    match subject {
        Subject::Server => "servers",
        Subject::Ci => "CI",
        Subject::Agent => "other agents",
        Subject::Remote => "other machines",
        Subject::Container => "containers",
        Subject::Build => "builds and tests",
        Subject::Git => "git and gh",
        Subject::Other => "other commands",
        Subject::Time => "time to pass",
        Subject::Unknown => "not known",
    }
}
