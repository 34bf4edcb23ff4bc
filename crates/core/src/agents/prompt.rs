//! A shell command at a permission prompt. No host tells of the user's approval, but the command's process shows it.

use serde::{Deserialize, Serialize};

use crate::text;

/// How much of a command is compared.
const MOST_LETTERS: usize = 128;

/// A command may hold secrets, so all that is kept of it is a fingerprint too short to give one away.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptedCommand {
    /// When the prompt opened, on the clock that dates the starts of processes.
    pub since: u64,
    letters: usize,
    fingerprint: u64,
}

/// A host quotes the command for its shell, which changes all but the letters and digits.
fn letters_of(line: &str) -> impl Iterator<Item = u8> {
    line.bytes().filter(u8::is_ascii_alphanumeric)
}

fn fingerprint(letters: &[u8]) -> u64 {
    text::fingerprint(letters) & 0xff_ffff
}

impl PromptedCommand {
    pub fn new(line: &str, since: u64) -> Self {
        let letters: Vec<_> = letters_of(line).take(MOST_LETTERS).collect();
        Self { since, letters: letters.len(), fingerprint: fingerprint(&letters) }
    }

    /// Whether the command is among the arguments of a process.
    pub fn is_in(&self, argv: &[String]) -> bool {
        let letters: Vec<_> = argv.iter().flat_map(|word| letters_of(word)).collect();
        self.letters > 0 && letters.windows(self.letters).any(|part| fingerprint(part) == self.fingerprint)
    }
}
