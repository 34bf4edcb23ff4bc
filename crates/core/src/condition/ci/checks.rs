//! Turns GitHub's runs, check runs and statuses into one list of the checks that a commit has now.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use jiff::Timestamp;

use super::api::{CheckRun, Snapshot, WorkflowRun};

/// Events that have nothing to do with a commit. GitHub files their runs under the default branch's head.
const UNRELATED_EVENTS: &[&str] = &[
    "branch_protection_rule",
    "check_run",
    "check_suite",
    "delete",
    "discussion",
    "discussion_comment",
    "dynamic",
    "fork",
    "gollum",
    "issue_comment",
    "issues",
    "label",
    "milestone",
    "project",
    "project_card",
    "project_column",
    "public",
    "schedule",
    "status",
    "watch",
];
/// The workflows of GitHub's own that a push starts. Their event is `dynamic`, as Dependabot's is.
const BUILT_IN_WORKFLOWS: &[&str] = &["dynamic/github-code-scanning/", "dynamic/pages/"];

/// How much a check says about its commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Main,
    /// It must not fail, but it does not show that the commit was tested.
    Side,
    /// It counts only if it is asked for by name.
    Unrelated,
}

impl Role {
    pub fn of(run: &WorkflowRun) -> Self {
        let is_built_in =
            BUILT_IN_WORKFLOWS.iter().any(|start| run.path.as_ref().is_some_and(|path| path.starts_with(start)));
        match run.event.as_str() {
            "workflow_run" | "repository_dispatch" => Self::Side,
            _ if is_built_in => Self::Side,
            event if UNRELATED_EVENTS.contains(&event) => Self::Unrelated,
            _ => Self::Main,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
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

    pub fn of_run(run: &WorkflowRun) -> Self {
        // Such a run waits for a maintainer's approval.
        Self::of(run.status.as_deref(), run.conclusion.as_deref().filter(|word| *word != "action_required"))
    }
}

/// A check run, a commit status or a whole workflow run.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub(super) name: String,
    pub(super) mark: Mark,
    pub(super) role: Role,
    /// Its id, if it is a whole workflow run.
    pub(super) run: Option<u64>,
    /// Its id, if it is a workflow's job and so has steps and a log.
    pub job: Option<u64>,
    pub(super) conclusion: Option<String>,
    pub(super) url: Option<String>,
    pub(super) changed_at: Option<Timestamp>,
    /// The event that started its workflow, if it has one.
    pub(super) event: Option<String>,
}

/// Its workflows come from the base branch, and mostly label or greet.
pub(super) const TARGET_EVENT: &str = "pull_request_target";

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
pub(super) fn current(snapshot: &Snapshot) -> Vec<Check> {
    let runs = || snapshot.runs.iter().filter(|run| run.head_sha == snapshot.commit);
    let trigger = |run: &WorkflowRun| (run.workflow_id, run.event.clone(), run.head_branch.clone());
    // A run that was skipped proved nothing, so it replaces nothing.
    let newest = latest(runs(), trigger, |run| (Mark::of_run(run) != Mark::Skipped, run.id));
    let counts = |run: &WorkflowRun| newest[&trigger(run)].id == run.id || Mark::of_run(run) == Mark::Unfinished;
    let suites: HashMap<_, _> = runs().filter_map(|run| Some((run.check_suite_id?, run))).collect();

    let check_runs = || snapshot.checks.iter().filter(|check| check.head_sha == snapshot.commit);
    let place = |check: &CheckRun| (check.check_suite.map(|suite| suite.id), check.name.clone());
    let last_tries = latest(check_runs(), place, |check| check.id);
    let run_of = |check: &CheckRun| check.check_suite.and_then(|suite| suites.get(&suite.id).copied());
    let mark_of = |check: &CheckRun| Mark::of(check.status.as_deref(), check.conclusion.as_deref());
    // For each job's name, the last run that skipped it and the last that did not.
    let mut last_runs = HashMap::new();
    for (check, run) in check_runs().filter_map(|check| Some((check, run_of(check)?))) {
        let last = last_runs.entry((trigger(run), check.name.clone(), mark_of(check) == Mark::Skipped)).or_insert(0);
        *last = run.id.max(*last);
    }
    // A later run that leaves a job out, as for a new label, does not mend it.
    let is_still_red = |check: &CheckRun, run: &WorkflowRun| {
        let has_later = |is_skipped| last_runs.get(&(trigger(run), check.name.clone(), is_skipped)) > Some(&run.id);
        // A job that was cancelled before it began may have a name that no later run repeats.
        let is_named_well = check.conclusion.as_deref() != Some("cancelled") || has_later(true);
        let is_over = Mark::of_run(newest[&trigger(run)]) != Mark::Unfinished;
        mark_of(check) == Mark::Failed && is_over && is_named_well && !has_later(false)
    };
    let jobs = check_runs().filter_map(|check| {
        let run = run_of(check);
        let last = last_tries[&place(check)];
        // Two jobs of one workflow can share a name. Such jobs overlap in time, whereas a re-run starts afterwards.
        let is_twin = run.is_some() && check.completed_at.is_none_or(|end| last.started_at.is_some_and(|at| at < end));
        if (last.id != check.id && !is_twin) || run.is_some_and(|run| !counts(run) && !is_still_red(check, run)) {
            return None;
        }
        let is_being_rerun = run.is_some_and(|run| {
            Mark::of_run(run) == Mark::Unfinished
                && check.completed_at.is_some_and(|end| Some(end) < run.run_started_at)
        });
        Some(Check {
            name: check.name.clone(),
            mark: Mark::of(check.status.as_deref().filter(|_| !is_being_rerun), check.conclusion.as_deref()),
            role: run.map_or(Role::Main, Role::of),
            run: None,
            job: run.map(|_| check.id),
            conclusion: check.conclusion.clone(),
            url: check.html_url.clone(),
            changed_at: check.completed_at,
            event: run.map(|run| run.event.clone()),
        })
    });

    let last_statuses = latest(snapshot.statuses.iter(), |status| &status.context, |status| status.id);
    let statuses = snapshot.statuses.iter().filter(|status| last_statuses[&status.context].id == status.id);
    let statuses = statuses.map(|status| Check {
        name: status.context.clone(),
        mark: Mark::of((status.state != "pending").then_some("completed"), Some(&status.state)),
        role: Role::Main,
        run: None,
        job: None,
        conclusion: status.description.clone().or_else(|| Some(status.state.clone())),
        url: status.target_url.clone(),
        changed_at: status.updated_at,
        event: None,
    });

    let workflows = runs().filter(|run| counts(run)).map(|run| Check {
        name: run.name.clone().unwrap_or_else(|| run.id.to_string()),
        mark: Mark::of_run(run),
        role: Role::of(run),
        run: Some(run.id),
        job: None,
        conclusion: run.conclusion.clone(),
        url: run.html_url.clone(),
        changed_at: run.updated_at,
        event: Some(run.event.clone()),
    });
    jobs.chain(statuses).chain(workflows).collect()
}

/// An unfinished run that has not yet started a wanted job. Its file, or another run of the same workflow, shows that it
/// has the job.
pub(super) fn run_behind<'a>(
    snapshot: &'a Snapshot,
    wanted: &HashSet<&String>,
    declared: &[(String, String)],
    own_run: Option<u64>,
) -> Option<&'a WorkflowRun> {
    let mut named: HashMap<_, HashSet<_>> = HashMap::new();
    for check in snapshot.checks.iter().filter(|check| wanted.contains(&check.name)) {
        named.entry(check.check_suite.map(|suite| suite.id)).or_default().insert(&check.name);
    }
    let count = |run: &WorkflowRun| named.get(&run.check_suite_id).map_or(0, HashSet::len);
    let fullest = latest(snapshot.runs.iter(), |run| run.workflow_id, count);
    let lacks_declared = |run: &WorkflowRun| {
        let has = |name| named.get(&run.check_suite_id).is_some_and(|names| names.contains(name));
        declared.iter().any(|(path, name)| run.path.as_ref() == Some(path) && !has(name))
    };
    let is_behind = |run: &WorkflowRun| count(run) < count(fullest[&run.workflow_id]) || lacks_declared(run);
    (snapshot.runs.iter())
        .filter(|run| Some(run.id) != own_run && Role::of(run) != Role::Unrelated)
        .find(|run| Mark::of_run(run) == Mark::Unfinished && is_behind(run))
}
