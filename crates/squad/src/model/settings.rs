//! A run's settings: the defaults, the user's config, the repository's, and the call's, in that order. An agent can
//! write the last two, so they can only narrow what a coder may do.

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use waitfold_core::decode::{self, Object};
use waitfold_core::error::ensure;
use waitfold_core::{Result, Span};
pub use waitfold_hosts::coder::Sandbox;

const MAX_CODERS: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub execution: Execution,
    pub coder: Coder,
    /// Accepted for older configs, and reported as ignored. Planning uses no model.
    #[serde(skip_serializing)]
    pub planner: Object,
    pub read_limits: ReadLimits,
    pub kb: Kb,
    pub polling: Polling,
    /// A program and its arguments, which must succeed on the merged work.
    pub verify: Vec<String>,
    /// A program and its arguments, which are run in each worktree before its coder or `verify`.
    pub setup: Vec<String>,
    pub dependencies: Dependencies,
    /// The time between the plan and the first coder. 0 means none.
    #[serde(deserialize_with = "span_or_zero")]
    #[schemars(schema_with = "super::contract::review_window")]
    pub review_window: Option<Span>,
    pub retention_days: u16,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            execution: Execution::default(),
            coder: Coder::default(),
            planner: Object::new(),
            read_limits: ReadLimits::default(),
            kb: Kb::default(),
            polling: Polling::default(),
            verify: Vec::new(),
            setup: Vec::new(),
            dependencies: Dependencies::Auto,
            review_window: Some(Span::seconds(15)),
            retention_days: 10,
        }
    }
}

fn span_or_zero<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Span>, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let spelt = value.as_str().map(|text| text.trim_end_matches(char::is_alphabetic).trim().parse().ok());
    if value.is_null() || spelt.unwrap_or(value.as_f64()) == Some(0.0) {
        return Ok(None);
    }
    Span::deserialize(value).map(Some).map_err(D::Error::custom)
}

/// How a worktree gets the checkout's ignored dependencies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Dependencies {
    /// As overlays where the system allows that, and else as copies.
    Auto,
    Copy,
    /// Only what `.worktreeinclude` names.
    None,
}

