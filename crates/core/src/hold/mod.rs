//! The hold: whether to delay the model request that follows a fruitless poll of a command, and for how long.

mod news;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::Duration;

pub const LONGEST: Duration = Duration::from_secs(120);
const SHORTEST: Duration = Duration::from_secs(20);
/// The limit where a question, a ready server or a typed message could go unnoticed.
const LONGEST_UNSEEN: Duration = Duration::from_secs(10);
/// A command that neither writes nor computes for this long has paused.
const PAUSE: Duration = Duration::from_secs(2);
/// Work that lasts this long is more than one round of a watcher that prints its status again and again.
const STEADY_WORK: Duration = Duration::from_secs(3);
/// Less processor time than this between two looks is a timer or a loop that sleeps.
const BUSY: Duration = Duration::from_millis(30);

/// The polls that a model has just made, with no other call between them. The command still runs.
#[derive(Clone, Debug, Default)]
pub struct Polls {
    /// What the command printed at its start, if the polls came straight after that.
    pub start: Option<String>,
    /// What each poll returned.
    pub outputs: Vec<String>,
    /// The time since that start, or else since the first poll.
    pub waited: Duration,
}

/// One look at an agent's running commands.
#[derive(Clone, Debug, Default)]
pub struct Look {
    pub processor_time: Duration,
    pub bytes_written: u64,
    pub reads_terminal: bool,
    /// The sockets on which they listen.
    pub listeners: BTreeSet<u64>,
    pub are_all_servers: bool,
}

/// Why a hold ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    Ended,
    Question,
    Listening,
    Paused,
    Typed,
    Report,
    TimeUp,
}

impl Release {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Ended => "a command ended",
            Self::Question => "a command waited for input",
            Self::Listening => "a command was listening",
            Self::Paused => "a command wrote something and paused",
            Self::Typed => "you typed",
            Self::Report => "a worker reported",
            Self::TimeUp => "its time was up",
        }
    }
}

/// A hold in progress. Its times count from its beginning.
#[derive(Debug)]
pub struct Hold {
    limit: Duration,
    /// How long a command must have worked for its pause to be news.
    least_work: Duration,
    previous: Option<Look>,
    work: Option<Work>,
}

/// A stretch of activity with no pause in it.
#[derive(Clone, Copy, Debug)]
struct Work {
    from: Duration,
    until: Duration,
    has_written: bool,
}

impl Hold {
    /// Nothing if the model should see the last poll's result at once.
    pub fn after(polls: &Polls) -> Option<Self> {
        let (last, earlier) = polls.outputs.split_last()?;
        // A model that comes back from other work for one look usually goes on with that work.
        let previous = earlier.last().or(polls.start.as_ref())?;
        let was_silent = polls.start.iter().chain(earlier).all(|output| output.trim().is_empty());
        let is_silent = last.trim().is_empty();
        if (was_silent && !is_silent) || news::is_news(last, previous) {
            return None;
        }
        Some(Self {
            limit: polls.waited.saturating_mul(2).clamp(SHORTEST, LONGEST),
            least_work: if was_silent { Duration::ZERO } else { STEADY_WORK },
            previous: None,
            work: None,
        })
    }

    /// Keeps the hold short, because something that should end it cannot be seen.
    pub fn shorten(&mut self) {
        self.limit = self.limit.min(LONGEST_UNSEEN);
    }

    /// Takes a look at the commands, which is `None` if their processes cannot be seen.
    pub fn check(&mut self, now: Duration, look: Option<Look>) -> Option<Release> {
        let limit = if look.is_some() { self.limit } else { self.limit.min(LONGEST_UNSEEN) };
        look.and_then(|look| self.judge(now, look)).or((now >= limit).then_some(Release::TimeUp))
    }

    fn judge(&mut self, now: Duration, look: Look) -> Option<Release> {
        if look.reads_terminal {
            return Some(Release::Question);
        }
        if look.are_all_servers {
            return Some(Release::Listening);
        }
        let previous = self.previous.replace(look.clone())?;
        if !look.listeners.is_subset(&previous.listeners) {
            return Some(Release::Listening);
        }
        let has_written = look.bytes_written > previous.bytes_written;
        if has_written || look.processor_time.saturating_sub(previous.processor_time) >= BUSY {
            let work = self.work.get_or_insert(Work { from: now, until: now, has_written });
            work.until = now;
            work.has_written |= has_written;
            return None;
        }
        // The output itself cannot be read during a hold. A ready line or a prompt is a write with a pause after it.
        let work = self.work.take_if(|work| now.saturating_sub(work.until) >= PAUSE)?;
        (work.has_written && work.until.saturating_sub(work.from) >= self.least_work).then_some(Release::Paused)
    }
}
