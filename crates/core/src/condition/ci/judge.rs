//! Decides from GitHub's data whether a commit's checks have passed, failed or are pending.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Ci;
use super::api::{Explanation, Pull, Snapshot};
use super::checks::{Check, Mark, Role, TARGET_EVENT, current, run_behind};
use super::expected::Expected;
use crate::observation::{Observation, Readiness, Seen};
use crate::{span, text};

/// How long green must last. A quick check can pass before a slow one is registered, and old green can be a moment older
/// than a new run.
const CONFIRMATION: Duration = Duration::from_secs(10);
const SHOWN_NAMES: usize = 5;

fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let names: BTreeSet<_> = names.into_iter().collect();
    let shown: Vec<_> = names.iter().take(SHOWN_NAMES).map(|name| text::head(name, 80)).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn names(checks: &[&Check]) -> String {
    listed(checks.iter().map(|check| &check.name))
}

fn noted(readiness: Readiness, state: &'static str, note: String) -> Observation {
    let is_final = readiness != Readiness::Pending;
    Observation { is_final, ..Observation::new(readiness, Seen { note: Some(note), ..Seen::default() }) }
        .in_state(state)
}

pub fn not_pushed(repo: &str) -> Observation {
    noted(Readiness::Pending, "not_pushed", format!("{repo} does not have this commit yet"))
}

/// The checkout's idea of a branch is out of date.
pub fn branch_has_moved(branch: &str, head: &str) -> Observation {
    let note = format!("on GitHub, {branch} is now {head}: update it here, or name the commit by its id");
    noted(Readiness::Failed, "superseded", note)
}

/// A pull request is green, but without the work in the caller's checkout, as after a push that was rejected.
pub fn work_is_not_pushed(head: &str) -> Observation {
    let note =
        format!("{head} passed, but the branch here has later commits: push them, or name that commit by its id");
    noted(Readiness::Failed, "not_pushed", note)
}

/// Why a pull request that is pinned to `pinned` cannot be judged, if it cannot. `pushed` is a head that the checkout
/// knows to be newer than the one that the API `reported`.
pub fn head_problem(pinned: &str, reported: &str, pushed: Option<&str>) -> Option<Observation> {
    let head = pushed.unwrap_or(reported);
    if head != pinned {
        return Some(noted(Readiness::Failed, "superseded", format!("the pull request's head is now {head}")));
    }
    let note = format!("the pull request still shows {reported}; if that is right, run git fetch");
    pushed.map(|_| noted(Readiness::Pending, "not_pushed", note))
}

/// Why the checks of a pull request cannot show that it is good, if they cannot.
pub fn pull_problem(pull: &Pull) -> Option<Observation> {
    if pull.is_open() && pull.mergeable == Some(false) {
        let note = format!("it has conflicts with {}, so GitHub runs no pull_request workflow", pull.base.branch);
        return Some(noted(Readiness::Failed, "conflict", note));
    }
    (!pull.is_open() && !pull.merged)
        .then(|| noted(Readiness::Failed, "closed", "it was closed without a merge".into()))
}

/// A failed result, to which the cause can be added.
pub struct Red {
    pub first: Check,
    note: String,
}

impl Red {
    pub fn observation(self, Explanation { step, lines }: Explanation) -> Observation {
        let Check { name, conclusion, url, .. } = self.first;
        let mut result = json!({"job": name, "step": step, "conclusion": conclusion, "url": url});
        if let Some(fields) = result.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        let mut observation = noted(Readiness::Failed, "failed", self.note);
        observation.seen.result = Some(result);
        observation.seen.stdout = lines;
        observation
    }
}

/// The checks that have a say in the verdict.
fn relevant(spec: &Ci, expected: &Expected, all: &[Check]) -> Vec<Check> {
    let is_own = |check: &Check| {
        (check.run.is_some() && check.run == expected.own_run) || (check.job.is_some() && check.job == expected.own_job)
    };
    // A nightly run often has the same jobs as a push's run, and then the name means those of the push.
    let related: HashSet<_> =
        all.iter().filter(|check| check.role != Role::Unrelated).map(|check| &check.name).collect();
    let is_asked_for =
        |name: &String| (spec.checks.contains(name) || expected.required.contains(name)) && !related.contains(name);
    let counts = |check: &Check| spec.run.is_some() || check.role != Role::Unrelated || is_asked_for(&check.name);
    all.iter().filter(|check| !is_own(check) && counts(check)).cloned().collect()
}

/// Judges the successive snapshots of one commit. It is saved between the calls of a wait, so that no period restarts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Judge {
    /// When the commit was first seen on GitHub.
    began: Option<Timestamp>,
    /// Since when checks have been missing.
    absent_since: Option<Timestamp>,
    green: Option<Green>,
}

/// Checks that have all passed, and since when they have been the same.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Green {
    fingerprint: u64,
    since: Timestamp,
}

