//! Watches for a signal.

use std::path::Path;

use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::signal::{Sent, Signal};
use waitfold_core::observation::{Observation, Readiness};
use waitfold_core::signals::{self, Logged, Receipt, Watch};
use waitfold_core::{Result, span};
use waitfold_store::log::{Draft, Event, Filter, Log};
use waitfold_sys::{paths, random_id};
use waitfold_wait::reactor::Look;
use waitfold_wait::source::{Observer, Source, Start};

use crate::callers;

const PAGE: usize = 256;

struct SignalSource {
    watch: Watch,
    is_quorum: bool,
    has_waited: bool,
    receipt: Option<Draft>,
}

pub fn start(spec: &mut Signal, start: &Start<'_>) -> Result<Observer> {
    let store = &start.app.store;
    let is_its_name = |folder: &Path| Some(folder) == start.repository && store.machine().is_none();
    if let Some(folder) = spec.project_folder().filter(|folder| !is_its_name(folder)).map(paths::real) {
        // The worktrees of a bare repository share a folder that is in none.
        let inside = if Some(&*folder) == start.repository { &start.app.env.cwd } else { &folder };
        let name = paths::repository(inside).map(|repository| store.name_of(&repository));
        spec.project = name.or(Some(folder.to_string_lossy().into()));
    }
    let fresh = || (random_id(12), callers::identify(start.caller));
    Ok(Observer::Local(Box::new(SignalSource {
        watch: Watch::new(spec.clone(), start.is_wake, start.checkpoint()?, fresh),
        is_quorum: start.is_quorum,
        has_waited: false,
        receipt: None,
    })))
}

fn logged(event: &Event) -> Result<Logged> {
    Ok(Logged { cursor: event.seq, at: event.at, sent: event.decode()? })
}

impl SignalSource {
    /// Fixes which of the signals that are already in the log can count.
    fn set_start(&mut self, log: &dyn Log, look: &Look<'_>) -> Result<()> {
        let progress = &mut self.watch.progress;
        if progress.is_caught_up || progress.since.is_some() {
            return Ok(());
        }
        if self.watch.spec.new_only {
            progress.after = log.head()?;
            progress.is_caught_up = true;
        } else {
            let store = &look.app.store;
            let wait_began = span::shifted(look.began, store.clock_lead());
            progress.since = Some(signals::cutoff(callers::session_began(store, &progress.caller)?, wait_began));
        }
        Ok(())
    }

    fn stored_receipt(&self, log: &dyn Log, sent: &Sent) -> Result<Receipt> {
        Ok(log.get(&super::receipt_subject(&self.watch.progress.caller, sent))?.unwrap_or_default())
    }

    /// Of the signals with the same project and state as `last`, the one that could be the answer.
    fn candidate(&self, log: &dyn Log, last: &Logged) -> Result<Option<Logged>> {
        let watch = &self.watch;
        // Behind a signal that is too old, only one of the caller's own session can count.
        let has_none = !watch.is_recent(last) && watch.progress.caller.session.is_none();
        if has_none || watch.readiness(&last.sent) == Readiness::Pending {
            return Ok(None);
        }
        let subject = super::subject(&last.sent);
        let first_recent = |events: &[Event]| {
            let mut signals = events.iter().map(logged);
            signals.find(|signal| signal.as_ref().map_or(true, |signal| watch.is_recent(signal))).transpose()
        };
        if !watch.takes_first() {
            if watch.is_recent(last) {
                return Ok(Some(last.clone()));
            }
            return first_recent(&log.read_back(Filter::Only(&subject), last.cursor, PAGE)?);
        }
        let mut after = watch.progress.after;
        if watch.skips_told() && after < last.cursor {
            after = after.max(self.stored_receipt(log, &last.sent)?.told_by_others(&watch.progress));
        }
        // Usually the very first is recent.
        let mut page_size = 1;
        while after < last.cursor {
            let page = log.read(Filter::Only(&subject), after, page_size)?;
            if let Some(signal) = first_recent(&page)? {
                return Ok(Some(signal));
            }
            after = page.last().map_or(last.cursor, |event| event.seq);
            page_size = PAGE;
        }
        Ok(None)
    }
}

impl Source for SignalSource {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        let subject = super::under(&self.watch.spec.key);
        let log = look.log(&subject)?;
        self.set_start(log, look)?;
        let events =
            log.last_each(&subject)?.into_iter().filter(|event| event.seq > self.watch.spec.after.unwrap_or(0));
        let latest = events.map(|event| logged(&event)).collect::<Result<Vec<_>>>()?;
        // A later signal can take an earlier one back, even if it is no answer itself.
        let mut candidates = if self.watch.takes_first() { Vec::new() } else { latest.clone() };
        for last in &latest {
            candidates.extend(self.candidate(log, last)?);
        }
        let Some(answer) = self.watch.choose(&candidates) else {
            self.watch.catch_up(&latest);
            self.has_waited = true;
            return Ok(self.watch.near_miss(&latest));
        };
        let answer = self.watch.later_failure(answer, &latest).unwrap_or(answer);
        if self.watch.is_wake {
            let progress = &self.watch.progress;
            let receipt = self.stored_receipt(log, &answer.sent)?.advanced(answer.cursor, progress);
            let subject = super::receipt_subject(&progress.caller, &answer.sent);
            self.receipt = receipt.map(|receipt| Draft::new(subject, &receipt)).transpose()?;
        }
        // Asking the server's time would delay a wake-up, and a signal that came during the wait has no age.
        let sent_at = if self.has_waited { look.now } else { look.app.store.local_time(answer.at) };
        let observation = self.watch.deliver(answer, sent_at, look.began)?;
        let is_counted = self.is_quorum && observation.readiness == Readiness::Ready;
        Ok(Observation { identity: is_counted.then(|| format!("signal {}", answer.cursor)), ..observation })
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        Checkpoint::of(&self.watch.progress)
    }

    fn is_replayable(&self) -> bool {
        true
    }

    fn receipt(&mut self) -> Option<Draft> {
        self.receipt.take()
    }
}
