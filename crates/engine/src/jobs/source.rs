//! Watches a job: its events, its lock and, where there are patterns, its output.

use jiff::Timestamp;
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::job::Job as Spec;
use waitfold_core::error::ensure;
use waitfold_core::jobs::{Job, State};
use waitfold_core::matcher::{self, Findings, Matcher};
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::{Result, Span, span};
use waitfold_store::log::Draft;
use waitfold_store::log::END;
use waitfold_store::store::Store;
use waitfold_sys::trace::Trace;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::{Observer, Source, Start};

use super::finder::{Finder, Progress};
use super::output::Reader;
use super::reports::{self, Report};
use super::search::{self, Bookmark, Search};
use super::{EndWatch, Found, native, processes};
use crate::jobs;

const LAST_LINE_BYTES: u64 = 2048;
/// A job that is continued raises no event.
const SUSPENSION_CHECK: Span = Span::millis(500);

/// A watcher prints one compile's errors in several writes. All of them belong to this failure, and none to the next.
const FAILURE_COMPLETES_WITHIN: Span = Span::millis(150);

struct JobSource {
    spec: Spec,
    progress: Progress,
    finder: Finder,
    matcher: Matcher,
    needs_proof: bool,
    is_quorum: bool,
    /// The wait is for the verdict of a watcher's next round, such as a compile.
    is_of_rounds: bool,
    failure_seen_at: Option<Timestamp>,
    search: Search,
    grew_at: Timestamp,
    end_watch: EndWatch,
    has_ended: bool,
    /// What the last observation tells the caller, if it is ready or failed.
    report: Option<Report>,
}

pub fn start(spec: &Spec, start: &Start<'_>) -> Result<Observer> {
    let mut progress: Progress = start.checkpoint()?.unwrap_or_default();
    let finder = Finder::new(spec, start, &mut progress);
    Ok(Observer::Local(Box::new(JobSource {
        spec: spec.clone(),
        finder,
        search: Search::new(start.matcher.clone(), progress.output.clone()),
        matcher: start.matcher.clone(),
        needs_proof: start.patterns.has_proof(),
        is_quorum: start.is_quorum,
        is_of_rounds: spec.new_only && start.matcher.can_fail() && !start.is_wake,
        failure_seen_at: None,
        progress,
        grew_at: Timestamp::MIN,
        end_watch: EndWatch::default(),
        has_ended: false,
        report: None,
    })))
}

fn watch_output(found: &Found, look: &mut Look<'_>) -> Result<()> {
    if let Some(path) = jobs::output_path(&look.app.store, &found.job)? {
        look.on_change(path);
    }
    Ok(())
}

impl JobSource {
    /// The job that is meant, or else what to say meanwhile. An id of the caller's host comes before a name.
    fn find(&mut self, look: &mut Look<'_>) -> Result<Result<Found, Box<Observation>>> {
        let handle = self.progress.id.as_ref().unwrap_or(&self.spec.name);
        let Some(found) = native::watch(&self.progress.caller, handle, look)? else {
            let mut finding = self.finder.find(&self.spec, &mut self.progress, look)?;
            if let Err(meanwhile) = &mut finding
                && let Readiness::Missing(fault) = &meanwhile.readiness
            {
                **meanwhile = native::explain_absence(&look.app.store, &self.progress.caller, &self.spec.name, fault)?;
            }
            return Ok(finding);
        };
        let has_output = jobs::output_path(&look.app.store, &found.job)?.is_some();
        ensure(
            has_output || (self.matcher.is_empty() && self.spec.stall.is_none()),
            "",
            "the host keeps no live output of this command, so text, regex and stall cannot work: wait for its exit, \
             or have it write to a file and wait on that",
        )?;
        if found.state != State::Running && self.progress.after.is_some_and(|after| after >= found.cursor) {
            let seen = Seen { note: Some("its end has been delivered".into()), ..Seen::default() };
            return Ok(Err(Observation::ready_if(false, seen).finally().into()));
        }
        Ok(Ok(found))
    }

    /// From now on the wait is about this run.
    fn settle_on(&mut self, id: &str, store: &Store) -> Result<()> {
        if self.spec.new_only {
            let from = self.progress.from.unwrap_or(END);
            let position = reports::position(store, &self.progress.caller, id, from)?;
            self.search = Search::new(self.matcher.clone(), Bookmark::at(position));
        }
        self.progress.id = Some(id.into());
        Ok(())
    }

    fn scan(&mut self, found: &Found, look: &mut Look<'_>) -> Result<Findings> {
        if self.matcher.is_empty() {
            return Ok(Findings::default());
        }
        watch_output(found, look)?;
        if self.search.advance(&found.job, look) {
            self.grew_at = look.now;
        }
        let has_ended = found.state != State::Running;
        let findings = look.believe(self.grew_at, |at_rest| self.search.findings(at_rest || has_ended));
        if self.is_of_rounds && findings.failure.is_some() && !has_ended && !look.is_last {
            let seen_at = *self.failure_seen_at.get_or_insert(look.now);
            if !look.has_reached(FAILURE_COMPLETES_WITHIN.after(seen_at)) {
                return Ok(Findings::default());
            }
        }
        Ok(findings)
    }

