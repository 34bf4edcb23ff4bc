//! Asks GitHub through `gh`, which holds the user's login.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use waitfold_core::condition::ci::api::{
    self, Cached, CheckRun, Commit, CommitStatus, Explanation, Job, Page, Pull, Reply, Snapshot, Suite, WorkflowRun,
};
use waitfold_core::condition::ci::is_commit_id;
use waitfold_core::repo::Repo;
use waitfold_core::{Error, Result, span};
use waitfold_sys::platform::process;
use waitfold_sys::trace::Trace;
use waitfold_sys::{lock, programs};

use super::capture::capture;
use super::shared::Shared;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PAGES: usize = 30;
/// GitHub lists no more runs for a commit, and drops the oldest.
const MAX_RUNS: usize = 1000;
const NOT_LOGGED_IN: i32 = 4;

pub struct GitHub {
    gh: PathBuf,
    pub repo: Repo,
    pub shared: Shared,
    /// Holds even where the pause cannot be shared.
    paused_until: Mutex<Option<Timestamp>>,
    /// The replies that the store could not keep.
    cached: Mutex<HashMap<String, Cached>>,
    has_connected: AtomicBool,
}

impl GitHub {
    /// `has_connected` says whether an earlier call of the wait has reached GitHub.
    pub fn new(gh: PathBuf, repo: Repo, shared: Shared, has_connected: bool) -> Self {
        Self {
            gh,
            repo,
            shared,
            paused_until: Mutex::default(),
            cached: Mutex::default(),
            has_connected: has_connected.into(),
        }
    }

    pub fn has_connected(&self) -> bool {
        self.has_connected.load(Ordering::Relaxed)
    }

    /// A gh that got no reply is worth trying again, unless it never had one and is being kept from it.
    fn failure(&self, complaint: Error) -> Error {
        let said = complaint.to_string();
        if self.has_connected() {
            complaint.transient()
        } else if process::is_in_sandbox() || said.contains("operation not permitted") {
            Error::new(format_args!("{said}; gh cannot connect from this sandbox: wait through the MCP tool instead"))
        } else if said.contains("x509") {
            Error::new(format_args!("{said}; gh cannot verify the certificate of {}", self.repo.host))
        } else {
            complaint.transient()
        }
    }

    fn command(&self, path: &str) -> Command {
        let mut command = programs::command(&self.gh, &self.shared.app.env);
        command.args(["api", "--include", "--hostname", &self.repo.host, &format!("repos/{}{path}", self.repo.path)]);
        // In a checkout, gh would run git.
        command
            .current_dir("/")
            .envs(["GH_PROMPT_DISABLED", "GH_NO_UPDATE_NOTIFIER", "NO_COLOR"].map(|name| (name, "1")));
        for name in ["GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG"] {
            command.env_remove(name);
        }
        // An older Gemini CLI passes on a reference to a variable that is not set, which gh would take for a token.
        let is_unexpanded = |name: &&OsString| self.shared.app.env.vars[*name] == *format!("${}", name.display());
        for name in self.shared.app.env.vars.keys().filter(is_unexpanded) {
            command.env_remove(name);
        }
        command
    }

    async fn send(&self, command: Command) -> Result<Reply> {
        let host = &self.repo.host;
        let limited =
            |until: Timestamp| Error::new(format_args!("rate limited by {host} until {until:.0}")).transient();
        let paused_until = self.shared.paused_until(host).max(*lock(&self.paused_until));
        if let Some(until) = paused_until.filter(|until| Timestamp::now() < *until) {
            return Err(limited(until));
        }
        let output = capture(command, "gh", REQUEST_TIMEOUT).await?;
        if output.exit_code == NOT_LOGGED_IN {
            return Err(Error::new(format_args!("gh is not logged in; run: gh auth login --hostname {host}")));
        }
        let reply = Reply::parse(&output.stdout).ok_or_else(|| self.failure(output.complaint()))?;
        self.has_connected.store(true, Ordering::Relaxed);
        if reply.status == 200 && output.exit_code != 0 {
            return Err(output.complaint().transient());
        }
        let now = Timestamp::now();
        let Some(pause) = reply.pause(now) else { return Ok(reply) };
        let until = span::Span::from_seconds(pause.as_secs_f64())?.after(now);
        *lock(&self.paused_until) = Some(until);
        self.shared.pause(host, until).await;
        Err(limited(until))
    }