impl Judge {
    /// `interval` is the pause between two looks.
    pub fn judge(
        &mut self,
        spec: &Ci,
        expected: &Expected,
        snapshot: &Snapshot,
        interval: Duration,
    ) -> Result<Observation, Box<Red>> {
        let now = snapshot.taken_at;
        let began = *self.began.get_or_insert(now);
        let absent_since = self.absent_since.take();
        let green = self.green.take();
        let grace = spec.grace.unwrap_or(Ci::DEFAULT_GRACE).duration();

        let everything = current(snapshot);
        let all = relevant(spec, expected, &everything);
        let wanted: HashSet<_> = spec.checks.iter().collect();
        let counted = || all.iter().filter(|check| wanted.is_empty() || wanted.contains(&check.name));
        // List a workflow only if none of its jobs has the same mark.
        let marked = |mark| {
            let (workflows, own): (Vec<_>, Vec<_>) =
                counted().filter(|check| check.mark == mark).partition(|check| check.run.is_some());
            if own.is_empty() && (mark != Mark::Passed || !wanted.is_empty()) { workflows } else { own }
        };
        let failed = marked(Mark::Failed);
        let unfinished = marked(Mark::Unfinished);
        let passed = marked(Mark::Passed);

        // One failure often cancels the other checks, so show the failure that caused it.
        if let Some(first) = failed.iter().min_by_key(|check| check.conclusion.as_deref() == Some("cancelled")) {
            return Err(Box::new(Red { first: (*first).clone(), note: format!("failed: {}", names(&failed)) }));
        }
        let waiting =
            |names| noted(Readiness::Pending, "running", format!("{} passed; waiting for {names}", passed.len()));
        if !unfinished.is_empty() {
            return Ok(waiting(names(&unfinished)));
        }
        if let Some(run) = run_behind(snapshot, &wanted, &expected.declared, expected.own_run) {
            return Ok(waiting(format!("run {}", run.id)));
        }
        // A workflow passes even if its job of the same name was skipped.
        let jobs: HashSet<_> = counted().filter(|check| check.run.is_none()).map(|check| &check.name).collect();
        let proves =
            |check: &&Check| check.mark == Mark::Passed && (check.run.is_none() || !jobs.contains(&check.name));
        let proven: HashSet<_> = counted().filter(proves).map(|check| &check.name).collect();
        let unproven: Vec<_> = wanted.difference(&proven).copied().collect();
        if !unproven.is_empty() && all.iter().any(|check| check.mark == Mark::Unfinished) {
            return Ok(waiting(listed(unproven)));
        }
        // GitHub accepts a required check that was skipped.
        let has_reported = |name: &String| everything.iter().any(|check| check.run.is_none() && check.name == *name);
        let unreported: Vec<_> = expected.required.iter().filter(|name| !has_reported(name)).collect();
        let is_named = !wanted.is_empty() || spec.run.is_some();
        let has_skipped_tests = expected.pull.as_ref().is_some_and(|pull| pull.draft)
            || snapshot.runs.iter().any(|run| run.event == "pull_request" && Mark::of_run(run) == Mark::Skipped);
        let is_target = |check: &Check| check.event.as_deref() == Some(TARGET_EVENT);
        let is_test = |check: &Check| check.role == Role::Main && !(has_skipped_tests && is_target(check));
        let is_own_workflow = |check: &&Check| check.event.is_some() && !is_target(check);
        let lacks_workflow = !is_named && expected.has_test_workflows && !passed.iter().any(is_own_workflow);
        let is_tested = !lacks_workflow
            && passed.iter().any(|check| is_named || is_test(check) || expected.required.contains(&check.name));
        if !is_tested || !unproven.is_empty() || !unreported.is_empty() {
            let since = *self.absent_since.insert(absent_since.unwrap_or(now));
            let there = listed(everything.iter().map(|check| &check.name));
            let note = if !unreported.is_empty() {
                format!("required, but not reported: {}", listed(unreported))
            } else if everything.is_empty() {
                format!("{} has no checks for this commit", spec.repo.as_deref().unwrap_or_default())
            } else if !unproven.is_empty() {
                format!("absent or skipped: {}; the commit has {there}", listed(unproven))
            } else if lacks_workflow && !passed.is_empty() {
                format!("none of the commit's own workflows ran; name a check if it tests this commit: {there}")
            } else if passed.iter().any(|check| is_target(check)) {
                format!("only {TARGET_EVENT} workflows ran; name a check if it tests this commit: {there}")
            } else if everything.iter().any(|check| check.role == Role::Main && check.mark == Mark::Skipped) {
                format!("all were skipped: {there}")
            } else {
                format!("none tests this commit; name one in checks if it does: {there}")
            };
            let is_over = span::between(since, now) >= grace;
            return Ok(noted(if is_over { Readiness::Failed } else { Readiness::Pending }, "no_checks", note));
        }

        let fingerprint = text::fingerprint(format!("{:?}", counted().collect::<Vec<_>>()).as_bytes());
        let earlier = green.filter(|green| green.fingerprint == fingerprint);
        let Green { since, .. } = *self.green.insert(earlier.unwrap_or(Green { fingerprint, since: now }));
        if let Some(awaited) = expected.awaited(snapshot, grace, began, now) {
            return Ok(waiting(awaited));
        }
        // A pull request says when it last changed, so any later look will do.
        let confirmation = CONFIRMATION.min(grace).min(if spec.pr.is_some() { interval } else { Duration::MAX });
        let is_confirmed = earlier.is_some() && span::between(since, now) >= confirmation;
        // The run that is waiting cannot end, so nothing shows that it has no more jobs to start.
        let is_closed_set = !wanted.is_empty() || (spec.run.is_some() && spec.run != expected.own_run);
        // A pass from before the wait may be about to be replaced by a run that has just been asked for.
        let may_be_stale = span::between(began, now) < confirmation
            && passed.iter().any(|check| check.changed_at.is_some_and(|at| at < began));
        if (is_closed_set && !may_be_stale) || is_confirmed {
            let uses_workflows = expected.has_workflows || !snapshot.runs.is_empty();
            let note = match !is_named && uses_workflows && !passed.iter().any(is_own_workflow) {
                true => format!("{} passed, but no workflow of the commit's own: {}", passed.len(), names(&passed)),
                false => format!("{} passed", passed.len()),
            };
            return Ok(noted(Readiness::Ready, "passed", note));
        }
        Ok(waiting("one more look, in case more checks follow".into()))
    }
}
