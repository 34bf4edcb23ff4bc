//! Starts that a hook has announced. They keep an earlier run from passing for the one to come, and tell whose a run is
//! where all agents' shells look alike.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{CommandHash, Starter};
use crate::Record;
use crate::scope::CallerId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Announcement {
    pub caller: CallerId,
    /// Where the agent's shell was before the command.
    pub folder: PathBuf,
    pub command: Option<CommandHash>,
    /// The same command goes on to wait for the run.
    pub is_awaited: bool,
    /// The command may start many runs, so the first does not take the announcement away.
    #[serde(default)]
    pub repeats: bool,
    pub provider: String,
    /// The host's id for the shell command.
    pub call: String,
    /// The transcripts that will tell of the command's end, each with its size when the command was announced.
    pub transcripts: Vec<(PathBuf, u64)>,
}

impl Record for Announcement {}

/// The places in `announcements` of those that fit a new run best. More than one cannot be told apart.
pub fn best_fits(announcements: &[Announcement], starter: &Starter) -> Vec<usize> {
    let fit = |announced: &Announcement| {
        let is_same_agent = starter.caller.agent.is_none() || starter.caller.agent == announced.caller.agent;
        let is_same_command = announced.command.is_none_or(|command| command == starter.command);
        let depth = starter.folder.starts_with(&announced.folder).then(|| announced.folder.components().count());
        (is_same_agent && is_same_command).then_some((depth, announced.command.is_some()))
    };
    let Some(best) = announcements.iter().filter_map(fit).max() else { return Vec::new() };
    (0..announcements.len()).filter(|place| fit(&announcements[*place]) == Some(best)).collect()
}
