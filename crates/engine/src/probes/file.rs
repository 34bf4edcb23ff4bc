//! Watches a path.

use std::path::Path;
use std::time::Instant;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::file::{Event, File};
use waitfold_core::error::ensure;
use waitfold_core::matcher::Hit;
use waitfold_core::observation::{Observation, Readiness, Seen};
use waitfold_core::{Error, Result, Span, shell_syntax, span};
use waitfold_sys::paths;
use waitfold_sys::platform::Stamp;
use waitfold_wait::reactor::Look;
use waitfold_wait::source::{Observer, Source, Start};

use super::folder;
use super::follower::{Bookmark, Follower, Quiet, fingerprint_of, stamp_at, unreadable};

/// A busy folder is walked for at most one part in this many of the time.
const WALK_SHARE: u32 = 10;
/// A log that has been untouched for this long may be an earlier run's.
const STALE_AFTER: Span = Span::seconds(60);
/// How long the command that an agent has just started is given to replace such a log.
const REPLACED_WITHIN: Span = Span::seconds(5);

/// The path up to its last name that seems to be written for a shell. A name such as `[id]` may well be yet to come, so
/// it is doubted only where a mistake would make the condition ready.
fn doubtful_part(spec: &File) -> Option<&Path> {
    let is_doubtful =
        |name: &str| name.contains('*') || (spec.event() == Event::Missing && shell_syntax::may_need_expanding(name));
    spec.path.ancestors().find(|part| part.file_name().is_some_and(|name| is_doubtful(&name.to_string_lossy())))
}

/// Refuses a path that cannot name what was meant.
fn check_path(spec: &File) -> Result<()> {
    ensure(
        doubtful_part(spec).is_none_or(|part| part.symlink_metadata().is_ok()),
        "path",
        "seems written for a shell, but variables and patterns are not expanded: name one file, or use a command condition",
    )?;
    if spec.event() == Event::Missing
        && let Some(file) = spec.path.ancestors().skip(1).find(|part| part.is_file())
    {
        let advice =
            if file.ends_with(".git") { ": git rev-parse --git-dir gives a worktree's own folder" } else { "" };
        return Err(Error::at("path", format_args!("can never exist, since {} is a file{advice}", file.display())));
    }
    Ok(())
}

/// Stillness before the wait does not count: the writer may be yet to start.
fn has_been_quiet(settle: Span, since: Timestamp, look: &mut Look<'_>) -> bool {
    look.has_reached(settle.after(since.max(look.began)))
}

/// 0 stands for no file.
fn baseline_of(stamp: Option<Stamp>) -> u64 {
    stamp.map_or(0, |stamp| stamp.write_fingerprint())
}

