//! What GitHub's REST API answers, as `gh api --include` prints it.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest::Digest;
use crate::error::Context;
use crate::{Error, Result, span, text};

/// The quota is renewed each hour.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// The pause that GitHub asks for when a rate-limit reply gives no time.
const UNNAMED_PAUSE: Duration = Duration::from_secs(60);

pub struct Reply {
    pub status: u16,
    head: String,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn parse(output: &[u8]) -> Option<Self> {
        let end = memchr::memmem::find(output, b"\n\r\n")?;
        let head = text::decode(&output[..end]).into_owned();
        let status = head.strip_prefix("HTTP/")?.split_whitespace().nth(1)?.parse().ok()?;
        Some(Self { status, head, body: output[end + 3..].into() })
    }

    fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(':'));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    /// This reply in the form that is kept for a conditional request, if it has an ETag.
    pub fn to_cached(&self) -> Option<Cached> {
        let etag = self.header("etag").filter(|_| self.status == 200)?;
        let link = self.header("link").unwrap_or_default();
        Some(Cached { etag: etag.into(), link: link.into(), body: String::from_utf8(self.body.clone()).ok()? })
    }

    pub fn has_next_page(&self) -> bool {
        self.header("link").is_some_and(|links| links.contains("rel=\"next\""))
    }

    fn message(&self) -> String {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        body["message"].as_str().map(|message| format!(": {}", text::head(message, 200))).unwrap_or_default()
    }

    /// How long to pause before the next request, if we are rate limited.
    pub fn pause(&self, now: Timestamp) -> Option<Duration> {
        if self.status < 400 {
            return None;
        }
        let number = |name| self.header(name)?.parse::<u32>().ok();
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        let reset = reset.and_then(|second| Timestamp::from_second(second.into()).ok());
        let is_limited = self.status == 429 || self.message().to_ascii_lowercase().contains("rate limit");
        let pause = (number("retry-after").map(|seconds| Duration::from_secs(seconds.into())))
            .or(reset.map(|reset| span::between(now, reset)))
            .or(is_limited.then_some(UNNAMED_PAUSE))?;
        Some(pause.clamp(Duration::from_secs(1), LONGEST_PAUSE))
    }

    /// The body, or `None` if there is no such thing. An unknown commit is a 422.
    pub fn read<T: DeserializeOwned>(&self, host: &str) -> Result<Option<T>> {
        let refusal = || format!("{host} answered {}{}", self.status, self.message());
        match self.status {
            200 => serde_json::from_slice(&self.body)
                .context(|| format!("the answer of {host} cannot be read"))
                .map_err(Error::transient),
            404 | 422 => Ok(None),
            401 => Err(Error::new(format_args!("{}; run: gh auth login --hostname {host}", refusal()))),
            403 if self.message().contains("not accessible by") => Err(Error::new(format_args!(
                "{}; the token must be able to read actions, checks, statuses and pull requests. A fine-grained one may \
                 have no way to read checks: wait for a run by its id, or use gh auth login in its place",
                refusal()
            ))),
            400..500 if self.status != 408 => Err(Error::new(refusal())),
            _ => Err(Error::new(refusal()).transient()),
        }
    }
}

/// An earlier reply. It still holds if GitHub answers 304 to its ETag, and that answer costs no quota.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cached {
    etag: String,
    link: String,
    body: String,
}

impl Cached {
    /// The request's header. The ETag may have come from the store, so it is checked.
    pub fn condition(&self) -> Option<String> {
        let is_plain = self.etag.len() <= 256 && self.etag.bytes().all(|byte| byte.is_ascii_graphic());
        is_plain.then(|| format!("If-None-Match: {}", self.etag))
    }

    pub fn into_reply(self) -> Reply {
        Reply { status: 200, head: format!("link: {}", self.link), body: self.body.into() }
    }
}

