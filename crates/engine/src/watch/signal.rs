//! Watches for a signal.

use std::path::Path;

use waitfold_core::condition::signal::{Sent, Signal};
use waitfold_core::observation::Observation;
use waitfold_core::{Result, span};

use super::{Look, Source, Start, Watch};
use crate::log::{Event, Filter};
use crate::{paths, signals};

struct SignalWatch {
    spec: Signal,
    is_quorum: bool,
    has_waited: bool,
}

pub fn start(spec: &mut Signal, start: &Start<'_>) -> Result<Source> {
    let store = &start.engine.store;
    let is_its_name = |folder: &Path| Some(folder) == start.repository && store.shared().is_none();
    if let Some(folder) = spec.project_folder().filter(|folder| !is_its_name(folder)).map(paths::real) {
        // The worktrees of a bare repository share a folder that is in none.
        let inside = if Some(&*folder) == start.repository { &start.engine.env.cwd } else { &folder };
        let name = paths::repository(inside).map(|repository| store.name_of(&repository));
        spec.project = name.or(Some(folder.to_string_lossy().into()));
    }
    Ok(Source::Local(Box::new(SignalWatch { spec: spec.clone(), is_quorum: start.is_quorum, has_waited: false })))
}

impl Watch for SignalWatch {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        let subject = signals::under(&self.spec.key);
        let log = look.log(&subject)?;
        let mut latest = log.last_each(&subject)?;
        latest.retain(|event| event.seq > self.spec.after.unwrap_or(0));
        let is_accepted = |event: &&Event| event.decode().is_some_and(|sent| self.spec.accepts(&sent));
        let mut candidates = Vec::new();
        for last in latest.iter().filter(is_accepted) {
            match self.spec.after {
                Some(after) => candidates.extend(log.read(Filter::Only(&last.subject), after, 1)?),
                None => candidates.push(last.clone()),
            }
        }
        let chosen =
            self.spec.choose(candidates.iter().filter_map(|event| Some((event.seq, (event.decode()?, event.at)))));
        let Some((cursor, (sent, sent_at))) = chosen else {
            // None counted when the wait began, so of those that come in a burst the first is the answer.
            self.spec.after.get_or_insert(0);
            self.has_waited = true;
            let nearest = latest.iter().filter_map(|event| Some((event.decode::<Sent>()?, event.seq)));
            let nearest = nearest.max_by_key(|(sent, seq)| (self.spec.has_state(sent), *seq));
            return Ok(self.spec.near_miss(nearest.as_ref().map(|(sent, _)| sent)));
        };
        // Asking the server's time would delay a wake-up, and a signal that came during the wait has no age.
        let sent_at = if self.has_waited { look.now } else { span::shifted(sent_at, -look.engine.store.clock_lead()) };
        let identity = self.is_quorum.then(|| format!("signal {cursor}"));
        Ok(Observation { identity, ..self.spec.deliver(cursor, sent, sent_at, look.began) })
    }
}
