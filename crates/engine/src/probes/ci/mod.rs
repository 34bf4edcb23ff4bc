//! Polls GitHub for the checks of one commit.

mod capture;
mod git;
mod github;
mod shared;

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::ci::api::{Pull, Snapshot};
use waitfold_core::condition::ci::expected::{Expected, Reference, Step};
use waitfold_core::condition::ci::judge::{self, Judge};
use waitfold_core::condition::ci::{Ci, is_commit_id, is_local_revision};
use waitfold_core::error::{Context, ensure};
use waitfold_core::observation::{Observation, Readiness};
use waitfold_core::policy::Need;
use waitfold_core::repo::Repo;
use waitfold_core::{Error, Result};
use waitfold_sys::trace::Trace;
use waitfold_sys::{Env, programs};
use waitfold_wait::probe::{Attempt, Probe, Reporter};
use waitfold_wait::source::{Observer, Start};

use self::git::Checkout;
use self::github::GitHub;
use self::shared::Shared;
use crate::callers;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// The commit that a pull request or a branch stood for when the wait began.
    commit: Option<String>,
    reference: Option<Reference>,
    /// The folder that a wait for a pull request began in. Only that checkout knows what it has pushed.
    folder: Option<String>,
    has_connected: bool,
    /// A branch that the checkout resolved, and that GitHub has yet to be asked about.
    unverified: Option<String>,
    #[serde(flatten)]
    judge: Judge,
}

struct CiProbe {
    spec: Ci,
    checkout: Checkout,
    github: GitHub,
    judge: Judge,
    expected: Expected,
    /// The branch whose required checks have been read. Asking again could cost quota, since a refusal has no ETag.
    base: Option<String>,
    unverified: Option<String>,
    has_read_checkout: bool,
    /// The request names a commit, and not only a pull request.
    is_commit_named: bool,
    /// Set if this wait runs in GitHub Actions.
    step: Option<Step>,
    /// The commit of a `run`.
    run_commit: Option<String>,
    /// Stays on the card while GitHub is in trouble.
    last: Observation,
}

pub fn start(spec: &mut Ci, start: &Start<'_>) -> Result<Observer> {
    let Progress { commit, reference, folder, has_connected, unverified, judge } =
        start.checkpoint()?.unwrap_or_default();
    let app = start.app.in_folder(folder.as_deref().map(Path::new).filter(|folder| folder.is_dir()));
    let env = &app.env;
    let checkout = Checkout::new(env, start.policy);
    let repo = spec.parsed_repo().map_or_else(|| checkout.default_repo(), Ok)?;
    start.policy.check(&Need::Repository(repo.clone()))?;
    let gh = programs::find("gh", &start.app.env.cwd, env)
        .ok_or_else(|| Error::new("needs gh, the GitHub CLI, which is not on PATH"))?;
    spec.repo = Some(repo.to_string());
    let is_head = spec.commit.as_deref().is_none_or(is_local_revision);
    if is_head && spec.commit.is_some() {
        check_worktree(&checkout, start)?;
    }
    let named = pin_locally(spec, &repo, &checkout).map_err(|error| error.within("commit"))?;
    let branch = named.as_ref().filter(|named| !is_head && !named.may_be_tag).map(|named| named.name.clone());
    let commit = commit.filter(|id| is_commit_id(id)).or(spec.commit.clone());

    let (interval, began) = (start.interval.unwrap_or(Ci::DEFAULT_PAUSE.duration()), Timestamp::now());
    let shared = Shared { app: app.clone(), interval, began, looked_at: began };
    Ok(Observer::Polled(Box::new(CiProbe {
        spec: Ci { commit, ..spec.clone() },
        checkout,
        github: GitHub::new(gh, repo, shared, has_connected),
        judge,
        expected: Expected { reference: reference.or(named), ..Expected::default() },
        base: None,
        unverified: unverified.or(branch),
        has_read_checkout: false,
        is_commit_named: spec.commit.is_some(),
        step: step(env),
        run_commit: None,
        last: Observation::default(),
    })))
}

fn step(env: &Env) -> Option<Step> {
    let run = env.var("GITHUB_RUN_ID")?.parse().ok()?;
    Some(Step { run, job_key: env.var("GITHUB_JOB").map(Into::into), runner: env.var("RUNNER_NAME").map(Into::into) })
}

