//! What a host must provide for its transcripts to be audited.

use std::collections::VecDeque;

use waitfold_core::audit::{Awaited, Request};

pub trait UsageFormat: Sync {
    /// The folders that hold transcripts, below the host's config folder.
    fn folders(&self) -> &'static [&'static str];

    /// Whether only this host writes such a line.
    fn recognises(&self, line: &[u8]) -> bool;

    fn reader(&self) -> Box<dyn UsageReader>;
}

/// Turns the lines of one transcript into requests.
pub trait UsageReader {
    /// Takes the next line, and returns a request that is now known to be complete.
    fn read(&mut self, line: &[u8]) -> serde_json::Result<Option<Request>>;

    /// The requests that were still open at the end of the file.
    fn finish(&mut self) -> Vec<Request> {
        Vec::new()
    }
}

/// What the latest ids of calls, commands or tasks stand for. It forgets old ids, so that its size is bounded.
#[derive(Default)]
pub(crate) struct Handles(VecDeque<(String, Awaited)>);

impl Handles {
    const KEPT: usize = 1024;

    pub fn insert(&mut self, id: &str, awaited: Awaited) {
        self.0.truncate(Self::KEPT - 1);
        self.0.push_front((id.into(), awaited));
    }

    pub fn get(&self, id: &str) -> Option<Awaited> {
        self.0.iter().find(|(known, _)| known == id).map(|(_, awaited)| awaited.clone())
    }
}

/// Whether `tool` is one of our MCP tools that wait, with whatever prefix the host gives it.
pub(crate) fn is_our_wait(tool: &str) -> bool {
    tool.contains("waitfold") && (tool.ends_with("wait_for") || tool.ends_with("wait_for_agent"))
}
