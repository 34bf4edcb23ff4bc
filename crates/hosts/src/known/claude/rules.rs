//! Lets Claude Code's permission rules see the commands that waitfold is to run.
//!
//! It cannot be asked about a command, but it judges every part of a line, even a part that can never run.

use waitfold_core::jobs::wrapped;

use crate::payload::Payload;

const NEVER: &str = "true || ";
/// A preamble is looked for up to this many semicolons into a line.
const LONGEST_PREAMBLE: usize = 64;

/// The text to put before `line`. It names each wrapped command in a branch that the shell never takes.
pub fn preamble(line: &str) -> String {
    wrapped::find(line).commands.iter().map(|command| format!("{NEVER}{}; ", command.line())).collect()
}

/// The line as the model wrote it.
pub fn without_preamble(line: &str) -> &str {
    let ends = line.match_indices("; ").take(if line.starts_with(NEVER) { LONGEST_PREAMBLE } else { 0 });
    let mut parts = ends.map(|(place, mark)| line.split_at(place + mark.len()));
    parts.find(|(before, rest)| *before == preamble(rest)).map_or(line, |(_, rest)| rest)
}

/// Whether this hook comes before a line that wraps a command which the rules cannot be shown.
pub fn needs_question(payload: &Payload<'_>) -> bool {
    match payload.line_for(&["PowerShell"]) {
        // The preamble is not in its syntax, and its backslashes escape nothing.
        Some(line) => !wrapped::find(&line.replace('\\', "/")).is_empty(),
        None => payload.shell_line().is_some_and(|line| wrapped::find(line).is_unclear),
    }
}
