//! Watches a job: its events, its lock and, where there are patterns, its output.

use jiff::Timestamp;
use waitfold_core::condition::job::Job as Spec;
use waitfold_core::error::ensure;
use waitfold_core::jobs::{APPEARS_WITHIN, Project, State};
use waitfold_core::matcher::{self, Findings, Matcher, Patterns};
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::{Cursor, Result, Span, span};

use super::follower::{believed, stamp_at};
use super::{Look, Source, Start, Watch};
use crate::jobs::output::Reader;
use crate::jobs::search::Search;
use crate::jobs::{self, Found, Named};
use crate::log::Draft;
use crate::paths;
use crate::store::Store;

/// Silence raises no event.
const HEARTBEAT_CHECK: Span = Span::seconds(1);
const LAST_LINE_BYTES: u64 = 2048;

struct JobWatch {
    spec: Spec,
    project: Project,
    matcher: Matcher,
    needs_proof: bool,
    is_quorum: bool,
    /// The run that this wait is about, once that is settled.
    id: Option<String>,
    /// The event that gave it its name, if it was found by that.
    named_at: Option<Cursor>,
    search: Search,
    grew_at: Timestamp,
    second_look_at: Timestamp,
    has_ended: bool,
}

/// Where the run that a name means now begins on the log: the live one, else the next to start.
fn starting_point(store: &Store, name: &str, project: &Project) -> Result<Cursor> {
    let head = store.log()?.head()?;
    Ok(match jobs::by_name(store, name, project)? {
        Named::Run(found) if found.state == State::Running => found.cursor,
        _ => head + 1,
    })
}

pub fn start(spec: &mut Spec, patterns: &Patterns, matcher: Matcher, start: &Start<'_>) -> Result<Source> {
    let mut project = jobs::project(&start.engine.store, &paths::real(&spec.project.clone().unwrap_or_default()));
    if project.machine.is_some() {
        spec.repository = spec.repository.take().or(project.repository);
        project = Project {
            repository: spec.repository.clone(),
            machine: project.machine.filter(|_| !spec.anywhere),
            ..project
        };
    }
    if spec.from.is_none() && spec.after.is_none() {
        // The first look tells of a store that cannot be read.
        spec.from = starting_point(&start.engine.store, &spec.name, &project).ok();
    }
    Ok(Source::Local(Box::new(JobWatch {
        project,
        spec: spec.clone(),
        search: Search::new(matcher.clone(), spec.since.unwrap_or(0)),
        matcher,
        needs_proof: patterns.has_proof(),
        is_quorum: start.is_quorum,
        id: None,
        named_at: None,
        grew_at: Timestamp::MIN,
        second_look_at: Timestamp::MIN,
        has_ended: false,
    })))
}

fn waiting(note: impl Into<String>) -> Observation {
    Observation::ready_if(false, Seen { note: Some(note.into()), ..Seen::default() })
}

impl JobWatch {
    /// The run that is meant, or else what to say meanwhile.
    fn find(&mut self, look: &mut Look<'_>) -> Result<Result<Found, Box<Observation>>> {
        let (store, Spec { name, after, from, .. }) = (&look.engine.store, &self.spec);
        let handle = self.id.as_ref().unwrap_or(name);
        look.log(&jobs::run_subject(handle))?;
        if let Some(found) = jobs::by_id(store, handle)? {
            let is_news = self.id.is_some() || found.state == State::Running || found.cursor > after.unwrap_or(0);
            return Ok(if is_news { Ok(found) } else { Err(waiting("its end has been delivered").finally().into()) });
        }
        let log = look.log(&jobs::name_subject(name))?;
        let not_yet = || Ok(Err(waiting("no new run has started yet").into()));
        let first = match from.map(|from| from.saturating_sub(1)).max(*after) {
            Some(cursor) => jobs::first_after(store, name, &self.project, cursor)?,
            None => None,
        };
        let found = match first {
            Some(found) => found,
            None if after.is_some() => return not_yet(),
            None => {
                let named = jobs::by_name(store, name, &self.project)?;
                let grace = match &named {
                    Named::Run(Found { state: State::Running, .. }) => None,
                    Named::Run(Found { job, .. }) => {
                        Some(job.grace(log.last(&jobs::reported_subject(&job.id))?.is_some(), look.began))
                    }
                    _ => Some(APPEARS_WITHIN),
                };
                if grace.is_some_and(|grace| !look.is_last && !look.has_reached(grace.after(look.began))) {
                    return not_yet();
                }
                let why = match named {
                    Named::Run(found) => return Ok(Ok(self.settle_on(found))),
                    Named::Afar(found) => {
                        self.spec.anywhere = true;
                        return Ok(Ok(self.settle_on(found)));
                    }
                    Named::Elsewhere(folder) => {
                        format!("is a job of another project, {}: use its id, or set project", folder.display())
                    }
                    Named::Unknown => "there is no such job: start it with waitfold run --name NAME -- COMMAND".into(),
                };
                return Ok(Err(Observation::new(Readiness::Missing(why), Seen::default()).into()));
            }
        };
        Ok(Ok(self.settle_on(found)))
    }

