//! Watches a job: its events, its lock and, where there are patterns, its output.

use std::sync::Arc;

use jiff::Timestamp;
use waitfold_core::condition::job::Job as Spec;
use waitfold_core::jobs::{APPEARS_WITHIN, Project, State};
use waitfold_core::matcher::{self, Findings, Matcher, Patterns};
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::policy::{Places, Policy};
use waitfold_core::{Result, Span, span};

use super::follower::{Follower, stamp_at};
use super::{Look, Source, Start, Watch};
use crate::jobs::output::Reader;
use crate::jobs::{self, Found, Named};
use crate::log::Draft;
use crate::{gate, paths};

/// The event of a lock's file being closed comes a moment before the lock is free.
const LOCK_LAG: Span = Span::millis(30);
const LAST_LINE_BYTES: u64 = 2048;

struct JobWatch {
    spec: Spec,
    project: Project,
    matcher: Matcher,
    needs_proof: bool,
    is_quorum: bool,
    /// The run that this wait is about, once that is settled.
    id: Option<String>,
    follower: Option<Follower>,
    second_look_at: Timestamp,
    has_ended: bool,
}

pub fn start(spec: &Spec, patterns: &Patterns, matcher: Matcher, start: &Start<'_>) -> Result<Source> {
    Ok(Source::Local(Box::new(JobWatch {
        project: jobs::project(&paths::real(&spec.project.clone().unwrap_or_default())),
        spec: spec.clone(),
        matcher,
        needs_proof: patterns.has_proof(),
        is_quorum: start.is_quorum,
        id: None,
        follower: None,
        second_look_at: Timestamp::MIN,
        has_ended: false,
    })))
}

fn waiting(note: impl Into<String>) -> Observation {
    Observation::ready_if(false, Seen { note: Some(note.into()), ..Seen::default() })
}

impl JobWatch {
    /// The run that is meant, or else what to say meanwhile.
    fn find(&self, look: &mut Look<'_>) -> Result<Result<Found, Box<Observation>>> {
        let (store, after) = (&look.engine.store, self.spec.after.unwrap_or(0));
        let handle = self.id.as_ref().unwrap_or(&self.spec.name);
        look.log(&jobs::run_subject(handle))?;
        if let Some(found) = jobs::by_id(store, handle)? {
            let is_news = self.id.is_some() || found.state == State::Running || found.cursor > after;
            return Ok(if is_news { Ok(found) } else { Err(waiting("its end has been delivered").finally().into()) });
        }
        let log = look.log(&jobs::name_subject(&self.spec.name))?;
        let named = jobs::by_name(store, &self.spec.name, &self.project, after)?;
        let is_doubtful = match &named {
            Named::Run(Found { job, state, .. }) => {
                *state != State::Running
                    && job.may_be_outdated(log.last(&jobs::reported_subject(&job.id))?.is_some(), look.began)
            }
            _ => true,
        };
        let must_wait = is_doubtful && !look.is_last && !look.has_reached(APPEARS_WITHIN.after(look.began));
        let missing = |why: String| Observation::new(Readiness::Missing(why), Seen::default());
        Ok(Err(Box::new(match named {
            Named::Run(found) if !must_wait => return Ok(Ok(found)),
            _ if must_wait || self.spec.after.is_some() => waiting("no new run has started yet"),
            Named::Elsewhere(folder) => {
                missing(format!("is a job of another project, {}: use its id, or set project", folder.display()))
            }
            _ => missing("there is no such job: start it with waitfold run --name NAME -- COMMAND".into()),
        })))
    }

    fn scan(&mut self, found: &Found, look: &mut Look<'_>) -> Result<Findings> {
        if self.matcher.is_empty() {
            return Ok(Findings::default());
        }
        let store = &look.engine.store;
        let follower = match &mut self.follower {
            Some(follower) => follower,
            unstarted => {
                // Whoever calls, a link among the logs must lead nowhere.
                let places = Places { job_logs: gate::job_logs(store), ..Places::default() };
                let policy = Arc::new(Policy::Gated { places, leave: Default::default() });
                unstarted.insert(Follower::new(
                    jobs::log_path(store, &found.job.id)?,
                    self.matcher.clone(),
                    policy,
                    self.spec.since.as_ref(),
                ))
            }
        };
        let findings = follower.advance(look, found.state != State::Running)?;
        match &found.job.end {
            // It ran on another machine, and only its last lines came through the log.
            Some(end) if !follower.exists() => Ok(self.matcher.search(end.output.as_bytes())),
            _ => Ok(findings),
        }
    }

