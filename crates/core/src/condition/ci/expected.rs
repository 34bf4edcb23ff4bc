//! What is known besides a commit's checks, and which runs it shows to be on their way.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::api::{CheckRun, Pull, Snapshot};
use super::checks::{Role, TARGET_EVENT};
use crate::span;

/// How long a change to a pull request, such as leaving draft, may take to start runs. Most changes start none.
const AFTER_UPDATE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct Expected {
    pub reference: Option<Reference>,
    /// The pull request, while it is open.
    pub pull: Option<Pull>,
    /// The checks that the pull request's base branch requires.
    pub required: Vec<String>,
    /// The workflow run that this wait is a step of.
    pub own_run: Option<u64>,
    /// The job that this wait is a step of.
    pub own_job: Option<u64>,
    /// The checkout's tags on a commit that was named by a branch or a tag.
    pub tags: Vec<String>,
    /// The commit has a workflow file that speaks of pushes or pull requests.
    pub has_workflows: bool,
    /// One of them runs for pull requests or for every push, so other checks alone do not show that it was tested.
    pub has_test_workflows: bool,
    /// The workflow files that define a job which is asked for by name, each with that name.
    pub declared: Vec<(String, String)>,
}

/// The branch or tag that the commit was named by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    pub name: String,
    pub may_be_tag: bool,
}

impl Reference {
    /// From a name such as `refs/tags/v1`.
    pub fn from_full_name(full_name: &str) -> Option<Self> {
        let (kind, name) = full_name.strip_prefix("refs/")?.split_once('/')?;
        let name = match kind {
            "heads" | "tags" => name,
            "remotes" => name.split_once('/')?.1,
            _ => return None,
        };
        Some(Self { name: name.into(), may_be_tag: kind == "tags" })
    }

    /// From a revision that GitHub resolved to `commit`.
    pub fn from_revision(revision: &str, commit: &str) -> Option<Self> {
        if commit.starts_with(&revision.to_ascii_lowercase()) {
            return None;
        }
        let qualified = Self::from_full_name(revision).or_else(|| Self::from_full_name(&format!("refs/{revision}")));
        Some(qualified.unwrap_or_else(|| Self { name: revision.into(), may_be_tag: true }))
    }
}

impl Expected {
    /// What may be yet to come, if anything. GitHub creates runs some time after the push or the change that starts them,
    /// and until then the commit shows only its earlier checks.
    pub(super) fn awaited(
        &self,
        snapshot: &Snapshot,
        grace: Duration,
        began: Timestamp,
        now: Timestamp,
    ) -> Option<String> {
        let runs: Vec<_> = snapshot.runs.iter().filter(|run| Role::of(run) == Role::Main).collect();
        if let Some(pull) = &self.pull {
            if pull.mergeable.is_none() {
                return Some("GitHub to look for conflicts".into());
            }
            let updated_at = pull.updated_at?;
            let own_runs = runs.iter().filter(|run| run.event == "pull_request");
            let patience = match own_runs.map(|run| run.run_started_at).max() {
                None => grace,
                Some(started_at) if started_at < Some(updated_at) => grace.min(AFTER_UPDATE),
                Some(_) => return None,
            };
            // Counted from no later than the start of the wait, or a lively discussion would hold it for ever.
            let is_early = span::between(updated_at.min(began), now) < patience;
            return is_early.then(|| "any run that the pull request's last change starts".into());
        }
        if span::between(began, now) >= grace {
            return None;
        }
        // A repository that runs no workflow for branches may still have one for releases.
        let named = self.reference.iter().filter(|reference| reference.may_be_tag || !runs.is_empty());
        let lacks_run = |name: &&String| !runs.iter().any(|run| run.head_branch.as_ref() == Some(name));
        if let Some(name) = named.map(|reference| &reference.name).chain(&self.tags).find(lacks_run) {
            return Some(format!("any run that {name} starts"));
        }
        (self.has_workflows && runs.iter().all(|run| run.event == TARGET_EVENT))
            .then(|| "any run of the commit's own workflows".into())
    }
}

/// The one of `names` that a line of a workflow file gives to a job, as its key or its `name`.
pub fn job_named_in<'a>(line: &str, names: &'a [String]) -> Option<&'a String> {
    let (key, value) = line.strip_prefix(' ')?.split(" #").next()?.split_once(':')?;
    let name = match (key.trim(), value.trim()) {
        (key, "") => key,
        ("name", value) => value,
        _ => return None,
    };
    names.iter().find(|wanted| *wanted == name.trim_matches(['"', '\'']))
}

/// What GitHub Actions tells a step about its job. The job's id is not part of that.
#[derive(Clone, Debug)]
pub struct Step {
    pub run: u64,
    /// The job's key in the workflow file, which is also its name unless it was given another.
    pub job_key: Option<String>,
    pub runner: Option<String>,
}

impl Step {
    /// The id of the step's job among the `jobs` of its run, if only one can be it.
    pub fn job_among(&self, jobs: &[CheckRun]) -> Option<u64> {
        let only = |fits: &dyn Fn(&CheckRun) -> bool| {
            let mut found = jobs.iter().filter(|job| job.status.as_deref() != Some("completed") && fits(job));
            let first = found.next()?;
            found.next().is_none().then_some(first.id)
        };
        only(&|job| self.runner.is_some() && job.runner_name == self.runner)
            .or_else(|| only(&|job| self.job_key.as_ref() == Some(&job.name)))
            .or_else(|| only(&|_| true))
    }
}
