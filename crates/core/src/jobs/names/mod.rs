//! Which run a job's name means for one caller.

mod rivals;
#[cfg(test)]
mod tests;

use std::path::Path;

use jiff::Timestamp;

pub use self::rivals::LaterCommand;
use super::{Found, Job, Project, State};
use crate::scope::CallerId;
use crate::{Cursor, Result, Span};

/// A wait can arrive just before its `run` is recorded.
pub const APPEARS_WITHIN: Span = Span::seconds(2);
/// The same, where a run has just ended or still lives, and so is probably the one that is meant.
const FOLLOWS_WITHIN: Span = Span::millis(500);
/// Runs that one shell line starts together are recorded within this time of each other.
const TOGETHER_WITHIN: Span = Span::millis(200);
/// A run that ended this long ago may well not be the one that a new wait is for.
const STALE_AFTER: Span = Span::seconds(60);
/// How long a finished run counts for a caller whose session has no known start.
const COUNTS_FOR: Span = Span::seconds(12 * 3600);

pub struct Query<'a> {
    pub caller: &'a CallerId,
    /// What started the caller's shell. Its other shells may be the caller's too.
    pub launcher: Option<&'a String>,
    pub folder: &'a Path,
    pub project: &'a Project,
    pub session_began: Option<Timestamp>,
    pub wait_began: Timestamp,
    pub now: Timestamp,
    /// The wait is for the run's end, so nothing is lost by choosing a run only then.
    pub wants_end: bool,
    /// Whether the wait is for a line of this run, though the caller has been told of one before.
    pub repeats_line: &'a dyn Fn(&Job) -> Result<bool>,
    /// Runs from this cursor on started during the wait. The first of them is meant.
    pub from: Cursor,
    /// Only runs that started after this cursor count.
    pub after: Option<Cursor>,
    /// Whether the end of this run was reported to this caller before the wait began.
    pub was_reported_to: &'a dyn Fn(&CallerId, &Job) -> Result<bool>,
    /// The caller's live commands that began after this run did, and before the wait.
    pub later_commands: &'a dyn Fn(&Job) -> Result<Vec<LaterCommand>>,
}

/// An announced start that no run has followed.
pub struct Start {
    pub caller: CallerId,
    /// The host's id for the shell command.
    pub call: String,
    pub cursor: Cursor,
    pub shell: ShellState,
}

/// Of the shell command that was to start a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ShellState {
    Running,
    Ended,
    Unknown,
}

