//! What the three calls take.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use waitfold_core::error::ensure;
use waitfold_core::{Cursor, Result, limits};

use super::scope::Scope;
use super::settings::{Coder, Dependencies, Execution, Kb, Polling, ReadLimits};

pub const MAX_TASKS: usize = 1000;
const LONGEST_NAME: usize = 40;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Auto,
    ForceSingle,
    ForceDual,
}

/// One coder's share of the work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Task {
    pub name: String,
    /// Its part of the request. Unset: all of it.
    pub query: String,
    /// What it may change: paths and globs from the top of the repository. Unset: the project that holds `cwd`.
    pub scope: Vec<String>,
    /// What it may not change, even within its scope.
    pub deny: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    pub cwd: PathBuf,
    #[serde(default)]
    pub query: String,
    #[serde(default)]
    pub options: StartOptions,
}

/// Serialises to the call's layer of settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StartOptions {
    /// Block until the run has ended.
    #[serde(skip_serializing)]
    pub wait: bool,
    #[serde(skip_serializing)]
    pub mode: Mode,
    #[serde(skip_serializing)]
    pub tasks: Vec<Task>,
    /// What the director knows, in place of the inbox.
    #[serde(skip_serializing)]
    pub report: Option<Value>,
    /// The interface on which all tasks must agree.
    #[serde(skip_serializing)]
    pub api_contract: Option<Value>,
    /// The id of a run that has ended. This one starts from its work, its options and its failure.
    #[serde(skip_serializing)]
    pub revise: Option<String>,
    /// With `revise`: run no coder, and only verify that work again.
    #[serde(skip_serializing)]
    pub verify_only: bool,
    #[schemars(with = "Vec<String>")]
    verify: Value,
    #[schemars(with = "Vec<String>")]
    setup: Value,
    #[schemars(with = "Dependencies")]
    dependencies: Value,
    #[schemars(schema_with = "super::contract::review_window")]
    review_window: Value,
    #[schemars(with = "u16")]
    retention_days: Value,
    #[schemars(with = "Execution")]
    execution: Value,
    #[schemars(with = "Coder")]
    coder: Value,
    planner: Value,
    #[schemars(with = "ReadLimits")]
    read_limits: Value,
    #[schemars(with = "Kb")]
    kb: Value,
    #[schemars(with = "Polling")]
    polling: Value,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OnRun<T: Default> {
    /// A run's id, or the start of one. Unset: the checkout's latest run, if this session began it.
    pub run_id: Option<String>,
    #[serde(default)]
    pub options: T,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StatusOptions {
    /// Anywhere in the run's checkout. A whole id needs none.
    pub cwd: Option<PathBuf>,
    /// Block until the run has ended.
    pub wait: bool,
    pub cancel: bool,
    pub cancel_reason: Option<String>,
    /// The `event_id` that this reader saw last, for `has_update`.
    pub after: Cursor,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ApplyOptions {
    /// Anywhere in the run's checkout.
    pub cwd: PathBuf,
    pub dry_run: bool,
    /// Take the merged work of a run that has ended without passing `verify`.
    pub unverified: bool,
    /// Write the patch even if it conflicts, with git's markers in the files.
    pub markers: bool,
}

impl Default for ApplyOptions {
    fn default() -> Self {
        Self { cwd: ".".into(), dry_run: true, unverified: false, markers: false }
    }
}

impl Start {
    /// Refuses what can never work, and names the tasks that have no name.
    pub fn check(&mut self) -> Result<()> {
        ensure(self.options.verify_only || !self.query.trim().is_empty(), "query", "must say what to do")?;
        limits::check_size("the text", self.query.len(), limits::REPORT_BYTES)
            .map_err(|error| error.within("query"))?;
        self.options.check().map_err(|error| error.within("options"))
    }
}

impl StartOptions {
    fn check(&mut self) -> Result<()> {
        ensure(!self.verify_only || self.revise.is_some(), "verify_only", "needs revise, the run whose work is meant")?;
        ensure(!self.verify_only || self.tasks.is_empty(), "tasks", "cannot go with verify_only")?;
        let count = self.tasks.len();
        ensure(count <= MAX_TASKS, "tasks", format_args!("{count} are over the limit of {MAX_TASKS}"))?;
        ensure(count == 0 || self.mode == Mode::Auto, "mode", "does not apply when tasks are given")?;
        super::brief::check_api_contract(self.api_contract.as_ref())?;
        let mut names = HashSet::new();
        for (index, task) in self.tasks.iter_mut().enumerate() {
            if task.name.is_empty() {
                task.name = format!("task{}", index + 1);
            }
            // Task names become file names, and some file systems ignore letter case.
            let is_new = names.insert(task.name.to_ascii_lowercase());
            let checked = ensure(is_new, "name", "is that of an earlier task").and_then(|()| task.check());
            checked.map_err(|error| error.within(&format!("tasks[{index}]")))?;
        }
        Ok(())
    }
}

impl Task {
    /// The one task that goes on with the work of `tasks`, and may change all that any of them could.
    pub fn continuing(tasks: &[Self]) -> Self {
        let name = if let [only] = tasks { &only.name } else { "single" };
        let scope: BTreeSet<_> = tasks.iter().flat_map(|task| task.scope.clone()).collect();
        let mut deny = tasks.first().map(|task| task.deny.clone()).unwrap_or_default();
        deny.retain(|glob| tasks.iter().all(|task| task.deny.contains(glob)));
        Self { name: name.into(), query: String::new(), scope: scope.into_iter().collect(), deny }
    }

    fn check(&self) -> Result<()> {
        let is_plain = self.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let rule = format_args!("must be at most {LONGEST_NAME} letters, digits, - and _");
        ensure(is_plain && self.name.len() <= LONGEST_NAME, "name", rule)?;
        Scope::of(self).map(drop)
    }
}
