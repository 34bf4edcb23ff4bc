//! How each task ended, and the summaries made from that.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;
use std::path::PathBuf;

use waitfold_core::digest::{self, Digest};
use waitfold_core::{Span, text};

use super::brief::quoted;
use super::dependencies::is_lockfile;
use super::run::State;
use super::scope::{self, Change};
use super::{one_line, some_of};

const QUOTED_CHARACTERS: usize = 300;

/// How a coder's or a verifier's job ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Completed,
    Exited(i32),
    TimedOut(Span),
    Stalled(Span),
    Killed,
    /// Its work cannot be used, for this reason.
    Rejected(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finished {
    pub name: String,
    pub ending: Ending,
    /// Its last message, or else the end of its output. For a failure, that is its digest.
    pub said: String,
    pub log: PathBuf,
    pub changes: Vec<Change>,
    /// What it made that git ignores.
    pub ignored: Vec<String>,
}

impl Finished {
    fn outcome(&self) -> String {
        match &self.ending {
            Ending::Completed => "completed".into(),
            Ending::Exited(code) => format!("exited with {code}"),
            Ending::TimedOut(limit) => format!("ran past coder.timeout of {limit}"),
            Ending::Stalled(limit) => format!("stalled, silent for coder.stall of {limit}"),
            Ending::Killed => "was killed".into(),
            Ending::Rejected(why) => why.clone(),
        }
    }

    /// One line on why the task failed.
    pub fn failure_line(&self) -> String {
        // A job's output is a digest already, but a coder's last message can have any length.
        let is_long = self.said.len() > digest::LONGEST;
        let said = if is_long { Digest::of(self.said.as_bytes()) } else { self.said.clone() };
        let said = said.lines().map(|line| one_line(line, usize::MAX)).filter(|line| !line.is_empty());
        let said = said.collect::<Vec<_>>().join(" | ");
        let tail = if said.is_empty() { said } else { format!(": {}", text::head(&said, digest::LONGEST)) };
        format!("{} {}{tail} (log: {})", self.name, self.outcome(), self.log.display())
    }

    pub fn failure(&self) -> Option<State> {
        match self.ending {
            Ending::Completed => None,
            Ending::TimedOut(_) | Ending::Stalled(_) => Some(State::TimedOut),
            _ => Some(State::Failed),
        }
    }
}

/// The state and the summary of a run in which some task failed.
pub fn failure(tasks: &[Finished]) -> Option<(State, Vec<String>)> {
    let failed: Vec<_> = tasks.iter().filter(|task| task.failure().is_some()).collect();
    let first = failed.first()?;
    let names: Vec<_> = failed.iter().map(|task| &task.name).collect();
    let headline = format!("{} of {} tasks failed: {}", failed.len(), tasks.len(), some_of(&names));
    Some((first.failure()?, vec![headline, first.failure_line()]))
}

/// The summary's line for a `verify` that exited 0 and changed the tracked files `edited`. If those include a part of the
/// patch, then something else has passed, and this gives the run's state and summary instead.
pub fn judge_pass(
    command: &str,
    changes: &[Change],
    edited: &BTreeSet<String>,
) -> Result<String, (State, Vec<String>)> {
    let rewritten: Vec<_> =
        changes.iter().map(|change| &change.path).filter(|path| edited.contains(*path) && !is_lockfile(path)).collect();
    if !rewritten.is_empty() {
        let cause = format!(
            "{command} exits 0, but only after it or setup rewrote a part of the patch: {}",
            some_of(&rewritten)
        );
        return Err((State::Failed, vec![cause, "Verify with a command that only checks.".into()]));
    }
    Ok(match Vec::from_iter(edited).as_slice() {
        [] => format!("It passes {command}"),
        paths => format!("It passes {command}, which made changes that the patch lacks: {}", some_of(paths)),
    })
}

/// The start of what each coder said.
pub fn answers(tasks: &[Finished]) -> Option<String> {
    let each = (QUOTED_CHARACTERS / tasks.len().max(1)).max(60);
    let spoken = tasks.iter().filter(|task| !task.said.trim().is_empty());
    let answers: Vec<_> = spoken.map(|task| format!("{} said: {}", task.name, one_line(&task.said, each))).collect();
    (!answers.is_empty()).then(|| some_of(&answers))
}

/// A sentence, with a leading space, naming the ignored files that the patch lacks. Empty if there are none.
pub fn left_out(tasks: &[Finished]) -> String {
    let paths = Vec::from_iter(tasks.iter().flat_map(|task| &task.ignored).collect::<BTreeSet<_>>());
    if paths.is_empty() { String::new() } else { format!(" Left out, as git ignores it: {}", some_of(&paths)) }
}

/// All about each task, for `report.md`.
pub fn report(tasks: &[Finished]) -> String {
    let mut page = String::new();
    for task in tasks {
        let _ = write!(page, "## {}\n\n- It {}\n", task.name, text::printable(&task.outcome()));
        let _ = writeln!(page, "- Log: {}\n- {}", task.log.display(), text::printable(&scope::describe(&task.changes)));
        let _ = writeln!(page, "\n{}\n", quoted(&task.said));
    }
    page
}

/// Says with which of the `earlier` tasks `task` conflicts in `paths`.
pub fn conflict(task: &Finished, earlier: &[Finished], paths: &[String]) -> String {
    let disputed: HashSet<_> = paths.iter().collect();
    let is_party = |other: &&Finished| other.changes.iter().any(|change| disputed.contains(&change.path));
    let parties: Vec<_> = earlier.iter().filter(is_party).map(|other| &other.name).collect();
    let parties = if parties.is_empty() { "the tasks before it".into() } else { some_of(&parties) };
    format!("{} conflicts with {parties} in: {}", task.name, some_of(paths))
}
