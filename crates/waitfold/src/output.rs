//! What is printed, and the exit codes.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use serde_json::{Value, json};
use waitfold_core::observation::Seen;
use waitfold_core::outcome::{Card, Outcome, Status};
use waitfold_core::{Error, text};
use waitfold_sys::platform;

pub mod exit {
    pub const OK: u8 = 0;
    pub const FAILED: u8 = 1;
    pub const ERROR: u8 = 2;
    pub const INTERRUPTED: u8 = 3;
    pub const TIMED_OUT: u8 = 124;
    /// A process ended by a signal exits with this plus the signal's number.
    pub const SIGNALLED: u8 = 128;
}

#[derive(Clone, Copy)]
pub struct Output {
    pub is_text: bool,
    uses_stderr: bool,
}

static IS_QUIET: AtomicBool = AtomicBool::new(false);

/// From now on, results are dropped and errors go to stderr.
pub fn be_quiet() {
    IS_QUIET.store(true, Ordering::Relaxed);
}

pub fn is_quiet() -> bool {
    IS_QUIET.load(Ordering::Relaxed)
}

pub fn error_json(error: &Error) -> Value {
    json!({"status": Status::Error, "reason": error.to_string()})
}

/// The first write to stdout that failed.
static FAILED_WRITE: OnceLock<io::Error> = OnceLock::new();

/// Stdout, unbuffered. It remembers a failure for [`exit_code`], so no command has to report one.
pub struct Stdout;

impl Stdout {
    /// Runs `write`, unless an earlier write has failed: output with a gap would look complete.
    fn attempt(write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        if let Some(cause) = FAILED_WRITE.get() {
            return Err(cause.kind().into());
        }
        let written = if platform::is_stdout_closed() {
            Err(io::Error::other("it is closed"))
        } else {
            write().and_then(|()| io::stdout().flush())
        };
        written.map_err(|cause| FAILED_WRITE.get_or_init(|| cause).kind().into())
    }

    /// Whether a write has failed, even for a closed pipe.
    pub fn has_failed() -> bool {
        FAILED_WRITE.get().is_some()
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if is_quiet() {
            return Ok(bytes.len());
        }
        Self::attempt(|| io::stdout().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Why stdout could not be written. A closed pipe is no error, since its reader has all that it wants.
pub fn failure() -> Option<Error> {
    let cause = FAILED_WRITE.get().filter(|cause| cause.kind() != ErrorKind::BrokenPipe)?;
    Some(Error::new(format_args!("cannot write to stdout: {cause}")))
}

/// A command's own exit code, unless its output was lost.
pub fn exit_code(own: u8) -> u8 {
    let Some(error) = failure() else { return own };
    warn(error);
    exit::ERROR
}

pub fn print(line: &str) {
    try_print(line);
}

/// Prints a line, and returns whether it was written.
pub fn try_print(line: &str) -> bool {
    Stdout.write_all([line, "\n"].concat().as_bytes()).is_ok()
}

pub fn warn(message: impl std::fmt::Display) {
    print_stderr(&format!("waitfold: {}", text::printable(&message.to_string())));
}

/// A line on stderr, in one write, so that neither a kill nor another process can come between its parts.
pub fn print_stderr(line: &str) {
    let _ = std::io::stderr().write_all([line, "\n"].concat().as_bytes());
}

impl Output {
    pub fn new(json: bool, text: bool) -> Self {
        Self { is_text: text || (!json && std::io::stdout().is_terminal()), uses_stderr: false }
    }

    /// Prints results and errors to stderr, which leaves stdout to another program.
    pub fn to_stderr(self) -> Output {
        Self { uses_stderr: true, ..self }
    }

    fn try_print(self, line: &str) -> bool {
        match self.uses_stderr {
            true => is_quiet() || std::io::stderr().write_all([line, "\n"].concat().as_bytes()).is_ok(),
            false => try_print(line),
        }
    }

    /// Prints `value`, or for a person what `describe` makes of it.
    pub fn show<T: Serialize>(self, value: &T, describe: impl FnOnce(&T) -> String) {
        self.try_show(value, describe);
    }

    /// As `show`, and says whether it was written.
    pub fn try_show<T: Serialize>(self, value: &T, describe: impl FnOnce(&T) -> String) -> bool {
        self.try_print(&if self.is_text { describe(value).trim_end().into() } else { json!(value).to_string() })
    }

    pub fn error(self, error: &Error) -> u8 {
        if self.is_text || is_quiet() || !self.try_print(&error_json(error).to_string()) {
            warn(error);
        }
        exit::ERROR
    }

    /// Help, the version, or a mistake in the arguments.
    pub fn usage(self, usage: &clap::Error) -> u8 {
        if !usage.use_stderr() {
            // `exit_code` reports a failure.
            let _ = Stdout::attempt(|| usage.print());
            return exit::OK;
        }
        // Escape the message, since it quotes what was typed.
        let rendered: String = usage.to_string().lines().map(|line| text::printable(line) + "\n").collect();
        let _ = std::io::stderr().write_all(rendered.as_bytes());
        if !self.is_text {
            print(&error_json(&usage_error(usage)).to_string());
        }
        exit::ERROR
    }
}

/// A mistake in the arguments, on one line and without the usage.
pub fn usage_error(usage: &clap::Error) -> Error {
    let rendered = usage.to_string();
    let cause = rendered.split("\nUsage:").next().unwrap_or_default().split("\nFor more").next().unwrap_or_default();
    let words: Vec<_> = cause.trim_start_matches("error: ").split_whitespace().collect();
    Error::new(text::printable(&words.join(" ")))
}

/// A program's output, made unable to drive a terminal.
pub fn printable_lines(output: &str) -> String {
    output.lines().map(text::readable).collect::<Vec<_>>().join("\n")
}

/// A value as plain text that cannot drive a terminal.
pub fn plain(value: &Value) -> String {
    text::readable(&value.as_str().map_or_else(|| value.to_string(), Into::into))
}

/// An object's fields, one to a line. A text of several lines goes below its name.
pub fn fields(value: &impl Serialize, indent: &str) -> String {
    let mut shown = String::new();
    for (name, value) in json!(value).as_object().into_iter().flatten() {
        match value.as_str().filter(|text| text.contains('\n')) {
            Some(lines) => {
                shown += &format!("{indent}{name}:\n");
                for line in lines.lines() {
                    shown += &format!("{indent}  {}\n", text::readable(line));
                }
            }
            None => shown += &format!("{indent}{name}: {}\n", plain(value)),
        }
    }
    shown
}

/// Rows in aligned columns, the first being the heading.
pub fn table<const COLUMNS: usize>(rows: impl IntoIterator<Item = [String; COLUMNS]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| text::readable(&cell))).collect();
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; COLUMNS]| {
        row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>()
    };
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}

