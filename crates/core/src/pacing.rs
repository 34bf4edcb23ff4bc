//! Counts a probe's tries, and decides when a change to its files should trigger an early retry.

use std::time::Duration;

const SHORTEST_REST: Duration = Duration::from_millis(50);
/// If the files change during this many runs in a row, and never between runs, the probe itself is writing them.
const RUNS_THAT_SHOW_A_WRITER: u32 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tries {
    pub begun: u32,
    /// The tries that reached their `probe_timeout`.
    pub cut_short: u32,
    /// When the current try began.
    pub running_since: Option<jiff::Timestamp>,
}

/// The shortest pause after a run that took this long. It grows with the attempts, so that a busy file soon costs at
/// most a tenth of a core.
pub fn rest(took: Duration, attempts: u32) -> Duration {
    took.saturating_mul(attempts.min(9)).max(SHORTEST_REST)
}

/// Tells outside changes from a probe's own writes, which must not rerun it for ever. File states are fingerprints.
#[derive(Debug, Default)]
pub struct Inputs {
    /// The state that the probe is taken to have seen.
    seen: u64,
    after_last_run: u64,
    runs_with_changes: u32,
}

impl Inputs {
    pub fn note_run(&mut self, before: u64, after: u64) {
        if before != self.after_last_run || before == after {
            self.runs_with_changes = 0;
        }
        self.runs_with_changes = self.runs_with_changes.saturating_add((before != after).into());
        self.seen = if self.runs_with_changes < RUNS_THAT_SHOW_A_WRITER { before } else { after };
        self.after_last_run = after;
    }

    pub fn is_news(&self, state: u64) -> bool {
        state != self.seen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_costly_probe_rests_longer_the_more_often_it_has_run() {
        let millis = |took, attempts| rest(Duration::from_millis(took), attempts).as_millis();
        assert_eq!([millis(2, 100), millis(100, 1), millis(100, 100)], [50, 100, 900]);
    }

    #[test]
    fn a_change_during_a_run_is_news_unless_the_probe_keeps_making_it() {
        let mut inputs = Inputs::default();
        for (before, after, is_news) in
            [(1, 1, false), (1, 2, true), (2, 3, false), (3, 4, false), (5, 6, true), (7, 8, true), (8, 8, false)]
        {
            inputs.note_run(before, after);
            assert_eq!(inputs.is_news(after), is_news, "{before} to {after}");
            assert!(inputs.is_news(after + 1));
        }
    }
}
