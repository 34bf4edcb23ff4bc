//! Watches a path.

use jiff::Timestamp;
use waitfold_core::condition::file::{Baseline, Event, File};
use waitfold_core::matcher::{Matcher, Patterns};
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::{Error, Result};

use super::follower::{Follower, stamp_at};
use super::{Look, Source, Start, Watch};
use crate::paths;
use crate::platform::Stamp;

pub fn start(spec: &mut File, patterns: &Patterns, matcher: Matcher, start: &Start<'_>) -> Result<Source> {
    // What cannot be read at the start is refused. Later, the same trouble may pass.
    let at_once = |error| Error { is_passing: false, ..error };
    let identity = start.is_quorum.then(|| format!("{:?} {:?} {patterns:?}", paths::real(&spec.path), spec.event));
    if spec.event() != Event::Contains {
        if spec.event() == Event::Changed && spec.since.is_none() {
            spec.since = Some(baseline(stamp_at(&spec.path).map_err(at_once)?));
        }
        return Ok(Source::Local(Box::new(PathState { spec: spec.clone(), identity, seen: None, has_changed: false })));
    }
    let follower = |since| Follower::new(spec.path.clone(), matcher.clone(), start.policy.clone(), since);
    follower(None).open().map_err(at_once)?;
    let since = match &spec.since {
        None if spec.new_only => Some(follower(None).baseline(None).map_err(at_once)?),
        given => given.clone(),
    };
    let follower = follower(since.as_ref());
    spec.since = since;
    Ok(Source::Local(Box::new(Lines { spec: spec.clone(), identity, follower, can_fail: matcher.can_fail() })))
}

fn baseline(stamp: Option<Stamp>) -> Baseline {
    stamp.map_or(Baseline::MISSING, |stamp| Baseline::Marks(vec![stamp.fingerprint()]))
}

fn still_changing() -> Seen {
    Seen { note: Some("it has not settled yet".into()), ..Seen::default() }
}

struct PathState {
    spec: File,
    identity: Option<String>,
    /// The metadata at the last look, and since when it has been so.
    seen: Option<(Option<Stamp>, Timestamp)>,
    has_changed: bool,
}

impl Watch for PathState {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        look.on_change(&self.spec.path);
        let stamp = stamp_at(&self.spec.path)?;
        let quiet_since = match self.seen {
            Some((earlier, since)) if earlier == stamp => since.min(look.now),
            None if let Some(stamp) = stamp => stamp.changed_at.min(look.now),
            _ => look.now,
        };
        self.seen = Some((stamp, quiet_since));
        self.has_changed |= self.spec.since.as_ref().is_some_and(|since| *since != baseline(stamp));
        let holds = match self.spec.event() {
            Event::Missing => stamp.is_none(),
            Event::Changed => self.has_changed,
            _ => stamp.is_some(),
        };
        let mut observation = match self.spec.settle {
            Some(settle) if holds && !look.has_reached(settle.after(quiet_since)) => {
                Observation::ready_if(false, still_changing())
            }
            _ => Observation::ready_if(holds, Seen::default()),
        };
        if self.has_changed && observation.is_resolved() {
            observation = observation.finally().then(File { since: Some(baseline(stamp)), ..self.spec.clone() });
        }
        Ok(Observation { identity: self.identity.take(), ..observation })
    }
}

struct Lines {
    spec: File,
    identity: Option<String>,
    follower: Follower,
    can_fail: bool,
}

impl Watch for Lines {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        let findings = self.follower.advance(look)?;
        let has_failed = findings.failure.is_some();
        let observation = match (findings.decisive(), self.spec.settle) {
            (None, _) => {
                let note = (!self.follower.exists()).then(|| "there is no such file yet".into());
                Observation::ready_if(false, Seen { note, ..Seen::default() })
            }
            (Some(_), Some(settle)) if !has_failed && !look.has_reached(settle.after(self.follower.changed_at)) => {
                Observation::ready_if(false, still_changing())
            }
            (Some(hit), _) => {
                let readiness = if has_failed { Readiness::Failed } else { Readiness::Ready };
                let next = File { since: self.follower.baseline_after(hit).ok(), ..self.spec.clone() };
                let observation = Observation::new(readiness, Seen { line: Some(hit.line.clone()), ..Seen::default() });
                // A failure that comes after the proof still wins.
                Observation { is_final: has_failed || !self.can_fail, ..observation.then(next) }
            }
        };
        Ok(Observation { identity: self.identity.take(), ..observation })
    }
}
