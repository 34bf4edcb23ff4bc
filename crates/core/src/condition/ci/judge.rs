//! Decides from GitHub's data whether a commit's checks have passed, failed or are pending.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;

use jiff::Timestamp;
use serde_json::json;

use super::Ci;
use super::api::{CheckRun, Explanation, Snapshot, WorkflowRun};
use crate::observation::{Observation, Readiness, Seen};
use crate::{Span, span, text};

/// A quick check can pass before a slow one is registered, so a success younger than this must be seen twice.
const SETTLED: Span = Span::seconds(60);
const SHOWN_NAMES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mark {
    Unfinished,
    Passed,
    Skipped,
    Failed,
}

impl Mark {
    fn of(status: Option<&str>, conclusion: Option<&str>) -> Self {
        match conclusion.filter(|_| status == Some("completed")) {
            None => Self::Unfinished,
            Some("success") => Self::Passed,
            Some("skipped" | "neutral") => Self::Skipped,
            Some(_) => Self::Failed,
        }
    }

    fn of_run(run: &WorkflowRun) -> Self {
        // Such a run waits for a maintainer's approval.
        Self::of(run.status.as_deref(), run.conclusion.as_deref().filter(|word| *word != "action_required"))
    }
}

/// A check run, a commit status or a whole workflow run.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    name: String,
    mark: Mark,
    is_workflow: bool,
    /// Its id, if it is a workflow's job and so has steps and a log.
    pub job: Option<u64>,
    conclusion: Option<String>,
    url: Option<String>,
    changed_at: Option<Timestamp>,
}

/// For each key, the item of the highest rank.
fn latest<'a, T, K: Eq + Hash, R: Ord>(
    items: impl Iterator<Item = &'a T>,
    key: impl Fn(&'a T) -> K,
    rank: impl Fn(&T) -> R,
) -> HashMap<K, &'a T> {
    let mut best = HashMap::new();
    for item in items {
        let held = best.entry(key(item)).or_insert(item);
        if rank(item) > rank(held) {
            *held = item;
        }
    }
    best
}

/// The checks of the snapshot's commit that no re-run has replaced: jobs, then statuses, then workflows.
fn current(snapshot: &Snapshot) -> Vec<Check> {
    let runs = || snapshot.runs.iter().filter(|run| run.head_sha == snapshot.commit);
    let trigger = |run: &WorkflowRun| (run.workflow_id, run.event.clone(), run.head_branch.clone());
    // A run that was skipped proved nothing, so it replaces nothing.
    let newest = latest(runs(), trigger, |run| (Mark::of_run(run) != Mark::Skipped, run.id));
    let counts = |run: &WorkflowRun| newest[&trigger(run)].id == run.id || Mark::of_run(run) == Mark::Unfinished;
    let suites: HashMap<_, _> = runs().filter_map(|run| Some((run.check_suite_id?, run))).collect();

    let check_runs = || snapshot.checks.iter().filter(|check| check.head_sha == snapshot.commit);
    let place = |check: &CheckRun| (check.check_suite.map(|suite| suite.id), check.name.clone());
    let last_tries = latest(check_runs(), place, |check| check.id);
    let jobs = check_runs().filter_map(|check| {
        let run = check.check_suite.and_then(|suite| suites.get(&suite.id));
        let last = last_tries[&place(check)];
        // Two jobs of one workflow can share a name. Such jobs overlap in time, whereas a re-run starts afterwards.
        let is_twin = run.is_some() && check.completed_at.is_none_or(|end| last.started_at.is_some_and(|at| at < end));
        if (last.id != check.id && !is_twin) || run.is_some_and(|run| !counts(run)) {
            return None;
        }
        let is_being_rerun = run.is_some_and(|run| {
            Mark::of_run(run) == Mark::Unfinished
                && check.completed_at.is_some_and(|end| Some(end) < run.run_started_at)
        });
        Some(Check {
            name: check.name.clone(),
            mark: Mark::of(check.status.as_deref().filter(|_| !is_being_rerun), check.conclusion.as_deref()),
            is_workflow: false,
            job: run.map(|_| check.id),
            conclusion: check.conclusion.clone(),
            url: check.html_url.clone(),
            changed_at: check.completed_at,
        })
    });

    let last_statuses = latest(snapshot.statuses.iter(), |status| &status.context, |status| status.id);
    let statuses = snapshot.statuses.iter().filter(|status| last_statuses[&status.context].id == status.id);
    let statuses = statuses.map(|status| Check {
        name: status.context.clone(),
        mark: Mark::of((status.state != "pending").then_some("completed"), Some(&status.state)),
        is_workflow: false,
        job: None,
        conclusion: status.description.clone().or_else(|| Some(status.state.clone())),
        url: status.target_url.clone(),
        changed_at: status.updated_at,
    });

    let workflows = runs().filter(|run| counts(run)).map(|run| Check {
        name: run.name.clone().unwrap_or_else(|| run.id.to_string()),
        mark: Mark::of_run(run),
        is_workflow: true,
        job: None,
        conclusion: run.conclusion.clone(),
        url: run.html_url.clone(),
        changed_at: run.updated_at,
    });
    jobs.chain(statuses).chain(workflows).collect()
}