#[derive(Debug)]
pub enum Meaning<'a> {
    Run(&'a Found),
    /// A newer run is on its way.
    Starting,
    /// The newest run is over, and is not the one that this wait is for.
    Outdated(&'a Found, OutdatedReason),
    /// It could be any of these.
    Ambiguous(Vec<&'a Found>),
    /// A command was to start the first run, and has ended without one.
    NeverStarted,
    Nothing,
}

#[derive(Clone, Debug, PartialEq)]
pub enum OutdatedReason {
    Reported,
    BeforeSession,
    TooOld,
    NewerStartFailed,
    /// This command of the caller's may be about to start another run.
    LaterCommand(String),
}

/// How close a run is to the caller, closest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Circle {
    Own,
    SessionHere,
    SessionElsewhere,
    Checkout,
}

impl Query<'_> {
    fn was_reported(&self, job: &Job) -> Result<bool> {
        (self.was_reported_to)(self.caller, job)
    }

    fn is_here(&self, job: &Job) -> bool {
        job.project.shares_names_with(self.project)
    }

    fn is_certainly_own(&self, job: &Job) -> bool {
        match &self.caller.process {
            Some(process) => self.is_here(job) && job.starter.ancestors.contains(process),
            None => self.caller.agent.is_some() && self.caller.agent == job.starter.caller.agent,
        }
    }

    fn circle(&self, job: &Job) -> Option<Circle> {
        let starter = &job.starter.caller;

        match (self.caller.shares_session_with(starter), self.is_here(job)) {
            _ if self.is_certainly_own(job) => Some(Circle::Own),
            (true, _) if self.caller.agent.is_none() => Some(Circle::Own),
            (true, true) if starter.agent.is_none() => Some(Circle::Own),
            (true, true) => Some(Circle::SessionHere),
            (true, false) => Some(Circle::SessionElsewhere),
            (false, true) => Some(Circle::Checkout),
            (false, false) => None,
        }
    }

    fn is_own_start(&self, start: &Start) -> bool {
        self.caller.agent.is_none() || start.caller.agent.is_none() || start.caller.agent == self.caller.agent
    }

    fn is_stale(&self, job: &Job) -> bool {
        STALE_AFTER.after(job.end.as_ref().map_or(job.started_at, |end| end.at)) < self.wait_began
    }

    /// The runs of the closest circle that has any. `runs` and the result are newest first.
    pub fn closest<'a>(&self, runs: &'a [Found]) -> Vec<&'a Found> {
        let circle = runs.iter().filter_map(|run| self.circle(&run.job)).min();
        runs.iter().filter(|run| circle.is_some() && self.circle(&run.job) == circle).collect()
    }

    /// `runs` has the name's runs, newest first, and `starts` those that the caller's session has announced.
    pub fn resolve<'a>(&self, runs: &'a [Found], starts: &[Start]) -> Result<Meaning<'a>> {
        let mut closest = self.closest(runs);
        let has_own_run = closest.first().is_some_and(|run| self.circle(&run.job) == Some(Circle::Own));
        if let Some(&own) = closest.first().filter(|_| has_own_run)
            && let Some(orphan) = self.newer_orphan(own, runs)?
        {
            return Ok(Meaning::Ambiguous(vec![orphan, own]));
        }
        // A shell lives for weeks, so its old run must not hide a newer one from another terminal.
        if let Some(&own) = closest.first().filter(|run| has_own_run && run.state != State::Running)
            && self.caller.session.is_none()
            && let Some(newer) = runs.iter().find(|run| self.is_here(&run.job) && run.cursor > own.cursor)
        {
            if self.after.is_some() || self.was_reported(&own.job)? {
                closest = runs.iter().filter(|run| self.is_here(&run.job)).collect();
            } else if self.is_stale(&own.job) || (newer.job.starter.is_typed && !overlap(own, newer)) {
                return Ok(Meaning::Ambiguous(vec![newer, own]));
            }
        }

        let has_own_start = starts.iter().any(|start| self.is_own_start(start));
        if let Some(&own) = closest.first().filter(|_| has_own_run && !has_own_start)
            && let Some(rerun) = self.rerun_outside_session(own, runs)?
        {
            return Ok(Meaning::Ambiguous(vec![rerun, own]));
        }
        if has_own_start && !has_own_run {
            closest.clear();
        }
        let starts: Vec<_> =
            starts.iter().filter(|start| self.is_own_start(start) || !(has_own_run || has_own_start)).collect();
        closest.retain(|run| run.cursor > self.after.unwrap_or(0));
        let from = if self.after.is_some() { 0 } else { self.from };
        let first_new = closest.iter().rfind(|run| run.cursor >= from);
        // Of runs that one shell command starts in a row, the last is meant.
        let follows_first = |run: &&&Found| {
            first_new
                .is_some_and(|first| first.job.starter.call.is_some() && first.job.starter.call == run.job.starter.call)
        };
        let last_in_row = closest.iter().find(follows_first).filter(|_| self.after.is_none());
        let candidate = last_in_row.or(first_new).or(closest.first()).copied();

        let is_newer = |start: &Start| candidate.is_none_or(|run| start.cursor > run.cursor);
        let has_ended = candidate.is_some_and(|run| run.state != State::Running);
        let is_superseded = |start: &Start| {
            candidate.map(|run| &run.job.starter).is_some_and(|starter| {
                starter.caller.agent.is_some()
                    && starter.caller.agent == start.caller.agent
                    && starter.call.as_ref().is_some_and(|call| *call != start.call)
            })
        };
        let is_outstanding = |start: &&Start| match start.shell {
            ShellState::Running if is_superseded(start) => is_newer(start),
            // One shell command can start several runs in a row.
            ShellState::Running => is_newer(start) || has_ended || self.wants_end,
            ShellState::Unknown => is_newer(start),
            ShellState::Ended => false,
        };
        let is_next_of_many = self.after.is_some() && candidate.is_some();
        if !is_next_of_many && starts.iter().any(is_outstanding) {
            return Ok(Meaning::Starting);
        }
        let has_failed_start = starts.iter().any(|start| start.shell == ShellState::Ended && is_newer(start));
        let Some(candidate) = candidate else {
            return Ok(if has_failed_start { Meaning::NeverStarted } else { Meaning::Nothing });
        };
        if self.after.is_some() {
            return Ok(Meaning::Run(candidate));
        }
        let run = match self.choose_candidate(candidate, &closest)? {
            Ok(run) => run,
            Err(candidates) => return Ok(Meaning::Ambiguous(candidates)),
        };
        // The caller may have come back to a folder where its run failed, after a later one elsewhere.
        if let Some(&here) = closest.iter().find(|other| other.job.starter.folder == self.folder)
            && here.cursor < run.cursor
            && has_failed(here)
            && !has_failed(run)
            && !self.was_reported(&here.job)?
        {
            return Ok(Meaning::Ambiguous(vec![run, here]));
        }
        Ok(match run {
            _ if run.cursor >= from => Meaning::Run(run),
            _ if has_failed_start => Meaning::Outdated(run, OutdatedReason::NewerStartFailed),
            _ if run.state == State::Running => self.unless_restarting(run)?,
            _ if self.was_reported(&run.job)? => Meaning::Outdated(run, OutdatedReason::Reported),
            _ if self.ended_before_session(&run.job) => Meaning::Outdated(run, OutdatedReason::BeforeSession),
            _ if self.is_too_old(&run.job) => Meaning::Outdated(run, OutdatedReason::TooOld),
            _ => self.unless_restarting(run)?,
        })
    }

    /// A run that this shell may have started after `own`, while the caller has been told of neither.
    fn newer_orphan<'a>(&self, own: &Found, runs: &'a [Found]) -> Result<Option<&'a Found>> {
        if self.caller.session.is_some() || self.after.is_some() {
            return Ok(None);
        }
        let is_newer_orphan =
            |run: &&Found| run.cursor > own.cursor && run.job.starter.is_orphan && self.is_here(&run.job);
        Ok(match runs.iter().find(is_newer_orphan) {
            Some(orphan) if !self.was_reported(&own.job)? && !self.was_reported(&orphan.job)? => Some(orphan),
            _ => None,
        })
    }

    fn ended_before_session(&self, job: &Job) -> bool {
        let ended_at = job.end.as_ref().map_or(job.started_at, |end| end.at);
        // A session that is resumed may well ask for what it left running.
        let was_left_running = job.starter.is_background && self.caller.shares_session_with(&job.starter.caller);
        !was_left_running && self.session_began.is_some_and(|began| ended_at < began)
    }

    fn is_too_old(&self, job: &Job) -> bool {
        let ended_at = job.end.as_ref().map(|end| end.at);
        self.session_began.is_none() && ended_at.is_some_and(|at| COUNTS_FOR.after(at) < self.wait_began)
    }

    /// Whether `other` could be meant just as well as `candidate`.
    fn is_candidate_too(&self, candidate: &Found, other: &Found) -> Result<bool> {
        let (one, another) = (&candidate.job.starter, &other.job.starter);
        let are_other_agents =
            one.caller.agent.is_some() && another.caller.agent.is_some() && one.caller.agent != another.caller.agent;
        let differs = one.command != another.command || one.folder != another.folder || one.caller != another.caller;
        // Two agents gave the same command at once, and nothing tells which run is whose.
        let are_twins = [one, another].iter().all(|starter| starter.caller.agent.is_none() && starter.call.is_some())
            && one.call != another.call;
        // A shell that could be either agent's cannot take the later one's run for its own.
        let is_contested = (differs && overlap(candidate, other))
            || are_twins
            || self.would_hide_failure(candidate, other)
            || (are_other_agents && self.caller.agent.is_none() && self.caller.shares_session_with(&one.caller));
        Ok(match other.state {
            _ if !is_contested => false,
            State::Running => true,
            State::Killed => false,
            State::Exited | State::Lost => !self.was_reported(&other.job)?,
        })
    }

    /// The run that is meant, or else all that could be.
    pub fn choose_candidate<'a>(
        &self,
        candidate: &'a Found,
        runs: &[&'a Found],
    ) -> Result<Result<&'a Found, Vec<&'a Found>>> {
        let mut candidates = Vec::new();
        for &run in runs {
            let is_replaced = candidate.job.starter.replaces && run.cursor < candidate.cursor && self.is_here(&run.job);
            if run.cursor == candidate.cursor || (!is_replaced && self.is_candidate_too(candidate, run)?) {
                candidates.push(run);
            }
        }
        let preferences: [&dyn Fn(&Job) -> bool; 3] =
            [&|job| self.is_certainly_own(job), &|job| self.is_here(job), &|job| job.starter.folder == self.folder];
        for is_preferred in preferences {
            if candidates.iter().any(|run| is_preferred(&run.job)) {
                candidates.retain(|run| is_preferred(&run.job));
            }
        }
        let is_failed_restart =
            |newest: &Found| has_failed(newest) && candidates[1..].iter().all(|older| older.state == State::Running);
        Ok(if candidates.len() == 1 || is_failed_restart(candidates[0]) { Ok(candidates[0]) } else { Err(candidates) })
    }

    /// Whether `run` lives, and started just before the wait or since.
    pub fn is_fresh(&self, run: &Found) -> bool {
        run.state == State::Running && self.wait_began <= APPEARS_WITHIN.after(run.job.started_at)
    }

    /// Until when the caller's own run may appear, if `run` is somebody else's and `has_cause` to expect one.
    pub fn pause_for_own(&self, run: &Found, has_cause: impl FnOnce() -> bool) -> Option<Timestamp> {
        let until = APPEARS_WITHIN.after(self.wait_began);
        let is_anothers = self.after.is_none() && self.circle(&run.job) == Some(Circle::Checkout);
        (is_anothers && self.now < until && has_cause()).then_some(until)
    }

    /// Until when another run may appear, before the wait takes `run`. `could_decide` says that `run` could end the wait
    /// at once. `is_alone` says that no command of the caller's can be starting at the same moment as this call.
    pub fn pause(&self, run: &Found, could_decide: bool, is_alone: impl FnOnce() -> bool) -> Option<Timestamp> {
        let until = match run.state {
            _ if self.after.is_some() || (run.cursor >= self.from && has_failed(run)) => return None,
            // Another machine's clock may be ahead of ours.
            _ if self.is_fresh(run) || !could_decide || run.cursor >= self.from => {
                TOGETHER_WITHIN.after(run.job.started_at).min(APPEARS_WITHIN.after(self.wait_began))
            }
            State::Exited | State::Killed | State::Lost if self.is_stale(&run.job) => {
                APPEARS_WITHIN.after(self.wait_began)
            }
            _ => FOLLOWS_WITHIN.after(self.wait_began),
        };
        let is_of_session = self.caller.shares_session_with(&run.job.starter.caller);
        (self.now < until && !(is_of_session && is_alone())).then_some(until)
    }
}

fn has_failed(run: &Found) -> bool {
    run.state == State::Lost || run.job.end.as_ref().is_some_and(|end| end.exit_code != 0 && !end.was_killed)
}

fn overlap(one: &Found, other: &Found) -> bool {
    let lasts_until = |run: &Found| match &run.job.end {
        Some(end) => end.at,
        None if run.state == State::Running => Timestamp::MAX,
        None => run.job.started_at,
    };
    one.job.started_at < lasts_until(other) && other.job.started_at < lasts_until(one)
}
