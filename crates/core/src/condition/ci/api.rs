//! What GitHub's REST API answers, as `gh api --include` prints it.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::Context;
use crate::{Error, Result, matcher, span, text};

/// The quota is renewed each hour.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// The pause that GitHub asks for when a rate-limit reply gives no time.
const UNNAMED_PAUSE: Duration = Duration::from_secs(60);
const SHOWN_LINES: usize = 20;
const SHOWN_CHARACTERS: usize = 1500;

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

    pub fn has_next_page(&self) -> bool {
        self.header("link").is_some_and(|links| links.contains("rel=\"next\""))
    }

    fn message(&self) -> String {
        let body: serde_json::Value = serde_json::from_slice(&self.body).unwrap_or_default();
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
            400..500 if self.status != 408 => Err(Error::new(refusal())),
            _ => Err(Error::new(refusal()).transient()),
        }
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
    /// Finds the step that failed, and the log up to its error. The rest of a log is only clean-up.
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
        let lines = matcher::last_lines(lines.join("\n").as_bytes(), SHOWN_LINES, SHOWN_CHARACTERS);
        Explanation { step: step.map(|step| step.name.clone()), lines }
    }
}
