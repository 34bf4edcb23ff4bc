//! What one command does during a hold, and when that is news.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Release;

/// A command that neither writes nor computes for this long has paused.
const PAUSE: Duration = Duration::from_secs(2);
/// A gap this long is more than the one between two rounds of a watcher that prints its status again and again.
const SILENCE: Duration = Duration::from_secs(4);
/// The same, for a command that has printed its status through several polls.
const LONG_SILENCE: Duration = Duration::from_secs(11);
/// Work that lasts this long is more than one round of such a watcher.
const STEADY_WORK: Duration = Duration::from_secs(3);
/// Less processor time than this between two looks is a timer or a loop that sleeps.
const BUSY: Duration = Duration::from_millis(30);

/// One look at the processes of one command.
#[derive(Clone, Debug, Default)]
pub struct Command {
    /// It is known not to be one that the model polled.
    pub is_bystander: bool,
    pub processor_time: Duration,
    pub bytes_written: u64,
    pub reads_terminal: bool,
    /// The sockets on which it listens.
    pub listeners: BTreeSet<u64>,
}

/// Follows one command from look to look. Its times count from the beginning of the hold.
#[derive(Debug)]
pub(super) struct Watch {
    previous: Command,
    /// The last stretch of activity with no pause in it.
    active_from: Duration,
    active_until: Duration,
    has_written: bool,
    /// Its first write ended a silence.
    broke_silence: bool,
    silence: Duration,
}

impl Watch {
    /// `polls_with_output` counts the last polls in a row that returned anything.
    pub fn new(first: Command, now: Duration, polls_with_output: usize) -> Self {
        Self {
            previous: first,
            active_from: now,
            active_until: now,
            has_written: polls_with_output > 0,
            broke_silence: false,
            silence: if polls_with_output > 1 { LONG_SILENCE } else { SILENCE },
        }
    }

    pub fn judge(&mut self, now: Duration, command: &Command) -> Option<Release> {
        let previous = std::mem::replace(&mut self.previous, command.clone());
        if command.reads_terminal && !(command.is_bystander && previous.reads_terminal) {
            return Some(Release::Question);
        }
        if !command.listeners.is_subset(&previous.listeners) {
            return Some(Release::Listening);
        }
        // The model's next poll would not show a bystander's output.
        if command.is_bystander {
            return None;
        }
        let idle = now.saturating_sub(self.active_until);
        let writes = command.bytes_written > previous.bytes_written;
        if writes || command.processor_time.saturating_sub(previous.processor_time) >= BUSY {
            if idle >= PAUSE {
                self.active_from = now;
            }
            self.active_until = now;
            self.broke_silence |= writes && !self.has_written;
            self.has_written |= writes;
            return None;
        }
        // The output itself cannot be read during a hold. A ready line or a prompt is a write with a pause after it.
        let was_steady = self.active_until.saturating_sub(self.active_from) >= STEADY_WORK;
        let least_idle = if self.broke_silence || was_steady { PAUSE } else { self.silence };
        (self.has_written && idle >= least_idle).then_some(Release::Paused)
    }
}