    /// Asks only for what has changed since the last reply, so that a look without news costs no quota.
    async fn fetch(&self, path: &str) -> Result<Reply> {
        let key = self.key("reply", path);
        let own = lock(&self.cached).get(&key).cloned();
        let cached = if own.is_some() { own } else { self.shared.cached(&key).await };
        let mut command = self.command(path);
        if let Some(condition) = cached.as_ref().and_then(Cached::condition) {
            command.args(["--header", &condition]);
        }
        let reply = self.send(command).await?;
        if let Some(cached) = cached.filter(|_| reply.status == 304) {
            return Ok(cached.into_reply());
        }
        if let Some(cached) = reply.to_cached() {
            if self.shared.cache(&key, &cached).await {
                lock(&self.cached).remove(&key);
            } else {
                lock(&self.cached).insert(key, cached);
            }
        }
        Ok(reply)
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        self.fetch(path).await?.read(&self.repo.host)
    }

    /// Every page of a list. `path` ends in `?` or `&`.
    async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Option<Vec<T>>> {
        let (mut items, mut total) = (Vec::new(), None);
        for number in 1..=MAX_PAGES {
            let reply = self.fetch(&format!("{path}per_page=100&page={number}")).await?;
            let page = match reply.read::<Page<T>>(&self.repo.host)? {
                None if number == 1 => return Ok(None),
                Some(page) if *total.get_or_insert(page.total_count) == page.total_count => page,
                _ => return Err(Error::new("the checks changed between two pages").transient()),
            };
            items.extend(page.items);
            if !reply.has_next_page() {
                return Ok(Some(items));
            }
        }
        Err(Error::new(format_args!("the checks are over the limit of {}", MAX_PAGES * 100)))
    }

    /// Tells a thing that is missing from a repository that is.
    async fn in_repository<T>(&self, found: Option<T>) -> Result<Option<T>> {
        if found.is_none() && self.get::<IgnoredAny>("").await?.is_none() {
            return Err(Error::at("repo", format_args!("{} does not exist, or gh's login cannot see it", self.repo)));
        }
        Ok(found)
    }

    async fn numbered<T: DeserializeOwned>(&self, field: &str, path: &str, number: u64) -> Result<T> {
        let found = self.in_repository(self.get(&format!("{path}/{number}")).await?).await?;
        found.ok_or_else(|| Error::at(field, format_args!("{number} does not exist in {}", self.repo)))
    }

    fn key(&self, kind: &str, name: impl std::fmt::Display) -> String {
        format!("{} {kind} {name}", self.repo)
    }

    pub async fn pull(&self, pr: u64) -> Result<Pull> {
        let pull: Pull = self.shared.get(self.key("pr", pr), self.numbered("pr", "/pulls", pr)).await?;
        require_id(&pull.head.sha)?;
        Ok(pull)
    }

    /// The names of the checks that a pull request into `branch` must have.
    pub async fn required_checks(&self, branch: &str) -> Result<Vec<String>> {
        let ask = async {
            let escaped = escape(branch);
            let mut rules: Vec<Value> = Vec::new();
            for number in 1..=MAX_PAGES {
                let reply = self.fetch(&format!("/rules/branches/{escaped}?per_page=100&page={number}")).await?;
                rules.extend(self.unless_forbidden::<Vec<Value>>(&reply)?);
                if !reply.has_next_page() {
                    break;
                }
            }
            let branch = self.unless_forbidden(&self.fetch(&format!("/branches/{escaped}")).await?)?;
            Ok(api::required_checks(&branch, &rules))
        };
        self.shared.get(self.key("required", branch), ask).await
    }

