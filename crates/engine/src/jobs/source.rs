//! Watches a job: its events, its lock and, where there are patterns, its output.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::job::Job as Spec;
use waitfold_core::jobs::{APPEARS_WITHIN, Project, State};
use waitfold_core::matcher::{self, Findings, Matcher};
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::{Cursor, Result, is_default, span};
use waitfold_store::log::Draft;
use waitfold_store::store::Store;
use waitfold_sys::paths;
use waitfold_sys::trace::Trace;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::{Observer, Source, Start};

use super::names::{self, Named};
use super::output::Reader;
use super::search::{Bookmark, Search};
use super::{EndWatch, Found};
use crate::jobs;

const LAST_LINE_BYTES: u64 = 2048;

/// Which run the wait is about, and how far it has come with that run.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// What other machines call the project.
    #[serde(skip_serializing_if = "is_default")]
    repository: Option<String>,
    /// Runs on other machines count too.
    #[serde(skip_serializing_if = "is_default")]
    anywhere: bool,
    /// Only a run that was registered after this counts.
    #[serde(skip_serializing_if = "is_default")]
    after: Option<Cursor>,
    /// The name means the first run from this cursor on.
    #[serde(skip_serializing_if = "is_default")]
    from: Option<Cursor>,
    /// The run, once that is settled.
    #[serde(skip_serializing_if = "is_default")]
    id: Option<String>,
    /// The event that gave the run its name, if it was found by that.
    #[serde(skip_serializing_if = "is_default")]
    named_at: Option<Cursor>,
    output: Bookmark,
    /// The start of the silence that has been delivered as a stall.
    #[serde(skip_serializing_if = "is_default")]
    stalled: Option<Timestamp>,
}

struct JobSource {
    spec: Spec,
    progress: Progress,
    project: Project,
    matcher: Matcher,
    needs_proof: bool,
    is_quorum: bool,

    search: Search,
    grew_at: Timestamp,
    end_watch: EndWatch,
    has_ended: bool,
}

/// Where the run that a name means now begins on the log: the live one, else the next to start.
fn starting_point(store: &Store, name: &str, project: &Project) -> Result<Cursor> {
    let head = store.log()?.head()?;
    Ok(match names::by_name(store, name, project)? {
        Named::Run(found) if found.state == State::Running => found.cursor,
        _ => head + 1,
    })
}

pub fn start(spec: &Spec, start: &Start<'_>) -> Result<Observer> {
    let patterns = start.patterns;
    let matcher = start.matcher.clone();
    let mut project = jobs::project(&start.app.store, &paths::real(&spec.project.clone().unwrap_or_default()));
    let mut progress: Progress = start.checkpoint()?.unwrap_or_default();
    progress.after = progress.after.or(spec.after);
    progress.anywhere |= spec.anywhere;
    if project.machine.is_some() {
        progress.repository = progress.repository.or(project.repository);
        project.repository = progress.repository.clone();
        project.machine.take_if(|_| progress.anywhere);
    }
    if progress.from.is_none() && progress.after.is_none() && progress.id.is_none() {
        // The first look tells of a store that cannot be read.
        progress.from = starting_point(&start.app.store, &spec.name, &project).or_trace("find a job's name");
    }
    Ok(Observer::Local(Box::new(JobSource {
        project,
        spec: spec.clone(),
        search: Search::new(matcher.clone(), progress.output.clone()),
        matcher,
        needs_proof: patterns.has_proof(),
        is_quorum: start.is_quorum,
        progress,
        grew_at: Timestamp::MIN,
        end_watch: EndWatch::default(),
        has_ended: false,
    })))
}

fn waiting(note: impl Into<String>) -> Observation {
    Observation::ready_if(false, Seen { note: Some(note.into()), ..Seen::default() })
}