#[derive(Deserialize)]
pub struct Page<T> {
    pub total_count: usize,
    #[serde(alias = "workflow_runs", alias = "check_runs", alias = "statuses", alias = "jobs")]
    pub items: Vec<T>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commit {
    pub sha: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pull {
    pub head: Head,
    pub base: Base,
    state: String,
    #[serde(default)]
    pub merged: bool,
    #[serde(default)]
    pub draft: bool,
    /// Absent while GitHub is working it out.
    pub mergeable: Option<bool>,
    merge_commit_sha: Option<String>,
    pub updated_at: Option<Timestamp>,
}

impl Pull {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    /// The commit that GitHub made to try the merge. Some services report on it instead of the head.
    pub fn test_merge(&self) -> Option<&str> {
        self.merge_commit_sha.as_deref().filter(|id| self.mergeable == Some(true) && super::is_commit_id(id))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Base {
    #[serde(rename = "ref")]
    pub branch: String,
}

/// The names of the checks that a branch requires, from its classic protection and from its rulesets' `rules`.
pub fn required_checks(branch: &Value, rules: &[Value]) -> Vec<String> {
    let classic = &branch["protection"]["required_status_checks"];
    let classic = classic["contexts"].as_array().filter(|_| classic["enforcement_level"] != "off");
    let ruled = rules.iter().filter_map(|rule| rule["parameters"]["required_status_checks"].as_array());
    let names = classic.into_iter().flatten().chain(ruled.flatten().map(|check| &check["context"]));
    names.filter_map(Value::as_str).map(Into::into).collect()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    pub sha: String,
    #[serde(rename = "ref")]
    pub branch: String,
    /// Absent once a fork has been deleted.
    pub repo: Option<Source>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub full_name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkflowRun {
    pub id: u64,
    pub name: Option<String>,
    pub head_sha: String,
    pub head_branch: Option<String>,
    pub workflow_id: u64,
    /// The workflow's file.
    pub path: Option<String>,
    pub event: String,
    pub check_suite_id: Option<u64>,
    pub status: Option<String>,
    pub conclusion: Option<String>,
    /// When its latest attempt began.
    pub run_started_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    pub html_url: Option<String>,
}

/// A job of a workflow is a check run with the same id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckRun {
    pub id: u64,
    pub name: String,
    pub head_sha: String,
    pub check_suite: Option<Suite>,
    /// Only in the list of a run's jobs.
    pub runner_name: Option<String>,
    pub status: Option<String>,
    pub conclusion: Option<String>,
    pub started_at: Option<Timestamp>,
    pub completed_at: Option<Timestamp>,
    pub html_url: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Suite {
    pub id: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitStatus {
    pub id: u64,
    pub context: String,
    pub state: String,
    pub description: Option<String>,
    pub updated_at: Option<Timestamp>,
    pub target_url: Option<String>,
}

/// All that one look found for a commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub commit: String,
    /// When the look began. It may have been another wait's.
    pub taken_at: Timestamp,
    pub runs: Vec<WorkflowRun>,
    pub checks: Vec<CheckRun>,
    pub statuses: Vec<CommitStatus>,
}

#[derive(Default, Deserialize)]
pub struct Job {
    #[serde(default)]
    steps: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    name: String,
    conclusion: Option<String>,
    completed_at: Option<Timestamp>,
}

/// Where a job went wrong.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    pub step: Option<String>,
    pub lines: String,
}

impl Job {
    /// Finds the step that failed, and digests the log up to its error. The rest of a log is only clean-up.
    pub fn explain(&self, log: &[u8]) -> Explanation {
        let has_failed =
            |step: &&Step| matches!(step.conclusion.as_deref(), Some("failure" | "cancelled" | "timed_out"));
        let step = self.steps.iter().find(has_failed);
        let last_second = step.and_then(|step| step.completed_at).map_or(i64::MAX, Timestamp::as_second);
        let log = text::decode(log);
        let stamped = log.lines().map(|line| {
            let stamp = line.split_once(' ').and_then(|(stamp, rest)| Some((stamp.parse::<Timestamp>().ok()?, rest)));
            stamp.map_or((i64::MIN, line), |(time, rest)| (time.as_second(), rest))
        });
        let mut lines: Vec<_> =
            stamped.take_while(|(second, _)| *second <= last_second).map(|(_, line)| line).collect();
        if let Some(error) = lines.iter().rposition(|line| line.starts_with("##[error]")) {
            lines.truncate(error + 1);
        }
        lines.retain(|line| *line != "##[endgroup]");
        let lines = Digest::of(lines.join("\n").as_bytes());
        Explanation { step: step.map(|step| step.name.clone()), lines }
    }
}
