//! Polls GitHub for the checks of one commit.

mod capture;
mod git;
mod github;

mod shared;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::condition::ci::judge::{self, Judge};
use waitfold_core::condition::ci::{Ci, is_commit_id, is_local_revision};
use waitfold_core::error::Context;
use waitfold_core::observation::Observation;
use waitfold_core::policy::Need;
use waitfold_core::repo::Repo;
use waitfold_core::{Error, Result};
use waitfold_sys::programs;
use waitfold_sys::trace::Trace;
use waitfold_wait::probe::{Attempt, Probe, Reporter};
use waitfold_wait::source::{Observer, Start};

use self::git::Checkout;
use self::github::GitHub;
use self::shared::Shared;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// The commit that a pull request or a branch stood for when the wait began.
    commit: Option<String>,
    /// Since when checks have been missing.
    absent_since: Option<Timestamp>,
}

struct CiProbe {
    spec: Ci,
    checkout: Checkout,
    github: GitHub,
    judge: Judge,

    /// The commit of a `run`.
    run_commit: Option<String>,
    /// Stays on the card while GitHub is in trouble.
    last: Observation,
}

pub fn start(spec: &mut Ci, start: &Start<'_>) -> Result<Observer> {
    let env = &start.app.env;
    let checkout = Checkout::new(env);
    let mut own = checkout.remotes.iter().map(|remote| &remote.repo);
    let repo = spec.parsed_repo().or_else(|| own.find(|repo| repo.is_on_known_host(env.var("GH_HOST"))).cloned());
    let repo =
        repo.ok_or_else(|| Error::at("repo", "is required, since no git remote here is on github.com or GH_HOST"))?;
    start.policy.check(&Need::Repository(repo.clone()))?;
    let gh = programs::find("gh", &env.cwd, env)
        .ok_or_else(|| Error::new("needs gh, the GitHub CLI, which is not on PATH"))?;
    spec.repo = Some(repo.to_string());
    pin_locally(spec, &repo, &checkout).map_err(|error| error.within("commit"))?;
    let Progress { commit, absent_since } = start.checkpoint()?.unwrap_or_default();
    let commit = commit.filter(|id| is_commit_id(id)).or(spec.commit.clone());

    let (interval, began) = (start.interval.unwrap_or(Ci::DEFAULT_PAUSE.duration()), Timestamp::now());
    let shared = Shared { app: start.app.clone(), interval, began, looked_at: began };
    Ok(Observer::Polled(Box::new(CiProbe {
        spec: Ci { commit, ..spec.clone() },
        checkout,
        github: GitHub::new(gh, repo, shared),
        judge: Judge::resuming(absent_since),
        run_commit: None,
        last: Observation::default(),
    })))
}

/// A branch of another repository is left for GitHub to resolve, since one of that name here is not the same.
fn pin_locally(spec: &mut Ci, repo: &Repo, checkout: &Checkout) -> Result<()> {
    let Some(revision) = spec.commit.as_deref().filter(|_| spec.pinned().is_none()) else { return Ok(()) };
    if !is_local_revision(revision) && !checkout.remotes.iter().any(|remote| remote.repo.path == repo.path) {
        return Ok(());
    }
    let resolve = || {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().context(|| "cannot run git")?;
        runtime.block_on(checkout.resolve(revision))
    };
    // The caller's thread may already be inside a runtime.
    let found = std::thread::scope(|scope| scope.spawn(resolve).join());
    match found.unwrap_or_else(|panic| std::panic::resume_unwind(panic))? {
        Some(id) => spec.commit = Some(id),
        None if is_local_revision(revision) => return Err(Error::new("names no commit in this checkout")),
        None => {}
    }
    Ok(())
}

impl CiProbe {
    /// Pins the commit. Gives what stands in the way of judging it, if anything does.
    async fn find_commit(&mut self) -> Result<Option<Observation>> {
        if let Some(revision) = self.spec.commit.as_deref().filter(|_| self.spec.pinned().is_none()) {
            let Some(id) = self.github.resolve(revision).await? else { return Ok(Some(self.not_pushed())) };
            self.spec.commit = Some(id);
        }
        let Some(pr) = self.spec.pr else { return Ok(None) };
        let head = self.github.head(pr).await?;
        let pushed = self.checkout.pushed_after(&head).await?;
        let pinned = self.spec.commit.get_or_insert_with(|| pushed.as_ref().unwrap_or(&head.sha).clone());
        Ok(judge::head_problem(pinned, &head.sha, pushed.as_deref()))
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
        let Some(snapshot) = snapshot else { return Ok(self.not_pushed()) };
        Ok(match self.judge.judge(&self.spec, &snapshot, Timestamp::now()) {
            Ok(observation) => observation,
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
            absent_since: self.judge.absent_since(),
        })
    }

    fn pause(&self, _attempts: u32) -> Duration {
        self.github.shared.interval
    }
}
