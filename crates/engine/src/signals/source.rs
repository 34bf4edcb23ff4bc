//! Watches for a signal.

use std::path::Path;

use waitfold_core::Result;
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::signal::{Sent, Signal};
use waitfold_core::observation::Observation;
use waitfold_store::log::Filter;
use waitfold_sys::paths;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::{Observer, Source, Start};

struct SignalSource {
    spec: Signal,
    is_quorum: bool,
    has_waited: bool,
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
    let after = start.checkpoint()?.or(spec.after);
    Ok(Observer::Local(Box::new(SignalSource {
        spec: Signal { after, ..spec.clone() },
        is_quorum: start.is_quorum,
        has_waited: false,
    })))
}

impl Source for SignalSource {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        let subject = super::under(&self.spec.key);
        let log = look.log(&subject)?;
        let mut latest = Vec::new();
        let mut candidates = Vec::new();
        for last in log.last_each(&subject)?.into_iter().filter(|event| event.seq > self.spec.after.unwrap_or(0)) {
            let sent: Sent = last.decode()?;
            latest.push((last.seq, sent.clone()));
            match self.spec.after {
                _ if !self.spec.accepts(&sent) => {}
                None => candidates.push((last.seq, (sent, last.at))),
                Some(after) => {
                    for first in log.read(Filter::Only(&last.subject), after, 1)? {
                        candidates.push((first.seq, (first.decode()?, first.at)));
                    }
                }
            }
        }
        let Some((cursor, (sent, sent_at))) = self.spec.choose(candidates) else {
            // None counted when the wait began, so of those that come in a burst the first is the answer.
            self.spec.after.get_or_insert(0);
            self.has_waited = true;
            let nearest = latest.iter().max_by_key(|(cursor, sent)| (self.spec.has_state(sent), *cursor));
            return Ok(self.spec.near_miss(nearest.map(|(_, sent)| sent)));
        };
        // Asking the server's time would delay a wake-up, and a signal that came during the wait has no age.
        let sent_at = if self.has_waited { look.now } else { look.app.store.local_time(sent_at) };
        let identity = self.is_quorum.then(|| format!("signal {cursor}"));
        Ok(Observation { identity, ..self.spec.deliver(cursor, sent, sent_at, look.began)? })
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        Checkpoint::of(&self.spec.after)
    }

    fn is_replayable(&self) -> bool {
        true
    }
}
