//! What the checkout knows. It is untrusted, so git only reads refs and objects here, and may neither fetch nor run a helper.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use waitfold_core::condition::ci::api::Head;
use waitfold_core::condition::ci::expected::{self, Reference};
use waitfold_core::condition::ci::{is_commit_id, is_revision, pushes};
use waitfold_core::error::Context;
use waitfold_core::policy::{Need, Policy};
use waitfold_core::repo::{Remote, Repo};
use waitfold_core::{Error, Result, text};
use waitfold_sys::{Env, paths, programs};
use waitfold_wait::gate;

use super::capture::capture;

const GIT_TIMEOUT: Duration = Duration::from_secs(10);
/// A line of a workflow file that makes it run for pull requests, or for pushes with no filter.
const TEST_TRIGGER: &str =
    r#"^["']?on["']?:[^#{]*[[ ,"'](push|pull_request)([] ,"'[:space:]]|$)|^[ -]+pull_request[[:space:]]*(:|$)"#;

pub struct Checkout {
    git: Option<PathBuf>,
    env: Env,
    /// Where git runs.
    folder: PathBuf,
    /// Judges `folder`, which a model may have chosen.
    policy: Arc<Policy>,
    pub remotes: Vec<Remote>,
}

impl Checkout {
    pub fn new(env: &Env, policy: &Arc<Policy>) -> Self {
        let top = paths::repository(&env.cwd).map(|repository| repository.checkout);
        // The gate does not open a project that holds the home folder, but its refs may still be read.
        let (folder, policy) = match (&**policy, top) {
            (Policy::Gated { places, .. }, Some(top)) if places.project.as_ref() == Some(&top) => {
                (top, Arc::new(Policy::Open))
            }
            _ => (env.cwd.clone(), policy.clone()),
        };
        let git = programs::find("git", &env.cwd, env);
        Self { git, env: env.clone(), folder, policy, remotes: paths::remotes(&env.cwd) }
    }

    /// The first remote that gh may be asked about.
    pub fn default_repo(&self) -> Result<Repo> {
        if !self.remotes.is_empty() {
            self.policy.check(&Need::Folder(paths::real(&self.folder)))?;
        }
        let mut repos = self.remotes.iter().map(|remote| &remote.repo);
        let known = repos.find(|repo| repo.is_on_known_host(self.env.var("GH_HOST"))).cloned();
        known.ok_or_else(|| Error::at("repo", "is required, since no git remote here is on github.com or GH_HOST"))
    }

