//! A host's own background commands: what its transcript has said of each so far.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;

use jiff::Timestamp;

use crate::Span;

/// A host can list a command as running just after it has recorded its end. Any later, the id has been used again.
const LISTING_LAG: Span = Span::seconds(2);
/// Most commands end in the foreground and are never listed. Only the last few can still turn out to have been listed late.
const UNLISTED_KEPT: usize = 64;

/// What one record of a transcript says of one command.
pub struct Notice {
    pub id: String,
    pub at: Timestamp,
    pub news: News,
}

pub enum News {
    /// It runs in the background.
    Running,
    /// It ran in the background, and no longer does.
    Over,
    Ended(Ending),
}

/// What a record says of a script that starts commands and uses their ids. The host lists those only after the script.
pub enum ScriptNews {
    Began(Timestamp),
    Returned(Timestamp),
}

#[derive(Clone, Debug, Default)]
pub struct Ending {
    pub at: Timestamp,
    pub outcome: Outcome,
    /// These three are empty if the record does not have them.
    pub started_at: Option<Timestamp>,
    pub command: String,
    pub output: String,
    /// The file that has its output, if the record names one.
    pub output_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    Exited(i32),
    Killed,
    #[default]
    Unrecognised,
}

#[derive(Debug, Default)]
pub struct Command {
    pub listed_at: Timestamp,
    pub over_at: Option<Timestamp>,
    pub ending: Option<Ending>,
}

/// The background commands of one transcript, by the host's ids.
#[derive(Default)]
pub struct Ledger {
    pub commands: BTreeMap<String, Command>,
    unlisted: VecDeque<(String, Ending)>,
    /// When the latest script began, and by when its commands are listed.
    script: Option<(Timestamp, Timestamp)>,
}

impl Ledger {
    pub fn apply_script(&mut self, news: ScriptNews) {
        self.script = match news {
            ScriptNews::Began(at) => Some((at, Timestamp::MAX)),
            ScriptNews::Returned(at) => self.script.map(|(began, by)| (began, by.min(LISTING_LAG.after(at)))),
        };
    }

    /// Whether a command may be running that is not listed yet.
    pub fn may_lack_commands(&self, now: Timestamp) -> bool {
        self.script.is_some_and(|(_, listed_by)| now < listed_by)
    }

    /// A command of the latest script that has ended before it was listed.
    pub fn ended_in_script(&self, id: &str) -> Option<Command> {
        let (began, _) = self.script?;
        let (_, ending) = self.unlisted.iter().find(|(unlisted, ending)| unlisted == id && ending.at >= began)?;
        Some(Command { listed_at: ending.at, over_at: None, ending: Some(ending.clone()) })
    }

    pub fn apply(&mut self, Notice { id, at, news }: Notice) {
        match news {
            News::Running => {
                let is_earlier_command = |command: &Command| {
                    let ended_at = command.ending.as_ref().map(|ending| ending.at).or(command.over_at);
                    ended_at.is_some_and(|ended_at| LISTING_LAG.after(ended_at) < at)
                };
                let command = self.list(id, at);
                if is_earlier_command(command) {
                    *command = Command { listed_at: at, ..Command::default() };
                }
            }
            News::Over => _ = self.list(id, at).over_at.get_or_insert(at),
            News::Ended(ending) => match self.commands.get_mut(&id) {
                Some(command) => _ = command.ending.get_or_insert(ending),
                None => {
                    self.unlisted.push_front((id, ending));
                    self.unlisted.truncate(UNLISTED_KEPT);
                }
            },
        }
    }

    fn list(&mut self, id: String, at: Timestamp) -> &mut Command {
        let place = self.unlisted.iter().position(|(unlisted, _)| *unlisted == id);
        let ending = place.and_then(|place| self.unlisted.remove(place)).map(|(_, ending)| ending);
        self.commands.entry(id).or_insert(Command { listed_at: at, over_at: None, ending })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome_after(notices: Vec<(i64, News)>) -> Option<Outcome> {
        let mut ledger = Ledger::default();
        for (second, mut news) in notices {
            let at = Timestamp::from_second(second).unwrap();
            if let News::Ended(ending) = &mut news {
                ending.at = at;
            }
            ledger.apply(Notice { id: "1".into(), at, news });
        }
        ledger.commands["1"].ending.as_ref().map(|ending| ending.outcome)
    }

    #[test]
    fn an_end_counts_in_any_order_but_not_for_a_later_command_with_the_same_id() {
        let ended = || News::Ended(Ending { outcome: Outcome::Exited(0), ..Ending::default() });
        let exited = Some(Outcome::Exited(0));
        assert_eq!(outcome_after(vec![(0, News::Running), (9, ended())]), exited);
        assert_eq!(outcome_after(vec![(0, ended()), (0, News::Running)]), exited);
        assert_eq!(outcome_after(vec![(0, ended()), (9, News::Over)]), exited);
        assert_eq!(outcome_after(vec![(0, ended()), (9, News::Running)]), None);
        assert_eq!(outcome_after(vec![(0, News::Running), (1, ended()), (9, News::Running)]), None);
    }
}