pub fn start(spec: &File, start: &Start<'_>) -> Result<Observer> {
    // What cannot be read at the start is refused. Later, the same error is transient.
    let refuse = |error: Error| if error.is_transient() { error.transient_if(false) } else { error };
    if start.checkpoint.is_empty() {
        check_path(spec)?;
    }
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
    follower.check().map_err(refuse)?;
    match start.checkpoint::<Bookmark>()? {
        Some(bookmark) => follower.resume(bookmark),
        None => follower.begin(spec.new_only).map_err(refuse)?,
    }
    Ok(Observer::Local(Box::new(LineSource {
        spec: spec.clone(),
        identity,
        follower,
        can_fail: start.matcher.can_fail(),
        is_wake: start.is_wake,
        is_for_agent: start.caller.session.is_some(),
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
            let is_too_early = self.progress.quiet.is_some_and(|quiet| !has_been_quiet(settle, quiet.since, look));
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
        Ok(has_been_quiet(settle, Quiet::update(&mut self.progress.quiet, stamp, look.now), look))
    }
}

impl Source for PathSource {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        look.on_change(&self.spec.path);
        let mut stamp = stamp_at(&self.spec.path)?;
        if self.spec.event() == Event::Missing && stamp.is_none() {
            // Browsers and editors use a link that leads nowhere as a lock.
            let link = self.spec.path.symlink_metadata().ok().filter(|found| found.is_symlink());
            stamp = link.map(|link| Stamp::completing(&self.spec.path, &link)).transpose().map_err(unreadable)?;
        }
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
        let lacks_folder =
            self.spec.event() == Event::Missing && holds && self.spec.path.parent().is_some_and(|it| !it.exists());
        let note = lacks_folder.then(|| "its folder does not exist either".into());
        let mut observation = match holds && !has_settled {
            true => pending(Some(STILL_CHANGING)),
            false => Observation::ready_if(holds, Seen { note, ..Seen::default() }),
        };
        if self.progress.has_changed && observation.is_resolved() {
            let next = PathProgress { baseline: Some(baseline_of(stamp)), ..PathProgress::default() };
            observation = observation.finally().then(Checkpoint::of(&next)?);
        }
        Ok(Observation { identity: self.identity.take(), ..observation })
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        // A checkpoint also tells the next call that a doubtful name has been found to be a real one.
        let is_stateless =
            self.progress.baseline.is_none() && self.progress.quiet.is_none() && doubtful_part(&self.spec).is_none();
        Checkpoint::of(&(!is_stateless).then_some(&self.progress))
    }
}

struct LineSource {
    spec: File,
    identity: Option<String>,
    follower: Follower,
    can_fail: bool,
    is_wake: bool,
    is_for_agent: bool,
}

impl LineSource {
    fn has_settled(&self, look: &mut Look<'_>) -> bool {
        let quiet_since: Timestamp = self.follower.quiet_since(look.now);
        self.spec.settle.is_none_or(|settle| has_been_quiet(settle, quiet_since, look))
    }

    fn is_stale(&self, hit: &Hit, look: &Look<'_>) -> bool {
        self.follower.is_old(hit) && STALE_AFTER.after(self.follower.quiet_since(look.now)) < look.began
    }

    fn may_be_replaced(&self, hit: &Hit, look: &mut Look<'_>) -> bool {
        let is_doubted = self.is_for_agent && !self.is_wake && self.is_stale(hit, look);
        is_doubted && !look.is_last && !look.has_reached(REPLACED_WITHIN.after(look.began))
    }

    fn note_on_proof(&self, hit: &Hit, look: &Look<'_>) -> Result<Option<&'static str>> {
        if self.is_stale(hit, look) {
            return Ok(Some(
                "the log is older than this wait: if a new run is yet to write it, use new_only (--new-only)",
            ));
        }
        if self.can_fail && self.follower.has_missed_some() {
            return Ok(Some("the log was replaced between two calls, and the end of the old one is gone"));
        }
        let is_gone = !self.is_wake && !self.follower.is_old(hit) && !self.follower.still_holds(hit)?;
        Ok(is_gone.then_some("the log has been replaced since it had this line"))
    }
}

impl Source for LineSource {
    fn look(&mut self, look: &mut Look<'_>) -> Result<Observation> {
        let findings = self.follower.advance(look)?;
        let has_failed = findings.failure.is_some();
        let observation = match findings.decisive() {
            None if self.follower.has_lost_proof() => {
                pending(Some("the line was there, but the log has been replaced"))
            }
            None => pending((!self.follower.exists()).then_some("there is no such file yet")),
            Some(_) if !has_failed && !self.has_settled(look) => pending(Some(STILL_CHANGING)),
            Some(hit) if !has_failed && self.may_be_replaced(hit, look) => {
                pending(Some("the log may be an earlier run's"))
            }
            Some(hit) => {
                let age = span::between(self.follower.quiet_since(look.now), look.began).as_secs();
                let age_seconds = self.is_stale(hit, look).then_some(age);
                let readiness = if has_failed { Readiness::Failed } else { Readiness::Ready };
                let note = if has_failed { None } else { self.note_on_proof(hit, look)?.map(Into::into) };
                let seen = Seen { line: Some(hit.line.clone()), note, age_seconds, ..Seen::default() };
                let next = Checkpoint::of(&self.follower.bookmark_after(hit)?)?;
                // A failure that comes after the proof still wins, and a new run may wipe out an old one's line.
                let may_change = self.can_fail || (!self.is_wake && self.follower.is_old(hit));
                Observation::new(readiness, seen).then(next).final_if(has_failed || !may_change)
            }
        };
        Ok(Observation { identity: self.identity.take(), ..observation })
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        Checkpoint::of(self.follower.bookmark())
    }
}