    fn has_stalled(&self, found: &Found, look: &mut Look<'_>) -> Result<bool> {
        let Some(stall) = self.spec.stall.filter(|_| found.state == State::Running) else { return Ok(false) };
        let Some(stamp) = stamp_at(&jobs::log_path(&look.engine.store, &found.job.id)?)? else { return Ok(false) };
        Ok(look.has_reached(stall.after(stamp.written_at)))
    }
}

impl Watch for JobWatch {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        let found = match self.find(look)? {
            Ok(found) => found,
            Err(meanwhile) => return Ok(*meanwhile),
        };
        let (Found { job, state, cursor }, store) = (&found, &look.engine.store);
        self.id = Some(job.id.clone());
        look.log(&jobs::run_subject(&job.id))?;
        look.on_change(jobs::lock_path(store, &job.id)?);
        if look.now < self.second_look_at || LOCK_LAG.after(self.second_look_at) < look.now {
            self.second_look_at = LOCK_LAG.after(look.now);
            look.again_at(self.second_look_at);
        }

        let findings = self.scan(&found, look)?;
        let mut readiness = self.spec.readiness(job, *state, &findings, self.needs_proof);
        let has_stalled = readiness == Readiness::Pending && self.has_stalled(&found, look)?;
        if has_stalled {
            readiness = Readiness::Failed;
        }
        self.has_ended = *state != State::Running;
        let hit = findings.decisive();
        let is_proven_by_line = readiness == Readiness::Ready && self.spec.wants_line();
        let output = match &job.end {
            _ if is_proven_by_line => String::new(),
            Some(end) => end.output.clone(),
            None => {
                let bytes = Reader::open(store, &job.id)
                    .and_then(|reader| reader.last_bytes(LAST_LINE_BYTES))
                    .unwrap_or_default();
                matcher::last_lines(&bytes, if readiness == Readiness::Pending { 1 } else { 10 }, 1000)
            }
        };
        let ended_at = job.end.as_ref().map(|end| end.at);
        let seen = Seen {
            id: Some(job.id.clone()),
            line: hit.map(|hit| hit.line.clone()),
            exit_code: job.end.as_ref().map(|end| end.exit_code),
            seconds: (*state != State::Lost)
                .then(|| span::rounded_seconds(span::between(job.started_at, ended_at.unwrap_or(look.now)))),
            output,
            log: (readiness != Readiness::Pending).then(|| jobs::log_path(store, &job.id)).transpose()?,
            note: (self.has_ended && self.needs_proof && hit.is_none()).then(|| "it never printed the line".into()),
            age_seconds: ended_at.map(|at| span::between(at, look.began).as_secs()).filter(|age| *age > 0),
            ..Seen::default()
        };
        let next = match (hit, &self.follower) {
            (Some(hit), Some(follower)) if !self.has_ended => {
                Spec { since: follower.baseline_after(hit).ok(), ..self.spec.clone() }
            }
            _ if has_stalled => self.spec.clone(),
            _ => Spec { after: Some(*cursor + u64::from(job.end.is_none())), since: None, ..self.spec.clone() },
        };
        let Spec { event, exit_code, .. } = &self.spec;
        Ok(Observation {
            is_final: self.has_ended || findings.failure.is_some() || (is_proven_by_line && !self.matcher.can_fail()),
            identity: (self.is_quorum && self.matcher.is_empty())
                .then(|| format!("job {} {event:?} {exit_code:?}", job.id)),
            ..Observation::new(readiness, seen).in_state(if has_stalled { "stalled" } else { state.name() }).then(next)
        })
    }

    fn receipt(&mut self) -> Option<Draft> {
        self.id.as_deref().filter(|_| self.has_ended).map(|id| Draft::new(jobs::reported_subject(id), &()))
    }
}
