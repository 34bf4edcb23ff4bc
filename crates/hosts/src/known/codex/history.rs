//! `history.jsonl`, which gets a line as soon as a person sends a prompt. No hook fires until the current call has ended.

use std::path::Path;

use jiff::Timestamp;

use crate::host::PromptHistory;
use crate::lines::Transcript;

const FILE: &str = "history.jsonl";
const RECENT_BYTES: u64 = 256 << 10;

pub struct History {
    transcript: Transcript,
    session: String,
}

impl History {
    pub fn from_now(session: &str, home: &Path) -> Self {
        Self { transcript: Transcript::from_end(&home.join(FILE)), session: session.into() }
    }

    /// Also reads the last prompts that were sent before now.
    pub fn recent(session: &str, home: &Path) -> Self {
        Self { transcript: Transcript::near_end(&home.join(FILE), RECENT_BYTES), session: session.into() }
    }
}

impl PromptHistory for History {
    fn has_new_prompt(&mut self, since: Timestamp) -> bool {
        let mut is_found = false;
        // Codex rewrites the file to trim it, and old lines are then read again.
        self.transcript.read(&[&self.session], |prompt| {
            let is_new = prompt["ts"].as_i64().is_some_and(|second| second >= since.as_second());
            is_found |= is_new && prompt["session_id"] == self.session;
        });
        is_found
    }

    fn path(&self) -> &Path {
        &self.transcript.path
    }
}