/// Runs on a thread of its own, since the caller's may already be inside a runtime.
fn block_on<T: Send>(asking: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let run = || {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().context(|| "cannot run git")?;
        runtime.block_on(asking)
    };
    std::thread::scope(|scope| scope.spawn(run).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Refuses to take this checkout's `HEAD` for a commit that the agent has pushed from another worktree.
fn check_worktree(checkout: &Checkout, start: &Start<'_>) -> Result<()> {
    let Some(since) = callers::in_assumed_folder_since(start) else { return Ok(()) };
    let Some(other) = block_on(checkout.likelier_worktree(since)).or_trace("look for pushes").flatten() else {
        return Ok(());
    };
    let here = start.app.env.cwd.display();
    let doubt = format!("the last push was from {}, but HEAD is read in {here}", other.display());
    Err(Error::new(format_args!("{doubt}: give cwd beside targets")))
}

/// Gives the branch or tag that the commit was named by.
///
/// A branch of another repository is left for GitHub to resolve, since one of that name here is not the same.
fn pin_locally(spec: &mut Ci, repo: &Repo, checkout: &Checkout) -> Result<Option<Reference>> {
    let Some(revision) = spec.commit.as_deref().filter(|_| spec.pinned().is_none()) else { return Ok(None) };
    if !is_local_revision(revision) && !checkout.has_remote(repo) {
        return Ok(None);
    }
    let resolve = async {
        let Some(id) = checkout.resolve(revision).await? else { return Ok(None) };
        Ok(Some((id, checkout.reference(revision).await?)))
    };
    match block_on(resolve)? {
        Some((id, reference)) => {
            spec.commit = Some(id);
            Ok(reference)
        }
        None if is_local_revision(revision) => Err(Error::new("names no commit in this checkout")),
        None => Ok(None),
    }
}

impl CiProbe {
    /// Pins the commit. Gives what stands in the way of judging it, if anything does.
    async fn find_commit(&mut self) -> Result<Option<Observation>> {
        if let Some(revision) = self.spec.commit.as_deref().filter(|_| self.spec.pinned().is_none()) {
            let Some(id) = self.github.resolve(revision).await? else { return Ok(Some(self.not_pushed())) };
            self.expected.reference = Reference::from_revision(revision, &id);
            self.spec.commit = Some(id);
        }
        if let Some(moved) = self.verify_branch().await? {
            return Ok(Some(moved));
        }
        let Some(pr) = self.spec.pr else { return Ok(None) };
        let pull = self.github.pull(pr).await?;
        let head = &pull.head;
        let pushed = self.checkout.pushed_after(head).await?;
        let pinned = self.spec.commit.get_or_insert_with(|| pushed.as_ref().unwrap_or(&head.sha).clone());
        let problem = judge::head_problem(pinned, &head.sha, pushed.as_deref()).or_else(|| judge::pull_problem(&pull));
        self.expected.pull = Some(pull).filter(Pull::is_open);
        Ok(problem)
    }

    /// After a merge on GitHub, the checkout's branch still shows the commit before it.
    async fn verify_branch(&mut self) -> Result<Option<Observation>> {
        let (Some(branch), Some(pinned)) = (&self.unverified, self.spec.pinned()) else { return Ok(None) };
        if let Some(head) = self.github.resolve(branch).await?
            && (self.checkout.resolve(&head).await?.is_none() || self.checkout.is_before(pinned, &head).await?)
        {
            return Ok(Some(judge::branch_has_moved(branch, &head)));
        }
        self.unverified = None;
        Ok(None)
    }

    /// Learns which runs the commit should get.
    async fn read_checkout(&mut self) -> Result<()> {
        let Some(id) = self.spec.pinned().filter(|_| !self.has_read_checkout) else { return Ok(()) };
        let checkout = &self.checkout;
        // A pull request that has not been fetched most likely has the workflows of the checkout.
        let is_here = checkout.resolve(id).await.or_trace("look for the commit").flatten().is_some();
        let source = if is_here || !checkout.has_remote(&self.github.repo) { id } else { "HEAD" };
        let expected = &mut self.expected;
        if self.spec.checks.is_empty() {
            let is_so = |answer: Result<bool>| answer.or_trace("look for workflows") == Some(true);
            expected.has_workflows = is_so(checkout.has_workflows(source).await);
            expected.has_test_workflows = expected.has_workflows && is_so(checkout.has_test_workflows(source).await);
        } else {
            let declared = checkout.workflows_with_jobs(source, &self.spec.checks).await;
            expected.declared = declared.or_trace("look for the named jobs").unwrap_or_default();
        }
        if self.spec.checks.is_empty() && expected.reference.is_some() {
            expected.tags.clear();
            for tag in checkout.tags_on(id).await.or_trace("list the tags").unwrap_or_default() {
                // A tag that has not been pushed starts nothing.
                if self.github.resolve(&tag).await?.is_some() {
                    expected.tags.push(tag);
                }
            }
        }
        self.has_read_checkout = true;
        Ok(())
    }

    /// A pass says nothing of the commits that the pull request lacks.
    async fn check_unpushed(&self, mut observation: Observation) -> Observation {
        let pull = self.expected.pull.as_ref().filter(|_| observation.readiness == Readiness::Ready);
        let Some(Pull { head, .. }) = pull else { return observation };
        if self.checkout.is_ahead_of(head).await.or_trace("compare the local branch") != Some(true) {
            return observation;
        }
        let current = self.checkout.reference("HEAD").await.or_trace("find the current branch").flatten();
        if !self.is_commit_named && current.is_some_and(|current| current.name == head.branch) {
            return judge::work_is_not_pushed(&head.sha);
        }
        if let Some(note) = &mut observation.seen.note {
            note.push_str("; the local branch has commits that the pull request lacks");
        }
        observation
    }

    /// Learns which checks an open pull request requires, and adds the statuses of its test merge.
    async fn follow_pull(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        let Some(pull) = &self.expected.pull else {
            self.expected.required.clear();
            return Ok(());
        };
        if self.spec.checks.is_empty() && self.base.as_ref() != Some(&pull.base.branch) {
            self.expected.required = self.github.required_checks(&pull.base.branch).await?;
            self.base = Some(pull.base.branch.clone());
        }
        if let Some(id) = pull.test_merge() {
            snapshot.statuses.extend(self.github.statuses(id).await?);
        }
        Ok(())
    }

    /// A job cannot end before its own step does, so it must be left out.
    async fn find_own_job(&mut self, snapshot: &Snapshot) -> Result<()> {
        let Some(step) = &self.step else { return Ok(()) };
        if self.expected.own_job.is_some() || !snapshot.runs.iter().any(|run| run.id == step.run) {
            return Ok(());
        }
        self.expected.own_run = Some(step.run);
        self.expected.own_job = step.job_among(&self.github.run(step.run).await?.checks);
        let is_known = self.expected.own_job.is_some() || !self.spec.checks.is_empty();
        ensure(is_known, "checks", "is required, since it is not clear which job of this run is the one that waits")
    }

    fn not_pushed(&self) -> Observation {
        judge::not_pushed(&self.github.repo.to_string())
    }

    async fn look(&mut self, reporter: &Reporter) -> Result<Observation> {
        let obstacle = self.find_commit().await;
        // The wait may end during the requests that follow, and its continuation must keep the commit.
        reporter.checkpoint(self.checkpoint()?);
        if let Some(obstacle) = obstacle? {
            return Ok(obstacle);
        }
        reporter.interim(self.identified(self.last.clone()));
        let snapshot = match self.spec.run {
            Some(run) => Some(self.github.run(run).await?).inspect(|run| self.run_commit = Some(run.commit.clone())),
            None => self.github.commit(self.spec.pinned().unwrap_or_default()).await?,
        };
        let Some(mut snapshot) = snapshot else { return Ok(self.not_pushed()) };
        self.read_checkout().await?;
        self.follow_pull(&mut snapshot).await?;
        self.find_own_job(&snapshot).await?;
        Ok(match self.judge.judge(&self.spec, &self.expected, &snapshot, self.github.shared.interval) {
            Ok(observation) => self.check_unpushed(observation).await,
            Err(red) => match red.first.job {
                Some(job) => red.observation(self.github.explain(job).await),
                None => red.observation(Default::default()),
            },
        })
    }

    fn identified(&self, mut observation: Observation) -> Observation {
        observation.seen.id = self.spec.pinned().map(Into::into).or_else(|| self.run_commit.clone());
        observation.identity = Some(format!("{:?}", self.spec));
        observation
    }
}

impl Probe for CiProbe {
    fn attempt<'a>(&'a mut self, reporter: &'a Reporter) -> Attempt<'a> {
        Box::pin(async move {
            match self.look(reporter).await {
                Ok(observation) => self.last = observation,
                Err(error) if error.is_transient() => self.last.seen.error = Some(error.to_string()),
                Err(error) => self.last = error.into(),
            }
            self.github.shared.looked_at = Timestamp::now();
            if let Some(checkpoint) = self.checkpoint().or_trace("take a checkpoint") {
                reporter.checkpoint(checkpoint);
            }
            self.identified(self.last.clone())
        })
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        Checkpoint::of(&Progress {
            commit: self.spec.pinned().map(Into::into),
            reference: self.expected.reference.clone(),
            folder: self.spec.pr.and(self.github.shared.app.env.cwd.to_str()).map(Into::into),
            has_connected: self.github.has_connected(),
            unverified: self.unverified.clone(),
            judge: self.judge.clone(),
        })
    }

    fn pause(&self, _attempts: u32) -> Duration {
        self.github.shared.interval
    }
}
