//! What happened to a condition, in words for a person.

use crate::condition::{Kind, file};
use crate::observation::{Observation, Readiness};

/// The signal that a shell reports with this exit code.
fn signal_name(exit_code: i32) -> Option<&'static str> {
    let is_linux = cfg!(target_os = "linux");
    Some(match exit_code.checked_sub(128)? {
        1 => "SIGHUP",
        2 => "SIGINT",
        3 => "SIGQUIT",
        4 => "SIGILL",
        5 => "SIGTRAP",
        6 => "SIGABRT",
        7 if is_linux => "SIGBUS",
        8 => "SIGFPE",
        9 => "SIGKILL",
        10 if is_linux => "SIGUSR1",
        10 => "SIGBUS",
        11 => "SIGSEGV",
        12 if is_linux => "SIGUSR2",
        13 => "SIGPIPE",
        14 => "SIGALRM",
        15 => "SIGTERM",
        24 => "SIGXCPU",
        25 => "SIGXFSZ",
        _ => return None,
    })
}

/// Such as "1" or "139 (SIGSEGV)".
pub fn exit_code(code: i32) -> String {
    signal_name(code).map_or_else(|| code.to_string(), |signal| format!("{code} ({signal})"))
}

/// Whether the line on a card can be the only reason why the condition failed.
fn has_failed_on_line(kind: &Kind, Observation { readiness, seen, .. }: &Observation) -> bool {
    let wants_more = matches!(kind, Kind::Job(job) if job.running || job.exit_code.is_some());
    *readiness == Readiness::Failed && seen.line.is_some() && seen.note.is_none() && !wants_more
}

/// The words that follow a condition's name, such as "exited 1".
pub fn predicate(kind: &Kind, observation: &Observation) -> String {
    let seen = &observation.seen;
    let state = observation.state_name();
    let is_ready = observation.readiness == Readiness::Ready;
    let has_failed = observation.readiness == Readiness::Failed;
    let plain = match (kind, &*state, seen.exit_code) {
        (Kind::Job(_), "killed", Some(code)) => {
            let by = signal_name(code).map(|signal| format!(" by {signal}")).unwrap_or_default();
            return format!("was killed{by} (exit code {code})");
        }
        (Kind::Job(_) | Kind::Agent(_), "stalled", _) => "has stalled",
        (Kind::Job(_) | Kind::Agent(_), "lost" | "aborted", _) => return format!("was {state}"),
        (Kind::Job(_) | Kind::Command(_), _, None | Some(0)) if has_failed_on_line(kind, observation) => {
            "printed a line that means failure"
        }
        (Kind::Job(job), _, Some(0)) if has_failed && job.wants_line() && seen.line.is_none() => {
            "exited 0 without printing the line"
        }
        (Kind::Job(_) | Kind::Command(_), _, Some(0)) if has_failed => "exited 0, but does not meet the condition",
        (Kind::Job(_) | Kind::Command(_), _, Some(code)) => return format!("exited {}", exit_code(code)),
        (Kind::Job(_) | Kind::Command(_), ..) if seen.line.is_some() && is_ready => "printed the line",
        (Kind::Job(_), ..) if has_failed => "failed",
        (Kind::File(_), ..) if seen.line.is_some() && has_failed => "has a line that means failure",
        (Kind::File(file), ..) if is_ready => match file.event() {
            file::Event::Exists => "exists",
            file::Event::Missing => "is gone",
            file::Event::Changed => "has changed",
            file::Event::Contains => "has the line",
        },
        (Kind::Process(_), ..) if is_ready => "is gone",
        (Kind::Tcp(tcp), ..) if is_ready && tcp.missing => "is closed",
        (Kind::Tcp(_), ..) if is_ready => "accepts connections",
        (Kind::Http(_), ..) if is_ready && let Some(code) = seen.status_code => return format!("answered {code}"),
        (Kind::Signal(_), ..) if observation.is_resolved() => return format!("was sent as {state}"),
        (Kind::Agent(_), "stopped", _) if has_failed => "has stopped, but its report is out of date",
        (Kind::Agent(_), "stopped", _) => "has stopped",
        (Kind::Turn(_), "your_turn", _) => "is yours",
        (_, "error", _) => "ended in an error",
        (_, "failed" | "passed" | "succeeded", _) => &state,
        (_, "unobserved", _) => "was not found",
        _ => return format!("is {}", state.replace('_', " ")),
    };
    plain.into()
}
