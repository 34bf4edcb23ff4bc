//! `ci`: the checks of one commit on GitHub have passed.

pub mod api;
mod checks;
pub mod expected;
pub mod judge;
pub mod pushes;

#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Flag, Setting, Spec, Usage};
use crate::error::ensure;
use crate::policy::Need;
use crate::repo::{self, Repo};
use crate::{Result, Span};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ci {
    /// Beside `pr`, the head that the pull request must keep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pr: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo: Option<String>,
    /// These must appear and pass, and no others count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<String>,
    /// How long checks may take to appear.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace: Option<Span>,
}

impl Ci {
    pub const USAGE: Usage = Usage {
        flags: &[
            Flag {
                name: "ci",
                value_name: "COMMIT",
                field: "commit",
                help: "A commit's checks on GitHub have passed, such as HEAD's",
            },
            Flag { name: "pr", value_name: "NUMBER", field: "pr", help: "A pull request's checks have passed" },
            Flag { name: "ci-run", value_name: "ID", field: "run", help: "A workflow run has passed" },
        ],
        tool_fields: "commit|pr|run,checks",
    };

    pub const DEFAULT_GRACE: Span = Span::seconds(120);
    /// A look that finds news costs three requests or more, and a token has 5,000 an hour.
    pub const DEFAULT_PAUSE: Span = Span::seconds(10);

    pub fn parsed_repo(&self) -> Option<Repo> {
        Repo::parse(self.repo.as_ref()?, repo::GITHUB)
    }

    /// The commit, once it is known by its full id.
    pub fn pinned(&self) -> Option<&str> {
        self.commit.as_deref().filter(|commit| is_commit_id(commit))
    }
}

pub fn is_commit_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether only a checkout can say what `revision` is. To GitHub, `HEAD` would be the default branch.
pub fn is_local_revision(revision: &str) -> bool {
    revision.eq_ignore_ascii_case("HEAD") || revision == "@" || revision.contains(['~', '^', '{'])
}

/// Whether git and the API would both take `text` for the name of one commit, and for nothing else.
pub fn is_revision(text: &str) -> bool {
    let is_odd = |c: char| c.is_control() || c.is_whitespace() || ":?*[\\".contains(c);
    (1..=255).contains(&text.len())
        && !text.starts_with(['-', '.', '^'])
        && !text.contains("..")
        && !text.contains(is_odd)
}

impl Spec for Ci {
    fn check(&mut self, setting: &Setting<'_>) -> Result<()> {
        let is_alone = self.run.is_none() || (self.commit.is_none() && self.pr.is_none());
        ensure(is_alone, "run", "cannot go with commit or pr: give one")?;
        ensure(self.pr != Some(0), "pr", "must be the number of a pull request")?;
        ensure(self.run != Some(0), "run", "must be the id of a workflow run")?;
        ensure(self.checks.iter().all(|name| !name.trim().is_empty()), "checks", "must not hold an empty name")?;

        if self.pr.is_none() && self.run.is_none() {
            self.commit.get_or_insert_with(|| "HEAD".into());
        }
        if let Some(commit) = &mut self.commit {
            ensure(is_revision(commit), "commit", "must name one commit: an id, a branch, a tag or HEAD")?;
            if is_commit_id(commit) {
                commit.make_ascii_lowercase();
            }
        }
        if let Some(text) = &self.repo {
            let repo = Repo::parse(text, setting.scope.github_host.as_deref().unwrap_or(repo::GITHUB));
            ensure(repo.is_some(), "repo", "must be owner/name or host/owner/name")?;
            self.repo = repo.map(|repo| repo.to_string());
        }
        Ok(())
    }

    fn is_portable(&self) -> bool {
        true
    }

    fn name(&self) -> (&'static str, Value) {
        match (self.run, self.pr) {
            (Some(run), _) => ("run", run.into()),
            (_, Some(pr)) => ("pr", pr.into()),
            _ => ("commit", self.commit.clone().into()),
        }
    }

    fn needs(&self) -> Vec<Need> {
        self.parsed_repo().map(Need::Repository).into_iter().collect()
    }
}
