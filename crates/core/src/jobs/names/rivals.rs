//! Other runs and commands that put in doubt the run which a name would mean.

use jiff::Timestamp;

use super::{APPEARS_WITHIN, Meaning, OutdatedReason, Query, has_failed, overlap};
use crate::jobs::{Found, Job, Starter, State};
use crate::{Result, Span};

/// The system gives a process's start only this exactly.
const START_PRECISION: Span = Span::millis(20);

/// A command of the caller's that still runs, and of which no hook has told what it will start.
#[derive(Clone)]
pub struct LaterCommand {
    pub program: String,
    pub is_shell: bool,
    pub began: Timestamp,
}

impl Query<'_> {
    /// `run`, unless a command of the caller's may be about to take its place.
    pub(super) fn unless_restarting<'a>(&self, run: &'a Found) -> Result<Meaning<'a>> {
        Ok(match self.possible_restart(&run.job)? {
            Some(command) => Meaning::Outdated(run, OutdatedReason::LaterCommand(command)),
            None => Meaning::Run(run),
        })
    }

    /// A command that may run `job` again, as `npm test &` does if its script has `waitfold run`.
    fn possible_restart(&self, job: &Job) -> Result<Option<String>> {
        let Some(end) = &job.end else {
            // Nobody waits twice for the ready line of one server.
            let commands = if (self.repeats_line)(job)? { (self.later_commands)(job)? } else { Vec::new() };
            return Ok(commands.into_iter().next().map(|command| command.program));
        };
        let is_own = self.is_certainly_own(job);
        let is_over_for_starter = !job.starter.is_background || (self.was_reported_to)(&job.starter.caller, job)?;
        if !is_over_for_starter && !is_own {
            return Ok(None);
        }
        let is_from_script = job.starter.ancestors.first() != self.caller.process.as_ref();
        let follows_end = |command: &LaterCommand| {
            if is_over_for_starter {
                START_PRECISION.after(command.began) >= end.at
            } else {
                // A quick job can end before the rest of its shell line has started.
                command.began > APPEARS_WITHIN.after(end.at) && (command.is_shell || is_from_script)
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
        let are_together = candidate.job.started_at < APPEARS_WITHIN.after(other.job.started_at);
        let is_of_one_call = older.call.is_some() && older.call == newer.call;
        if older.folder != newer.folder && older.folder != self.folder && (are_together || is_of_one_call) {
            return true;
        }
        if older.command != newer.command && are_together && older.is_background {
            return true;
        }
        let is_of_launcher =
            |starter: &Starter| self.launcher.is_some_and(|launcher| starter.ancestors.contains(launcher));
        let is_subagent = self.caller.agent.is_some() && self.caller.agent != self.caller.session;
        let could_be_any_agents = self.caller.shares_session_with(&newer.caller) && newer.caller.agent.is_none();
        (is_of_launcher(older) && !is_of_launcher(newer) && older.is_background) || (is_subagent && could_be_any_agents)
    }

    /// A later run that has not passed, though the agent's `own` has. It may be the user's, or the agent's own from a
    /// tool that clears the environment.
    pub(super) fn rerun_outside_session<'a>(&self, own: &Found, runs: &'a [Found]) -> Result<Option<&'a Found>> {
        if self.caller.session.is_none() || self.after.is_some() || own.state == State::Running || has_failed(own) {
            return Ok(None);
        }
        let is_rerun = |run: &&Found| {
            let starter = &run.job.starter;
            starter.caller.session.is_none()
                && starter.folder == own.job.starter.folder
                && run.cursor > own.cursor
                && !overlap(own, run)
        };
        let rerun = runs.iter().find(is_rerun).filter(|run| run.state == State::Running || has_failed(run));
        Ok(if rerun.is_some() && !self.was_reported(&own.job)? { rerun } else { None })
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
