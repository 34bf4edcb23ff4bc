//! Polls GitHub for the checks of one commit.

mod capture;
mod git;
mod github;
mod pin;
mod shared;

use std::time::Duration;

use jiff::Timestamp;
use waitfold_core::condition::ci::judge::{self, Judge};
use waitfold_core::condition::ci::repo::Repo;
use waitfold_core::condition::ci::{Ci, is_local_revision};
use waitfold_core::error::Context;
use waitfold_core::observation::Observation;
use waitfold_core::policy::Need;
use waitfold_core::{Error, Result};

use self::git::Checkout;
use self::github::GitHub;
use self::pin::Pin;
use self::shared::Shared;
use super::probes::{Attempt, Probe};
use super::{Source, Start};
use crate::programs;

struct CiProbe {
    spec: Ci,
    checkout: Checkout,
    github: GitHub,
    judge: Judge,
    /// Until the commit has been recorded.
    pin: Option<Pin>,
    /// The commit of a `run`.
    run_commit: Option<String>,
    /// Stays on the card while GitHub is in trouble.
    last: Observation,
}

pub fn start(spec: &mut Ci, start: &Start<'_>) -> Result<Source> {
    let env = &start.engine.env;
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
    let pin = Pin::of(spec, &start.engine.store);

    let (interval, began) = (start.interval.unwrap_or(Ci::DEFAULT_PAUSE.duration()), Timestamp::now());
    let shared = Shared { engine: start.engine.clone(), interval, began, looked_at: began };
    Ok(Source::Polled(Box::new(CiProbe {
        spec: spec.clone(),
        checkout,
        github: GitHub::new(gh, repo, shared),
        judge: Judge::default(),
        pin,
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
        if let Some(pin) = self.pin.as_ref().filter(|_| self.spec.pinned().is_none()) {
            self.spec.commit = pin.recall().await?.or(self.spec.commit.clone());
        }
        if let Some(revision) = self.spec.commit.as_deref().filter(|_| self.spec.pinned().is_none()) {
            let Some(id) = self.github.resolve(revision).await? else { return Ok(Some(self.not_pushed())) };
            self.spec.commit = Some(id);
        }
        let Some(pr) = self.spec.pr else { return Ok(None) };
        let head = self.github.head(pr).await?;
        let pushed = self.checkout.pushed_after(&head).await?;
        let pinned = self.spec.commit.get_or_insert_with(|| pushed.as_ref().unwrap_or(&head.sha).clone());
        Ok(judge::head_trouble(pinned, &head.sha, pushed.as_deref()))
    }

    fn not_pushed(&self) -> Observation {
        judge::not_pushed(&self.github.repo.to_string())
    }

    async fn look(&mut self, interim: &(dyn Fn(Observation) + Sync)) -> Result<Observation> {
        let obstacle = self.find_commit().await;
        if let (Some(pin), Some(commit)) = (&self.pin, self.spec.pinned())
            && pin.record(commit).await
        {
            self.pin = None;
        }
        if let Some(obstacle) = obstacle? {
            return Ok(obstacle);
        }
        // The wait may end during the requests that follow, and its continuation must keep the commit.
        interim(self.pinned(self.last.clone()));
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

    fn pinned(&self, mut observation: Observation) -> Observation {
        observation.seen.id = self.spec.pinned().map(Into::into).or_else(|| self.run_commit.clone());
        let spec = Ci { pin: self.spec.pin.clone().filter(|_| self.spec.pinned().is_none()), ..self.spec.clone() };
        observation.identity = serde_json::to_string(&spec).ok();
        observation.pinned_to(Ci { grace: self.judge.grace_left(&spec, Timestamp::now()), ..spec })
    }
}

impl Probe for CiProbe {
    fn attempt<'a>(&'a mut self, interim: &'a (dyn Fn(Observation) + Sync)) -> Attempt<'a> {
        Box::pin(async move {
            match self.look(interim).await {
                Ok(observation) => self.last = observation,
                Err(error) if error.is_passing => self.last.seen.error = Some(error.to_string()),
                Err(error) => self.last = error.into(),
            }
            self.github.shared.looked_at = Timestamp::now();
            self.pinned(self.last.clone())
        })
    }

    fn pause(&self, _attempts: u32) -> Duration {
        self.github.shared.interval
    }
}
