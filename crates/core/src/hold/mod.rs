//! The hold: whether to delay the model request that follows a fruitless poll of a command or a worker, and for how long.

mod command;
mod news;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

pub use self::command::Command;
use self::command::Watch;

pub const LONGEST: Duration = Duration::from_secs(120);
const SHORTEST: Duration = Duration::from_secs(20);
/// The limit where a question, a ready server or a typed message could go unnoticed.
const LONGEST_UNSEEN: Duration = Duration::from_secs(10);
/// A wait for workers and its hold together stay within the five minutes for which a prompt is cached.
const LONGEST_FOR_WORKERS: Duration = Duration::from_secs(240);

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

/// One look at an agent's running commands, each under a name that it keeps.
pub type Look = BTreeMap<String, Command>;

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
    /// How many of the last polls in a row returned anything.
    polls_with_output: usize,
    watches: BTreeMap<String, Watch>,
}

impl Hold {
    /// Nothing if the model should see the last poll's result at once.
    pub fn after(polls: &Polls) -> Option<Self> {
        let (last, earlier) = polls.outputs.split_last()?;
        // A model that comes back from other work for one look usually goes on with that work.
        let previous = earlier.last().or(polls.start.as_ref())?;
        let limit = polls.waited.saturating_mul(2).clamp(SHORTEST, LONGEST);
        let polls_with_output = polls.outputs.iter().rev().take_while(|output| !output.trim().is_empty()).count();
        (!news::is_news(last, previous)).then(|| Self::new(limit, polls_with_output))
    }

    /// The hold after a wait for workers that timed out. Nothing if that wait was long enough by itself.
    pub fn for_workers(waited: Duration) -> Option<Self> {
        let limit = LONGEST_FOR_WORKERS.saturating_sub(waited).min(LONGEST);
        (limit >= SHORTEST).then(|| Self::new(limit, 0))
    }

    fn new(limit: Duration, polls_with_output: usize) -> Self {
        Self { limit, polls_with_output, watches: BTreeMap::new() }
    }

    /// Keeps the hold short, because something that should end it cannot be seen.
    pub fn shorten(&mut self) {
        self.limit = self.limit.min(LONGEST_UNSEEN);
    }

    /// Takes a look at the commands, which is `None` if their processes cannot be seen.
    pub fn check(&mut self, now: Duration, look: Option<Look>) -> Option<Release> {
        let limit = if look.is_some() { self.limit } else { self.limit.min(LONGEST_UNSEEN) };
        look.and_then(|look| self.judge(now, &look)).or((now >= limit).then_some(Release::TimeUp))
    }

    fn judge(&mut self, now: Duration, look: &Look) -> Option<Release> {
        let mut polled = look.values().filter(|command| !command.is_bystander).peekable();
        if polled.peek().is_some() && polled.all(|command| !command.listeners.is_empty()) {
            return Some(Release::Listening);
        }
        look.iter().find_map(|(name, command)| {
            let first = || Watch::new(command.clone(), now, self.polls_with_output);
            self.watches.entry(name.clone()).or_insert_with(first).judge(now, command)
        })
    }
}
