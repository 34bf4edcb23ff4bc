//! Watches a path.

use std::path::Path;
use std::time::Instant;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::file::{Event, File};
use waitfold_core::error::ensure;
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::{Result, Span};
use waitfold_sys::paths;
use waitfold_sys::platform::Stamp;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::{Observer, Source, Start};

use super::folder;
use super::follower::{Bookmark, Follower, Quiet, fingerprint_of, stamp_at, unreadable};

/// A busy folder is walked for at most one part in this many of the time.
const WALK_SHARE: u32 = 10;

/// The path up to its last name with a `*`.
fn starred_part(path: &Path) -> Option<&Path> {
    path.ancestors().find(|part| part.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'*')))
}

/// 0 stands for no file.
fn baseline_of(stamp: Option<Stamp>) -> u64 {
    stamp.map_or(0, |stamp| stamp.write_fingerprint())
}

pub fn start(spec: &File, start: &Start<'_>) -> Result<Observer> {
    // What cannot be read at the start is refused. Later, the same error is transient.
    let refuse = |error: waitfold_core::Error| if error.is_transient() { error.transient_if(false) } else { error };
    let is_pattern =
        start.checkpoint.is_empty() && starred_part(&spec.path).is_some_and(|part| part.symlink_metadata().is_err());
    ensure(!is_pattern, "path", "has a *, but patterns are not expanded: name one file, or use a command condition")?;
    let identity =
        start.is_quorum.then(|| format!("{:?} {:?} {:?}", paths::real(&spec.path), spec.event, start.patterns));
    if spec.event() != Event::Contains {
        let mut progress: PathProgress = start.checkpoint()?.unwrap_or_default();
        if spec.event() == Event::Changed && progress.baseline.is_none() {
            progress.baseline = Some(baseline_of(stamp_at(&spec.path).map_err(refuse)?));
        }
        return Ok(Observer::Local(Box::new(PathSource {
            spec: spec.clone(),
            identity,
            progress,
            next_walk: Timestamp::MIN,
        })));
    }
    let mut follower = Follower::new(spec.path.clone(), start.matcher.clone(), start.policy.clone());
    follower.open().map_err(refuse)?;
    match start.checkpoint::<Bookmark>()? {
        Some(bookmark) => follower.resume(bookmark),
        None if spec.new_only => follower.skip_what_is_there().map_err(refuse)?,
        None => {}
    }
    Ok(Observer::Local(Box::new(LineSource {
        spec: spec.clone(),
        identity,
        follower,
        can_fail: start.matcher.can_fail(),
    })))
}

fn pending(note: Option<&str>) -> Observation {
    Observation::ready_if(false, Seen { note: note.map(Into::into), ..Seen::default() })
}

const STILL_CHANGING: &str = "it has not settled yet";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct PathProgress {
    /// For `changed`: the fingerprint of the metadata when the wait began.
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<u64>,
    has_changed: bool,
    /// For `settle`.
    #[serde(skip_serializing_if = "Option::is_none")]
    quiet: Option<Quiet>,
}

struct PathSource {
    spec: File,
    identity: Option<String>,
    progress: PathProgress,
    /// A folder that cannot have settled yet is not walked before this.
    next_walk: Timestamp,
}

impl PathSource {
    fn has_settled(&mut self, settle: Span, mut stamp: Option<Stamp>, look: &mut Look<'_>) -> Result<bool> {
        if let Some(own) = stamp.filter(|_| self.spec.path.is_dir()) {
            let is_too_early = self.progress.quiet.is_some_and(|quiet| !look.has_reached(settle.after(quiet.since)));
            if is_too_early && !look.has_reached(self.next_walk) {
                return Ok(false);
            }
            let began = Instant::now();
            stamp = folder::stamp_with_contents(&self.spec.path, own, || look.should_yield()).map_err(unreadable)?;
            if stamp.is_none() {
                return Ok(false);
            }
            self.next_walk = look.now.checked_add(began.elapsed() * WALK_SHARE).unwrap_or(look.now);
        }
        Ok(look.has_reached(settle.after(Quiet::update(&mut self.progress.quiet, stamp, look.now))))
    }
}

impl Source for PathSource {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        look.on_change(&self.spec.path);
        let stamp = stamp_at(&self.spec.path)?;
        let progress = &mut self.progress;
        // The baseline of a wait that 0.1.0 stored is the whole fingerprint.
        let unchanged = [baseline_of(stamp), fingerprint_of(stamp)];
        if !progress.has_changed && progress.baseline.is_some_and(|baseline| !unchanged.contains(&baseline)) {
            progress.has_changed = true;
            look.must_save = true;
        }
        let holds = match self.spec.event() {
            Event::Missing => stamp.is_none(),
            Event::Changed => progress.has_changed,
            Event::Exists | Event::Contains => stamp.is_some(),
        };
        let has_settled = self.spec.settle.map_or(Ok(true), |settle| self.has_settled(settle, stamp, look))?;
        let mut observation = match holds && !has_settled {
            true => pending(Some(STILL_CHANGING)),
            false => Observation::ready_if(holds, Seen::default()),
        };
        if self.progress.has_changed && observation.is_resolved() {
            let next = PathProgress { baseline: Some(baseline_of(stamp)), ..PathProgress::default() };
            observation = observation.finally().then(Checkpoint::of(&next)?);
        }
        Ok(Observation { identity: self.identity.take(), ..observation })
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        // A checkpoint also tells the next call that a name with a `*` has been found to be a real one.
        let is_stateless = self.progress.baseline.is_none()
            && self.progress.quiet.is_none()
            && starred_part(&self.spec.path).is_none();
        Checkpoint::of(&(!is_stateless).then_some(&self.progress))
    }
}

struct LineSource {
    spec: File,
    identity: Option<String>,
    follower: Follower,
    can_fail: bool,
}

impl LineSource {
    fn has_settled(&self, look: &mut Look<'_>) -> bool {
        let quiet_since: Timestamp = self.follower.quiet_since(look.now);
        self.spec.settle.is_none_or(|settle| look.has_reached(settle.after(quiet_since)))
    }
}

impl Source for LineSource {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        let findings = self.follower.advance(look)?;
        let has_failed = findings.failure.is_some();
        let observation = match findings.decisive() {
            None => pending((!self.follower.exists()).then_some("there is no such file yet")),
            Some(_) if !has_failed && !self.has_settled(look) => pending(Some(STILL_CHANGING)),
            Some(hit) => {
                let readiness = if has_failed { Readiness::Failed } else { Readiness::Ready };
                let may_hide_failure = self.can_fail && !has_failed && self.follower.has_missed_some();
                let note = may_hide_failure
                    .then(|| "the log was replaced between two calls, and the end of the old one is gone".into());
                let seen = Seen { line: Some(hit.line.clone()), note, ..Seen::default() };
                let next = Checkpoint::of(&self.follower.bookmark_after(hit)?)?;
                // A failure that comes after the proof still wins.
                Observation::new(readiness, seen).then(next).final_if(has_failed || !self.can_fail)
            }
        };
        Ok(Observation { identity: self.identity.take(), ..observation })
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        Checkpoint::of(self.follower.bookmark())
    }
}