    fn settle_on(&mut self, found: Found) -> Found {
        self.named_at = Some(found.cursor);
        found
    }

    fn scan(&mut self, found: &Found, look: &mut Look<'_>) -> Result<Findings> {
        if self.matcher.is_empty() {
            return Ok(Findings::default());
        }
        look.on_change(jobs::log_path(&look.engine.store, &found.job.id)?);
        if self.search.advance(&look.engine.store, &found.job) {
            self.grew_at = look.now;
        }
        let has_ended = found.state != State::Running;
        Ok(believed(look, self.grew_at, |at_rest| self.search.findings(at_rest || has_ended)))
    }

    /// When it fell silent, if that is a stall which has not been delivered.
    fn stalled_at(&self, found: &Found, look: &mut Look<'_>) -> Result<Option<Timestamp>> {
        let Some(stall) = self.spec.stall.filter(|_| found.state == State::Running) else { return Ok(None) };
        let is_local = !jobs::is_foreign(&look.engine.store, &found.job);
        ensure(is_local, "stall", "cannot be told from here, since the job's output is on another machine")?;
        let path = jobs::log_path(&look.engine.store, &found.job.id)?;
        let Some(written_at) = stamp_at(&path)?.map(|stamp| stamp.written_at) else { return Ok(None) };
        if self.spec.stalled == Some(written_at) {
            look.on_change(path);
            return Ok(None);
        }
        Ok(look.has_reached(stall.after(written_at)).then_some(written_at))
    }

    fn note(&self, has_line: bool) -> Option<String> {
        match self.search.missed {
            0 => (self.has_ended && self.needs_proof && !has_line).then(|| "it ended without printing the line".into()),
            _ if has_line && !self.matcher.can_fail() => None,
            missed => Some(format!("{missed} bytes of its output are not in the log, and could not be searched")),
        }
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
        look.on_release(jobs::lock_path(store, &job.id)?, &mut self.second_look_at);
        let is_foreign = jobs::is_foreign(store, job);
        if is_foreign {
            look.again_at(HEARTBEAT_CHECK.after(look.now));
        }

        let findings = self.scan(&found, look)?;
        let mut readiness = self.spec.readiness(job, *state, &findings, self.needs_proof);
        let stalled_at = if readiness == Readiness::Pending { self.stalled_at(&found, look)? } else { None };
        let may_hide_failure = readiness == Readiness::Ready && self.matcher.can_fail() && self.search.missed > 0;
        if stalled_at.is_some() || may_hide_failure {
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
            log: (readiness != Readiness::Pending && !is_foreign)
                .then(|| jobs::log_path(store, &job.id))
                .transpose()?,
            note: self.note(hit.is_some()),
            age_seconds: ended_at.map(|at| span::between(at, look.began).as_secs()).filter(|age| *age > 0),
            ..Seen::default()
        };
        let same_run = Spec { from: self.named_at, ..self.spec.clone() };
        let next = match hit.filter(|_| is_proven_by_line || findings.failure.is_some()) {
            Some(hit) => Spec { since: Some(hit.end), ..same_run },
            None if stalled_at.is_some() => Spec { stalled: stalled_at, ..same_run },
            None => {
                let after = Some(self.named_at.unwrap_or(*cursor + u64::from(job.end.is_none())));
                Spec { after, from: None, since: None, stalled: None, ..same_run }
            }
        };
        let Spec { event, exit_code, .. } = &self.spec;
        Ok(Observation {
            is_final: self.has_ended || findings.failure.is_some() || (is_proven_by_line && !self.matcher.can_fail()),
            identity: (self.is_quorum && self.matcher.is_empty())
                .then(|| format!("job {} {event:?} {exit_code:?}", job.id)),
            ..Observation::new(readiness, seen)
                .in_state(if stalled_at.is_some() { "stalled" } else { state.name() })
                .then(next)
        })
    }

    fn receipt(&mut self) -> Option<Draft> {
        self.id.as_deref().filter(|_| self.has_ended).map(|id| Draft::new(jobs::reported_subject(id), &()))
    }
}
