//! `job`: a host's background command, or one under `waitfold run`, exits, or prints a line.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Flag, Setting, Spec, Usage};
use crate::error::ensure_naming;
use crate::jobs::{Job as Run, State};
use crate::matcher::Findings;
use crate::observation::Readiness;
use crate::{Cursor, Result, Span, limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "JobEvent")]
pub enum Event {
    Exits,
    Prints,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Job {
    /// A name or an id.
    #[serde(alias = "id")]
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<Event>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stall: Option<Span>,
    /// A folder of the project in which the name counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<PathBuf>,

    /// Runs on other machines count just as those on this one do.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub anywhere: bool,
    /// Only a run that was registered after this counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Cursor>,
    /// Only what this caller has not been told: the next run, or a line after the last one reported to it.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub new_only: bool,
    /// Ready while it lives.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub running: bool,
}

impl Job {
    pub const USAGE: Usage = Usage {
        flags: &[Flag {
            name: "job",
            value_name: "NAME",
            field: "name",
            help: "A job, or a background command of your host, exits 0, or with --contains prints a line",
        }],
        tool_fields: "name,stall",
    };

    pub fn is_met_while_running(&self) -> bool {
        self.running || self.wants_line()
    }

    pub fn wants_line(&self) -> bool {
        self.event == Some(Event::Prints)
    }

    /// `findings` covers everything that the run has printed so far.
    pub fn readiness(&self, run: &Run, state: State, findings: &Findings, needs_proof: bool) -> Readiness {
        let has_proof = findings.proof.is_some() || !needs_proof;
        let exited_well =
            state != State::Lost && run.end.as_ref().is_some_and(|end| end.exit_code == self.exit_code.unwrap_or(0));
        // A killed run did not finish, even if it exited with the wanted code.
        let finished_well = exited_well && (state == State::Exited || self.exit_code.is_some());
        match state {
            _ if findings.failure.is_some() => Readiness::Failed,
            // A line that a crashed server once printed proves nothing.
            State::Running if has_proof && self.is_met_while_running() => Readiness::Ready,
            _ if has_proof && finished_well && !self.running => Readiness::Ready,
            State::Running => Readiness::Pending,
            State::Exited | State::Killed | State::Lost => Readiness::Failed,
        }
    }
}

impl Spec for Job {
    fn check(&mut self, setting: &Setting<'_>) -> Result<()> {
        limits::check_name("name", &self.name)?;
        self.project = self.project.as_ref().map(|project| setting.scope.absolute("project", project)).transpose()?;
        let wants_exit = self.event == Some(Event::Exits) || self.exit_code.is_some();
        ensure_naming(!(self.running && wants_exit), "running", "cannot hold for a job that is to exit")?;
        if self.event.is_none() && self.exit_code.is_none() && setting.patterns.has_proof() {
            self.event = Some(Event::Prints);
        }
        ensure_naming(
            !self.wants_line() || setting.patterns.has_proof(),
            "text",
            "is required with {event=prints}: give {text} or {regex}",
        )?;
        ensure_naming(!self.wants_line() || self.exit_code.is_none(), "exit_code", "needs {event=exits}")?;
        super::command::check_exit_code(self.exit_code)
    }

    fn is_portable(&self) -> bool {
        true
    }

    fn name(&self) -> (&'static str, Value) {
        ("name", self.name.as_str().into())
    }

    fn takes_patterns(&self) -> bool {
        true
    }
}