/// An unfinished run that has not yet started a wanted job. Another run of the same workflow shows that it has the job.
fn run_behind<'a>(snapshot: &'a Snapshot, wanted: &HashSet<&String>) -> Option<&'a WorkflowRun> {
    let mut named: HashMap<_, HashSet<_>> = HashMap::new();
    for check in snapshot.checks.iter().filter(|check| wanted.contains(&check.name)) {
        named.entry(check.check_suite.map(|suite| suite.id)).or_default().insert(&check.name);
    }
    let count = |run: &WorkflowRun| named.get(&run.check_suite_id).map_or(0, HashSet::len);
    let fullest = latest(snapshot.runs.iter(), |run| run.workflow_id, count);
    (snapshot.runs.iter())
        .find(|run| Mark::of_run(run) == Mark::Unfinished && count(run) < count(fullest[&run.workflow_id]))
}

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

/// Judges the successive snapshots of one commit.
#[derive(Debug, Default)]
pub struct Judge {
    absent_since: Option<Timestamp>,
    last_green: Option<Vec<Check>>,
}

impl Judge {
    /// Continues from an earlier call, so that the grace period for checks to appear does not restart.
    pub fn resuming(absent_since: Option<Timestamp>) -> Self {
        Self { absent_since, last_green: None }
    }

    pub fn absent_since(&self) -> Option<Timestamp> {
        self.absent_since
    }

    /// `now` is when the snapshot was taken.
    pub fn judge(&mut self, spec: &Ci, snapshot: &Snapshot, now: Timestamp) -> Result<Observation, Box<Red>> {
        let Self { absent_since, last_green } = std::mem::take(self);
        let all = current(snapshot);
        let wanted: HashSet<_> = spec.checks.iter().collect();
        let counted = || all.iter().filter(|check| wanted.is_empty() || wanted.contains(&check.name));
        // List a workflow only if none of its jobs has the same mark.
        let marked = |mark| {
            let (workflows, own): (Vec<_>, Vec<_>) =
                counted().filter(|check| check.mark == mark).partition(|check| check.is_workflow);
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
        if let Some(run) = run_behind(snapshot, &wanted) {
            return Ok(waiting(format!("run {}", run.id)));
        }
        let proven: HashSet<_> =
            counted().filter(|check| check.mark == Mark::Passed).map(|check| &check.name).collect();
        let unproven: Vec<_> = wanted.difference(&proven).copied().collect();
        if !unproven.is_empty() && all.iter().any(|check| check.mark == Mark::Unfinished) {
            return Ok(waiting(listed(unproven)));
        }
        if passed.is_empty() || !unproven.is_empty() {
            let since = *self.absent_since.insert(absent_since.unwrap_or(now));
            let is_over = span::between(since, now) >= spec.grace.unwrap_or(Ci::DEFAULT_GRACE).duration();
            let there = listed(all.iter().map(|check| &check.name));
            let note = match (all.is_empty(), unproven.is_empty()) {
                (true, _) => format!("{} has no checks for this commit", spec.repo.as_deref().unwrap_or_default()),
                (_, true) => format!("all were skipped: {there}"),
                _ => format!("absent or skipped: {}; the commit has {there}", listed(unproven)),
            };
            return Ok(noted(if is_over { Readiness::Failed } else { Readiness::Pending }, "no_checks", note));
        }

        let is_old = |check: &Check| check.changed_at.is_some_and(|at| SETTLED.after(at) <= now);
        let is_closed_set = !wanted.is_empty() || spec.run.is_some();
        if is_closed_set || all.iter().all(is_old) || last_green.as_ref() == Some(&all) {
            return Ok(noted(Readiness::Ready, "passed", format!("{} passed", passed.len())));
        }
        let observation = waiting("one more look, in case more checks follow".into());
        self.last_green = Some(all);
        Ok(observation)
    }
}