    /// When it fell silent, if that is a stall which has not been delivered.
    fn stalled_at(&self, found: &Found, look: &mut Look<'_>) -> Result<Option<Timestamp>> {
        let Some(stall) = self.spec.stall.filter(|_| found.state == State::Running) else { return Ok(None) };
        let Some(written_at) = jobs::last_output_at(&look.app.store, &found.job)? else { return Ok(None) };
        if self.progress.stalled == Some(written_at) {
            watch_output(found, look)?;
            return Ok(None);
        }
        Ok(look.has_reached(stall.after(written_at)).then_some(written_at))
    }

    fn note(&self, job: &Job, has_line: bool) -> Option<String> {
        let of_search = match self.search.missed {
            0 => (self.has_ended && self.needs_proof && !has_line).then(|| "it ended without printing the line".into()),
            _ if has_line && !self.matcher.can_fail() => None,
            missed => Some(format!("{missed} bytes of its output are not in the log, and could not be searched")),
        };
        let may_be_buffered = job.starter.is_piped && self.spec.wants_line() && !has_line && !self.has_ended;
        let hint = || may_be_buffered.then(|| "its output is a pipe, so the program may be buffering the line".into());
        of_search.or_else(|| self.progress.doubt.clone()).or_else(hint)
    }
}

impl Source for JobSource {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        self.report = None;
        let found = match self.find(look)? {
            Ok(found) => found,
            Err(meanwhile) => return Ok(*meanwhile),
        };
        let (Found { job, state, cursor }, store) = (&found, &look.app.store);
        if self.progress.id.is_none() {
            self.settle_on(&job.id, store)?;
        }
        if job.native.is_none() {
            self.end_watch.arm(job, look)?;
        }

        let findings = self.scan(&found, look)?;
        let mut readiness = self.spec.readiness(job, *state, &findings, self.needs_proof);
        if readiness == Readiness::Ready && processes::is_stopping(store, job, *state) {
            readiness = Readiness::Pending;
        }
        if readiness == Readiness::Ready && processes::is_suspended(job, *state) {
            readiness = Readiness::Pending;
            look.again_at(SUSPENSION_CHECK.after(look.now));
        }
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
            None if findings.failure.is_some() => {
                // The errors of a watcher's earlier rounds may have been mended since.
                let from = if self.spec.new_only { self.search.start } else { 0 };
                Reader::of(store, job)
                    .and_then(|log| log.digest_from(from))
                    .or_trace("read a job's log")
                    .unwrap_or_default()
            }
            None => {
                let bytes = Reader::of(store, job)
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
            seconds: (*state == State::Running || ended_at.is_some())
                .then(|| span::rounded_seconds(span::between(job.started_at, ended_at.unwrap_or(look.now)))),
            output,
            log: jobs::output_path(store, job)?.filter(|path| readiness != Readiness::Pending && path.exists()),
            note: processes::add_to_note(self.note(job, hit.is_some()), job, *state),
            age_seconds: ended_at.map(|at| span::between(at, look.began).as_secs()).filter(|age| *age > 0),
            ..Seen::default()
        };
        let same_run = Progress { output: self.search.bookmark(), ..self.progress.clone() };
        let next = match hit.filter(|_| self.spec.wants_line() || findings.failure.is_some()) {
            Some(hit) => Progress { output: Bookmark::at(hit.end), ..same_run },
            None if stalled_at.is_some() => Progress { stalled: stalled_at, ..same_run },
            None => Progress {
                after: Some(self.progress.named_at.unwrap_or(*cursor + u64::from(job.end.is_none()))),
                caller: same_run.caller,
                folder: same_run.folder,
                is_folder_given: same_run.is_folder_given,
                repository: same_run.repository,
                anywhere: same_run.anywhere,
                ..Progress::default()
            },
        };
        if self.has_ended || (hit.is_some() && readiness != Readiness::Pending) {
            let mut position = hit.map_or(0, |hit| hit.end);
            if hit.is_some() && !self.has_ended && (!self.spec.new_only || self.is_of_rounds) {
                // A watcher prints its line again and again, and none that is there now can be news later.
                position = search::end_of_last_hit(&self.matcher, store, job, position);
            }
            self.report =
                Some(Report { has_ended: self.has_ended, position, process: self.progress.caller.process.clone() });
        }
        // A job that is ready while it runs can still crash before the wait ends.
        let is_final = self.has_ended || findings.failure.is_some();
        let Spec { event, exit_code, running, .. } = &self.spec;
        Ok(Observation {
            identity: (self.is_quorum && self.matcher.is_empty())
                .then(|| format!("job {} {event:?} {exit_code:?} {running}", job.id)),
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
        reports::draft(&self.progress.caller, self.progress.id.as_deref()?, self.report.as_ref()?)
            .or_trace("note what is reported")
    }
}
