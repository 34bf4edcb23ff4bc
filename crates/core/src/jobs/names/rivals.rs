//! Other runs and commands that put in doubt the run which a name would mean.

use jiff::Timestamp;

use super::{APPEARS_WITHIN, Query, has_failed};
use crate::jobs::{Found, Job, State};
use crate::{Result, Span};

/// The system gives a process's start only this exactly.
const START_PRECISION: Span = Span::millis(20);

/// A command of the caller's that still runs, and of which no hook has told what it will start.
pub struct LaterCommand {
    pub program: String,
    pub began: Timestamp,
}

impl Query<'_> {
    /// A command that may run `job` again, as `npm test &` does if its script has `waitfold run`.
    pub(super) fn possible_restart(&self, job: &Job) -> Result<Option<String>> {
        let Some(end) = &job.end else { return Ok(None) };
        let is_own = self.is_certainly_own(job);
        // A hook saw the command of this run, and so would see the next.
        if is_own && job.starter.call.is_some() {
            return Ok(None);
        }
        let is_over_for_starter = !job.starter.is_background || (self.was_reported_to)(&job.starter.caller, job)?;
        if !is_over_for_starter && !is_own {
            return Ok(None);
        }
        let follows_end = |command: &LaterCommand| {
            if is_over_for_starter {
                START_PRECISION.after(command.began) >= end.at
            } else {
                // A quick job can end before the rest of its shell line has started.
                command.began > APPEARS_WITHIN.after(end.at)
            }
        };
        Ok((self.later_commands)(job)?.into_iter().find(follows_end).map(|command| command.program))
    }

    /// Whether `other` failed, and `candidate` need not be a second try of it.
    pub(super) fn would_hide_failure(&self, candidate: &Found, other: &Found) -> bool {
        if !has_failed(other) || has_failed(candidate) {
            return false;
        }
        let newer = &candidate.job.starter;
        let older = &other.job.starter;
        let is_of_one_line =
            older.is_background && candidate.job.started_at < APPEARS_WITHIN.after(other.job.started_at);
        let is_of_one_call = older.call.is_some() && older.call == newer.call;
        let is_in_other_folder = older.folder != newer.folder;
        let is_subagent = self.caller.agent.is_some() && self.caller.agent != self.caller.session;
        let could_be_any_agents = self.caller.shares_session_with(&newer.caller) && newer.caller.agent.is_none();
        (is_of_one_line && (is_in_other_folder || older.command != newer.command))
            || (is_of_one_call && is_in_other_folder)
            || (is_subagent && could_be_any_agents)
    }

    /// Somebody else's run that has not passed, and that the caller may take `run` to stand for.
    pub fn rival<'a>(&self, run: &Found, runs: &'a [Found]) -> Option<&'a Found> {
        let is_rival = |other: &&Found| {
            let starter = &other.job.starter.caller;
            let is_sibling = self.caller.shares_session_with(starter) && !self.is_certainly_own(&run.job);
            *starter != run.job.starter.caller && self.is_here(&other.job) && (other.cursor > run.cursor || is_sibling)
        };
        runs.iter().find(is_rival).filter(|other| other.state == State::Running || has_failed(other))
    }
}
