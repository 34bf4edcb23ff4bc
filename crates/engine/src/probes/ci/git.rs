//! What the checkout knows. It is untrusted, so git only reads refs here, and may neither fetch nor run a helper.

use std::path::PathBuf;
use std::time::Duration;

use waitfold_core::condition::ci::api::Head;
use waitfold_core::condition::ci::{is_commit_id, is_revision};
use waitfold_core::repo::Remote;
use waitfold_core::{Error, Result, text};
use waitfold_sys::{Env, paths, programs};

use super::capture::capture;

const PATIENCE: Duration = Duration::from_secs(10);

pub struct Checkout {
    git: Option<PathBuf>,
    env: Env,
    pub remotes: Vec<Remote>,
}

impl Checkout {
    pub fn new(env: &Env) -> Self {
        let git = programs::find("git", &env.cwd, env);
        Self { git, env: env.clone(), remotes: paths::remotes(&env.cwd) }
    }

    /// What git prints, or `None` if its answer is a plain no.
    async fn ask(&self, args: &[&str]) -> Result<Option<String>> {
        let mut command =
            programs::command(self.git.as_ref().ok_or_else(|| Error::new("git is not installed"))?, &self.env);
        command.args(["--no-pager", "-c", "core.fsmonitor=false"]).args(args).current_dir(&self.env.cwd);
        // A partial clone fetches a missing object by itself, with programs that its config names.
        command.envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "none"), ("GIT_OPTIONAL_LOCKS", "0")]);
        command.env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE");
        let output = capture(command, "git", PATIENCE).await?;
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

    /// The commit on a pull request's remote-tracking branch, if `head` is one that came before it.
    pub async fn pushed_after(&self, head: &Head) -> Result<Option<String>> {
        let is_source = |remote: &&Remote| {
            head.repo.as_ref().is_some_and(|source| source.full_name.eq_ignore_ascii_case(&remote.repo.path))
        };
        for remote in self.remotes.iter().filter(is_source) {
            let branch = format!("refs/remotes/{}/{}", remote.name, head.branch);
            let tip = if is_revision(&branch) { self.resolve(&branch).await? } else { None };
            let Some(tip) = tip.filter(|tip| *tip != head.sha) else { continue };
            if self.resolve(&head.sha).await?.is_none() {
                continue;
            }
            if self.ask(&["merge-base", "--is-ancestor", &head.sha, &tip]).await?.is_some() {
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