    /// What git prints, or `None` if its answer is a plain no.
    async fn ask(&self, args: &[&str]) -> Result<Option<String>> {
        let mut command =
            programs::command(self.git.as_ref().ok_or_else(|| Error::new("git is not installed"))?, &self.env);
        command.args(["--no-pager", "-c", "core.fsmonitor=false"]).args(args);
        let _pin = gate::enter(&mut command, &self.folder, &self.policy)?
            .context(|| format!("cannot enter {}", self.folder.display()))?;
        // A partial clone fetches a missing object by itself, with programs that its config names.
        command.envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "none"), ("GIT_OPTIONAL_LOCKS", "0")]);
        command.env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE");
        let output = capture(command, "git", GIT_TIMEOUT).await?;
        match output.exit_code {
            0 => Ok(Some(text::decode(&output.stdout).trim().into())),
            1 => Ok(None),
            _ => Err(output.complaint()),
        }
    }

    pub async fn resolve(&self, revision: &str) -> Result<Option<String>> {
        let found = self.ask(&["rev-parse", "--verify", "--quiet", &format!("{revision}^{{commit}}")]).await?;
        Ok(found.filter(|id| is_commit_id(id)))
    }

    /// The branch or tag that `revision` names, if it names one.
    pub async fn reference(&self, revision: &str) -> Result<Option<Reference>> {
        let found = self.ask(&["rev-parse", "--verify", "--quiet", "--symbolic-full-name", revision]).await?;
        Ok(found.as_deref().and_then(Reference::from_full_name))
    }

    pub async fn tags_on(&self, id: &str) -> Result<Vec<String>> {
        let points_at = format!("--points-at={id}");
        let args = ["for-each-ref", "--count=20", "--format=%(refname:strip=2)", &points_at, "refs/tags"];
        Ok(self.ask(&args).await?.unwrap_or_default().lines().map(Into::into).collect())
    }

    /// Whether the commit has a workflow that a push or a pull request may start.
    pub async fn has_workflows(&self, id: &str) -> Result<bool> {
        Ok(self.search_workflows(id, &["-qwF", "-e", "push", "-e", "pull_request"]).await?.is_some())
    }

    pub async fn has_test_workflows(&self, id: &str) -> Result<bool> {
        Ok(self.search_workflows(id, &["-qE", "-e", TEST_TRIGGER]).await?.is_some())
    }

    /// The commit's workflow files that define a job with one of these names, each with that name.
    pub async fn workflows_with_jobs(&self, id: &str, names: &[String]) -> Result<Vec<(String, String)>> {
        let mut options = vec!["-zF", "--full-name", "--no-color", "--no-line-number", "--no-column"];
        options.extend(names.iter().flat_map(|name| ["-e", name.as_str()]));
        let found = self.search_workflows(id, &options).await?.unwrap_or_default();
        let declaration = |hit: &str| {
            let (path, line) = hit.strip_prefix(id)?.strip_prefix(':')?.split_once('\0')?;
            Some((path.to_owned(), expected::job_named_in(line, names)?.clone()))
        };
        Ok(found.lines().filter_map(declaration).collect())
    }

    async fn search_workflows(&self, id: &str, options: &[&str]) -> Result<Option<String>> {
        let search = ["grep", "--no-textconv", "--no-recurse-submodules"];
        self.ask(&[&search[..], options, &[id, "--", ":/.github/workflows"]].concat()).await
    }

    /// Another worktree that has been pushed from since `since`, and is likelier to be meant than this one.
    pub async fn likelier_worktree(&self, since: Timestamp) -> Result<Option<PathBuf>> {
        let repository = paths::repository(&self.env.cwd).filter(|repository| repository.worktrees().len() > 1);
        let Some(repository) = repository else { return Ok(None) };
        let worktrees = self.ask(&["worktree", "list", "--porcelain"]).await?.unwrap_or_default();
        let log = ["log", "--no-show-signature", "--walk-reflogs", "--date=unix", "--format=%H %gd", "--max-count=100"];
        let only_pushes = ["--grep-reflog=update by push", "--remotes", "--"];
        let pushes = self.ask(&[&log[..], &only_pushes].concat()).await?.unwrap_or_default();
        let own = paths::real(&repository.checkout);
        Ok(pushes::likelier_worktree(&own, &worktrees, &pushes, since.as_second()).map(Into::into))
    }

    pub fn has_remote(&self, repo: &Repo) -> bool {
        self.remotes.iter().any(|remote| remote.repo.path == repo.path)
    }

    /// Whether `later` is another commit that descends from `earlier`. Both must be in the checkout.
    pub async fn is_before(&self, earlier: &str, later: &str) -> Result<bool> {
        Ok(earlier != later && self.ask(&["merge-base", "--is-ancestor", earlier, later]).await?.is_some())
    }

    /// Whether the local branch of a pull request has commits that `head` lacks.
    pub async fn is_ahead_of(&self, head: &Head) -> Result<bool> {
        let branch = format!("refs/heads/{}", head.branch);
        let tip = if is_revision(&branch) { self.resolve(&branch).await? } else { None };
        let Some(tip) = tip else { return Ok(false) };
        self.is_before(&head.sha, &tip).await
    }

    /// The commit on a pull request's remote-tracking branch, if `head` is one that came before it.
    pub async fn pushed_after(&self, head: &Head) -> Result<Option<String>> {
        let is_source = |remote: &&Remote| {
            head.repo.as_ref().is_some_and(|source| source.full_name.eq_ignore_ascii_case(&remote.repo.path))
        };
        for name in self.remotes.iter().filter(is_source).filter_map(|remote| remote.name.as_ref()) {
            let branch = format!("refs/remotes/{name}/{}", head.branch);
            let tip = if is_revision(&branch) { self.resolve(&branch).await? } else { None };
            let Some(tip) = tip.filter(|tip| *tip != head.sha) else { continue };
            if self.resolve(&head.sha).await?.is_none() {
                continue;
            }
            if self.is_before(&head.sha, &tip).await? {
                return Ok(Some(tip));
            }
            // After a forced push, only the reflog tells which came first. It does not list what a clone began with.
            let earlier = self.ask(&["rev-list", "--walk-reflogs", "--max-count=100", &branch, "--"]).await?;
            let before_last = self.resolve(&format!("{branch}@{{1}}")).await.unwrap_or_default();
            if earlier.into_iter().chain(before_last).any(|ids| ids.contains(&head.sha)) {
                return Ok(Some(tip));
            }
        }
        Ok(None)
    }
}