    /// A private repository on a free plan has no rules, and says so with a 403.
    fn unless_forbidden<T: DeserializeOwned + Default>(&self, reply: &Reply) -> Result<T> {
        let read = reply.read(&self.repo.host);
        let found = if reply.status == 403 { read.or_trace("read a branch's rules").flatten() } else { read? };
        Ok(found.unwrap_or_default())
    }

    pub async fn statuses(&self, id: &str) -> Result<Vec<CommitStatus>> {
        let ask = async { Ok(self.list(&format!("/commits/{id}/status?")).await?.unwrap_or_default()) };
        self.shared.get(self.key("statuses", id), ask).await
    }

    pub async fn resolve(&self, revision: &str) -> Result<Option<String>> {
        let escaped = escape(revision);
        let ask = async { self.in_repository(self.get::<Commit>(&format!("/commits/{escaped}")).await?).await };
        let found = self.shared.get(self.key("revision", revision), ask).await?;
        found.map(|commit| require_id(&commit.sha).map(|()| commit.sha)).transpose()
    }

    /// `None` if the commit has not been pushed.
    pub async fn commit(&self, id: &str) -> Result<Option<Snapshot>> {
        let ask = async {
            let taken_at = Timestamp::now();
            // Runs come first: if they had all finished by then, the checks read afterwards are all that they have.
            let runs = self.list(&format!("/actions/runs?head_sha={id}&")).await?.unwrap_or_default();
            if runs.len() >= MAX_RUNS {
                return Err(Error::new(format_args!(
                    "GitHub lists only {MAX_RUNS} of this commit's runs: wait for a run by its id"
                )));
            }
            let checks = self.list(&format!("/commits/{id}/check-runs?")).await?;
            let Some(checks) = self.in_repository(checks).await? else { return Ok(None) };
            let statuses = self.list(&format!("/commits/{id}/status?")).await?;
            Ok(statuses.map(|statuses| Snapshot { commit: id.into(), taken_at, runs, checks, statuses }))
        };
        self.shared.get(self.key("commit", id), ask).await
    }

    pub async fn run(&self, id: u64) -> Result<Snapshot> {
        let ask = async {
            let taken_at = Timestamp::now();
            let run: WorkflowRun = self.numbered("run", "/actions/runs", id).await?;
            let mut checks: Vec<CheckRun> = self.list(&format!("/actions/runs/{id}/jobs?")).await?.unwrap_or_default();
            checks.iter_mut().for_each(|job| job.check_suite = run.check_suite_id.map(|id| Suite { id }));
            Ok(Snapshot { commit: run.head_sha.clone(), taken_at, runs: vec![run], checks, statuses: Vec::new() })
        };
        self.shared.get(self.key("run", id), ask).await
    }

    /// As much as can be learnt: a job is red with or without its log.
    pub async fn explain(&self, job: u64) -> Explanation {
        let ask = async {
            let steps: Option<Job> = self.get(&format!("/actions/jobs/{job}")).await.unwrap_or_default();
            let command = || self.command(&format!("/actions/jobs/{job}/logs"));
            // A new gh holds back a coloured log without this flag, and an old one refuses the flag.
            let mut coloured = command();
            coloured.arg("--allow-escape-sequences");
            let log = match self.send(coloured).await {
                Err(_) => self.send(command()).await,
                sent => sent,
            };
            let log = log.ok().filter(|reply| reply.status == 200).map(|reply| reply.body);
            Ok(steps.unwrap_or_default().explain(&log.unwrap_or_default()))
        };
        self.shared.get(self.key("job", job), ask).await.unwrap_or_default()
    }
}

fn escape(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect()
}

/// An id goes on into paths and git's arguments, and it may have come from the store.
fn require_id(id: &str) -> Result<()> {
    if is_commit_id(id) { Ok(()) } else { Err(Error::new("the answer holds no commit id").transient()) }
}