/// Coders run unattended, so `never` is the only approval policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Approval {
    #[default]
    Never,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Execution {
    pub sandbox: Sandbox,
    pub approval_policy: Approval,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Coder {
    /// The host that codes. Unset: the caller's, else the first that is installed.
    pub program: Option<String>,
    /// Any program and its arguments, in place of a host. Only the user's config can set it.
    #[serde(skip_serializing)]
    pub command: Vec<String>,
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
    /// `key=value` settings for the host. Each config adds to those before it.
    #[serde(skip_serializing)]
    pub extra_config: Vec<String>,
    pub timeout: Span,
    /// How long it may print nothing.
    pub stall: Span,
    pub parallel: usize,
}

impl Default for Coder {
    fn default() -> Self {
        Self {
            program: None,
            command: Vec::new(),
            model: None,
            reasoning_effort: None,
            extra_config: Vec::new(),
            timeout: Span::seconds(3600),
            stall: Span::seconds(900),
            parallel: 4,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReadLimits {
    pub max_files: usize,
    pub max_file_bytes: usize,
    pub max_total_bytes: usize,
}

impl Default for ReadLimits {
    fn default() -> Self {
        Self { max_files: 30, max_file_bytes: 65_536, max_total_bytes: 1_000_000 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Kb {
    pub inbox_max_kb: u16,
    pub compact_max_kb: u16,
    pub archive_keep: u16,
    pub archive_max_kb: u16,
}

impl Default for Kb {
    fn default() -> Self {
        Self { inbox_max_kb: 20, compact_max_kb: 10, archive_keep: 5, archive_max_kb: 200 }
    }
}

pub fn bytes(kb: u16) -> usize {
    usize::from(kb) * 1024
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Polling {
    pub max_ms: u64,
    pub jitter_ratio: f64,
}

impl Default for Polling {
    fn default() -> Self {
        Self { max_ms: 60_000, jitter_ratio: 0.1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    User,
    Repository,
    Call,
}

/// Merged settings. They record which layer gave `verify`, `setup` and each `extra_config` entry, since those can run code.
#[derive(Default)]
pub struct Layers {
    pub settings: Settings,
    pub verify_source: Option<Source>,
    pub setup_source: Option<Source>,
    /// One for each entry of `extra_config`.
    pub extra_sources: Vec<Source>,
    merged: Object,
}

impl Layers {
    pub fn add(&mut self, source: Source, layer: Value) -> Result<()> {
        let layer = decode::object(layer)?;
        let own: Settings = decode::from_value(layer.clone().into())?;
        own.check()?;
        if source != Source::User {
            ensure(own.coder.command.is_empty(), "coder.command", "can be set only in the user's own config")?;
            let is_free = own.coder.program.is_none() || self.settings.coder.command.is_empty();
            ensure(is_free, "coder.program", "cannot replace the command in the user's own config")?;
        }
        for (name, value) in layer {
            match name.as_str() {
                "verify" => self.verify_source = Some(source),
                "setup" => self.setup_source = Some(source),
                _ => {}
            }
            match (decode::object(value.clone()), self.merged.get_mut(&name)) {
                (Ok(section), Some(Value::Object(earlier))) => earlier.extend(section),
                (section, _) => _ = self.merged.insert(name, section.map_or(value, Into::into)),
            }
        }
        let merged = decode::from_value(self.merged.clone().into())?;
        let earlier = std::mem::replace(&mut self.settings, merged);
        let widest = earlier.execution.sandbox;
        let coder = &mut self.settings.coder;
        self.extra_sources.extend(own.coder.extra_config.iter().map(|_| source));
        coder.extra_config = [earlier.coder.extra_config, own.coder.extra_config].concat();
        coder.command = [earlier.coder.command, own.coder.command].concat();
        ensure(
            source == Source::User || self.settings.execution.sandbox <= widest,
            "execution.sandbox",
            format_args!("is wider than {}, and only the user's own config can widen it", widest.name()),
        )
    }
}

impl Settings {
    /// The keys that are set, and can have no effect.
    pub fn ignored(&self) -> Vec<String> {
        let coder = &self.coder;
        let has_custom_command = !coder.command.is_empty();
        let keys = [
            ("planner", !self.planner.is_empty()),
            ("coder.program", has_custom_command && coder.program.is_some()),
            ("coder.model", has_custom_command && coder.model.is_some()),
            ("coder.reasoning_effort", has_custom_command && coder.reasoning_effort.is_some()),
            ("coder.extra_config", has_custom_command && !coder.extra_config.is_empty()),
        ];
        keys.into_iter().filter(|(_, is_ignored)| *is_ignored).map(|(key, _)| key.into()).collect()
    }

    fn check(&self) -> Result<()> {
        let coder = &self.coder;
        let is_in_range = (1..=MAX_CODERS).contains(&coder.parallel);
        ensure(is_in_range, "coder.parallel", format_args!("must be from 1 to {MAX_CODERS}"))?;
        ensure(self.retention_days > 0, "retention_days", "must be at least 1")?;
        waitfold_core::shell_syntax::check_words(&self.verify).map_err(|error| error.within("verify"))?;
        waitfold_core::shell_syntax::check_words(&self.setup).map_err(|error| error.within("setup"))?;
        let is_word = |word: &String| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
        ensure(coder.reasoning_effort.iter().all(is_word), "coder.reasoning_effort", "must be a word, such as high")?;
        let is_pair = |entry: &String| entry.split_once('=').is_some_and(|(key, _)| !key.trim().is_empty());
        ensure(coder.extra_config.iter().all(is_pair), "coder.extra_config", "must list key=value")
    }
}
