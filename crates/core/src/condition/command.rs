//! `command`: a program, run again and again without a shell, succeeds.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Setting, Spec};
use crate::error::ensure;
use crate::matcher::{Hit, Patterns};
use crate::observation::Readiness;
use crate::policy::Need;
use crate::{Result, Span, text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Command {
    pub argv: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
    /// Unset, 0 is wanted, unless a pattern is the proof.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe_timeout: Option<Span>,
}

/// What one run has shown so far.
#[derive(Default)]
pub struct Run<'a> {
    pub exit_code: Option<i32>,
    pub stdout_proof: Option<&'a Hit>,
    pub stderr_proof: Option<&'a Hit>,
    pub failure: Option<&'a Hit>,
}

impl Command {
    pub const DEFAULT_PROBE_TIMEOUT: Span = Span::seconds(10);

    /// The readiness of a run, and the line that decided it.
    pub fn judge<'a>(&self, patterns: &Patterns, run: &Run<'a>) -> (Readiness, Option<&'a Hit>) {
        if run.failure.is_some() {
            return (Readiness::Failed, run.failure);
        }
        let exited_well = run.exit_code == Some(self.exit_code.unwrap_or(0));
        // What a failing program says on stderr is its complaint, which often quotes the very text we look for.
        let proof = run.stdout_proof.or(run.stderr_proof.filter(|_| exited_well));
        let holds = match patterns.has_proof() {
            true => proof.is_some() && (exited_well || self.exit_code.is_none()),
            false => exited_well,
        };
        if holds { (Readiness::Ready, proof) } else { (Readiness::Pending, None) }
    }
}

impl Spec for Command {
    fn check(&mut self, setting: &Setting<'_>) -> Result<()> {
        let has_program = self.argv.first().is_some_and(|program| !program.is_empty());
        ensure(has_program, "argv", "must start with a program, as in [\"test\", \"-f\", \"out\"]")?;
        ensure(!self.argv.iter().any(|word| word.contains('\0')), "argv", "must not hold a NUL character")?;
        ensure(self.exit_code.is_none_or(|code| (0..=255).contains(&code)), "exit_code", "must be from 0 to 255")?;
        let cwd = setting.scope.absolute("cwd", self.cwd.as_deref().unwrap_or(Path::new(".")))?;
        if self.argv[0].starts_with("~/") {
            self.argv[0] = setting.scope.absolute("argv", Path::new(&self.argv[0]))?.to_string_lossy().into();
        }
        self.cwd = Some(cwd);
        Ok(())
    }

    fn name(&self) -> (&'static str, Value) {
        ("argv", self.argv.iter().take(16).map(|word| Value::from(text::head(word, 80))).collect())
    }

    fn takes_patterns(&self) -> bool {
        true
    }

    fn needs(&self) -> Vec<Need> {
        let cwd = self.cwd.clone().unwrap_or_default();
        vec![Need::command(&cwd, &self.argv), Need::Folder(cwd)]
    }
}
