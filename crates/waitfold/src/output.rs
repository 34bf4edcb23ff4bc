//! What is printed, and the exit codes.

use std::fmt::Write as _;
use std::io::{IsTerminal, Write};

use serde::Serialize;
use serde_json::{Value, json};
use waitfold_core::outcome::{Card, Outcome, Status};
use waitfold_core::{Error, text};

pub mod exit {
    pub const OK: u8 = 0;
    pub const FAILED: u8 = 1;
    pub const ERROR: u8 = 2;
    pub const TIMED_OUT: u8 = 124;
    /// Plus the signal's number.
    pub const SIGNALLED: u8 = 128;
}

#[derive(Clone, Copy)]
pub struct Output {
    pub is_text: bool,
}

pub fn error_json(error: &Error) -> Value {
    json!({"status": Status::Error, "reason": error.to_string()})
}

/// A closed pipe is no reason to panic, and changes no exit code.
pub fn print(line: &str) {
    try_print(line);
}

/// Says whether anyone was there to take it.
pub fn try_print(line: &str) -> bool {
    std::io::stdout().lock().write_all([line, "\n"].concat().as_bytes()).is_ok()
}

pub fn warn(message: impl std::fmt::Display) {
    print_aside(&format!("waitfold: {}", text::printable(&message.to_string())));
}

/// A line on stderr, in one write, so that neither a kill nor another process can come between its parts.
pub fn print_aside(line: &str) {
    let _ = std::io::stderr().write_all([line, "\n"].concat().as_bytes());
}

impl Output {
    pub fn new(json: bool, text: bool) -> Self {
        Self { is_text: text || (!json && std::io::stdout().is_terminal()) }
    }

    /// Prints `value`, or for a person what `describe` makes of it.
    pub fn show<T: Serialize>(self, value: &T, describe: impl FnOnce(&T) -> String) {
        self.try_show(value, describe);
    }

    /// As `show`, and says whether anyone was there to take it.
    pub fn try_show<T: Serialize>(self, value: &T, describe: impl FnOnce(&T) -> String) -> bool {
        try_print(&if self.is_text {
            describe(value).trim_end().into()
        } else {
            serde_json::to_string(value).unwrap_or_default()
        })
    }

    pub fn error(self, error: &Error) -> u8 {
        if self.is_text {
            warn(error)
        } else {
            print(&error_json(error).to_string())
        }
        exit::ERROR
    }

    /// Help, the version, or a mistake in the arguments.
    pub fn usage(self, usage: &clap::Error) -> u8 {
        if !usage.use_stderr() {
            let _ = usage.print();
            return exit::OK;
        }
        // It quotes what was typed.
        let rendered: String = usage.to_string().lines().map(|line| text::printable(line) + "\n").collect();
        let _ = std::io::stderr().write_all(rendered.as_bytes());
        if !self.is_text {
            let cause =
                rendered.split("\nUsage:").next().unwrap_or_default().split("\nFor more").next().unwrap_or_default();
            self.error(&Error::new(
                cause.trim_start_matches("error: ").split_whitespace().collect::<Vec<_>>().join(" "),
            ));
        }
        exit::ERROR
    }
}

/// A value as plain text that cannot drive a terminal.
pub fn plain(value: &Value) -> String {
    text::printable(&value.as_str().map_or_else(|| value.to_string(), Into::into))
}

/// An object's fields, one to a line. A text of several lines goes below its name.
pub fn fields(value: &impl Serialize, indent: &str) -> String {
    let mut shown = String::new();
    for (name, value) in json!(value).as_object().into_iter().flatten() {
        let _ = match value.as_str().filter(|text| text.contains('\n')) {
            Some(lines) => writeln!(
                shown,
                "{indent}{name}:{}",
                lines.lines().map(|line| format!("\n{indent}  {}", text::printable(line))).collect::<String>()
            ),
            None => writeln!(shown, "{indent}{name}: {}", plain(value)),
        };
    }
    shown
}

/// Rows in aligned columns, the first being the heading.
pub fn table<const COLUMNS: usize>(rows: impl IntoIterator<Item = [String; COLUMNS]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| text::printable(&cell))).collect();
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; COLUMNS]| {
        row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>()
    };
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}

pub fn card_line(card: &Card) -> String {
    text::printable(&format!("{} {}: {}", card.kind, card.title(), card.state))
}

pub fn outcome(outcome: &Outcome) -> String {
    let status = outcome.status.name().replace('_', " ");
    let mut shown = format!("{status} after {}s: {}\n", outcome.elapsed_seconds, text::printable(&outcome.reason));
    for (mark, cards) in
        [('!', &outcome.triggered), ('✗', &outcome.failed), ('✓', &outcome.ready), ('…', &outcome.pending)]
    {
        for card in cards {
            let seen = waitfold_core::observation::Seen { cursor: None, last_observed_at: None, ..card.seen.clone() };
            let _ = write!(shown, "{mark} {}\n{}", card_line(card), fields(&seen, "    "));
        }
    }
    shown
}
