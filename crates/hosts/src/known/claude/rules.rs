//! Lets Claude Code's permission rules see the commands under `waitfold run`.
//!
//! It cannot be asked about a command, but it judges every part of a line, even a part that can never run.

use waitfold_core::jobs::wrapped;

/// The text to put before `line`. It names each wrapped command in a branch that the shell never takes.
pub fn preamble(line: &str) -> String {
    wrapped::commands(line).iter().map(|command| format!("true || {}; ", command.line())).collect()
}