impl JobSource {
    /// The run that is meant, or else what to say meanwhile.
    fn find(&mut self, look: &mut Look<'_>) -> Result<Result<Found, Box<Observation>>> {
        let store = &look.app.store;
        let name = &self.spec.name;
        let Progress { after, from, .. } = &self.progress;
        let handle = self.progress.id.as_ref().unwrap_or(name);
        look.log(&jobs::run_subject(handle))?;
        if let Some(found) = jobs::by_id(store, handle)? {
            let is_news =
                self.progress.id.is_some() || found.state == State::Running || found.cursor > after.unwrap_or(0);
            return Ok(if is_news { Ok(found) } else { Err(waiting("its end has been delivered").finally().into()) });
        }
        let log = look.log(&jobs::name_subject(name))?;
        let not_yet = || Ok(Err(waiting("no new run has started yet").into()));
        let first = match from.map(|from| from.saturating_sub(1)).max(*after) {
            Some(cursor) => names::first_after(store, name, &self.project, cursor)?,
            None => None,
        };
        let found = match first {
            Some(found) => found,
            None if after.is_some() => return not_yet(),
            None => {
                let named = names::by_name(store, name, &self.project)?;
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
                    Named::Remote(found) => {
                        self.progress.anywhere = true;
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
        self.progress.named_at = Some(found.cursor);
        found
    }

    fn scan(&mut self, found: &Found, look: &mut Look<'_>) -> Result<Findings> {
        if self.matcher.is_empty() {
            return Ok(Findings::default());
        }
        look.on_change(jobs::log_path(&look.app.store, &found.job.id)?);
        if self.search.advance(&found.job, look) {
            self.grew_at = look.now;
        }
        let has_ended = found.state != State::Running;
        Ok(look.believe(self.grew_at, |at_rest| self.search.findings(at_rest || has_ended)))
    }

    /// When it fell silent, if that is a stall which has not been delivered.
    fn stalled_at(&self, found: &Found, look: &mut Look<'_>) -> Result<Option<Timestamp>> {
        let Some(stall) = self.spec.stall.filter(|_| found.state == State::Running) else { return Ok(None) };
        let Some(written_at) = jobs::last_output_at(&look.app.store, &found.job)? else { return Ok(None) };
        if self.progress.stalled == Some(written_at) {
            look.on_change(jobs::log_path(&look.app.store, &found.job.id)?);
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

impl Source for JobSource {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        let found = match self.find(look)? {
            Ok(found) => found,
            Err(meanwhile) => return Ok(*meanwhile),
        };
        let (Found { job, state, cursor }, store) = (&found, &look.app.store);
        self.progress.id = Some(job.id.clone());
        self.end_watch.arm(job, look)?;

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
                    .or_trace("read a job's log")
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
            log: Some(jobs::log_path(store, &job.id)?).filter(|path| readiness != Readiness::Pending && path.exists()),
            note: super::processes::add_to_note(self.note(hit.is_some()), job, *state),
            age_seconds: ended_at.map(|at| span::between(at, look.began).as_secs()).filter(|age| *age > 0),
            ..Seen::default()
        };
        let same_run = Progress { output: self.search.bookmark(), ..self.progress.clone() };
        let next = match hit.filter(|_| is_proven_by_line || findings.failure.is_some()) {
            Some(hit) => Progress { output: Bookmark::after(hit), ..same_run },
            None if stalled_at.is_some() => Progress { stalled: stalled_at, ..same_run },
            None => Progress {
                after: Some(self.progress.named_at.unwrap_or(*cursor + u64::from(job.end.is_none()))),
                repository: same_run.repository,
                anywhere: same_run.anywhere,
                ..Progress::default()
            },
        };
        let is_final = self.has_ended || findings.failure.is_some() || (is_proven_by_line && !self.matcher.can_fail());
        let Spec { event, exit_code, .. } = &self.spec;
        Ok(Observation {
            identity: (self.is_quorum && self.matcher.is_empty())
                .then(|| format!("job {} {event:?} {exit_code:?}", job.id)),
            ..Observation::new(readiness, seen)
                .in_state(if stalled_at.is_some() { "stalled" } else { state.name() })
                .then(Checkpoint::of(&next)?)
                .final_if(is_final)
        })
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        Checkpoint::of(&Progress { output: self.search.bookmark(), ..self.progress.clone() })
    }

    fn is_replayable(&self) -> bool {
        true
    }

    fn receipt(&mut self) -> Option<Draft> {
        self.progress.id.as_deref().filter(|_| self.has_ended).map(|id| Draft::marker(jobs::reported_subject(id)))
    }
}