fn card_name(card: &Card) -> String {
    text::readable(&format!("{} {}", card.kind, card.title()))
}

/// Such as "job test exited 1".
pub fn card_line(card: &Card) -> String {
    format!("{} {}", card_name(card), text::printable(&card.happened))
}

/// What a card has besides its line.
fn card_details(Card { seen, .. }: &Card) -> String {
    let rest = Seen {
        exit_code: None,
        seconds: None,
        age_seconds: None,
        cursor: None,
        last_observed_at: None,
        ..seen.clone()
    };
    let times = [("ran for", seen.seconds), ("age", seen.age_seconds.map(|age| age as f64))];
    let mut shown = fields(&rest, "    ");
    for (name, seconds) in times {
        shown.extend(seconds.map(|seconds| format!("    {name}: {}\n", duration(seconds))));
    }
    shown
}

/// Such as "1.5s", "4m30s" or "2h05m".
pub fn duration(seconds: f64) -> String {
    match seconds as u64 {
        0..60 => format!("{}s", (seconds * 10.0).round() / 10.0),
        whole @ 60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        whole => format!("{}h{:02}m", whole / 3600, whole / 60 % 60),
    }
}

/// What happened, on one line.
fn headline(outcome: &Outcome) -> String {
    let first = |cards: &[Card], describe: fn(&Card) -> String, rest: &str| match cards {
        [] => None,
        [card] => Some(describe(card)),
        [card, others @ ..] => Some(format!("{}, and {} more{rest}", describe(card), others.len())),
    };
    let reason = text::readable(&outcome.reason);
    let progress = outcome.progress;
    match outcome.status {
        Status::Matched => match &outcome.ready[..] {
            [card] => card_line(card),
            _ => format!("{} of {} conditions are met", progress.ready, progress.total),
        },
        Status::Failed => first(&outcome.failed, card_line, " failed").unwrap_or(format!("failed: {reason}")),
        Status::Interrupted => format!("interrupted: {}", first(&outcome.triggered, card_line, "").unwrap_or(reason)),
        Status::TimedOut => {
            let pending = first(&outcome.pending, card_name, "").map(|names| format!(" waiting for {names}"));
            format!("timed out after {}{}", duration(outcome.elapsed_seconds), pending.unwrap_or_default())
        }
        Status::Error | Status::Pending | Status::Cancelled => format!("{}: {reason}", outcome.status.name()),
    }
}

pub fn outcome(outcome: &Outcome) -> String {
    let headline = headline(outcome);
    let groups = [('!', &outcome.triggered), ('✗', &outcome.failed), ('✓', &outcome.ready), ('…', &outcome.pending)];
    let cards: Vec<_> = groups.iter().flat_map(|(mark, cards)| cards.iter().map(move |card| (mark, card))).collect();
    let mut shown = format!("{headline}\n");
    for (mark, card) in &cards {
        let line = card_line(card);
        let is_said = (line == headline && std::ptr::eq(*card, cards[0].1))
            || (cards.len() == 1 && outcome.status == Status::Error);
        if !is_said {
            shown += &format!("{mark} {line}\n");
        }
        shown += &card_details(card);
    }
    if let Some(id) = outcome.continue_wait.as_ref().and_then(|request| request.unchanged_id()) {
        match outcome.status {
            Status::TimedOut => shown += &format!("To wait longer: waitfold wait --resume {id} --timeout 10m\n"),
            _ => shown += &format!("To wait for the rest: waitfold wait --resume {id}\n"),
        }
    }
    shown
}
