//! `signal`: someone has published a key.

use std::path::Path;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Flag, Setting, Spec, Usage};
use crate::Record;
use crate::checkpoint::Checkpoint;
use crate::decode::Object;
use crate::observation::{Observation, Readiness, Seen};
use crate::repo::REMOTE_PREFIX;
use crate::{Cursor, Result, limits, span};

const EVERY_PROJECT: &str = "*";
/// What `project` holds for a wait that began outside any repository.
const NO_PROJECT: &str = "-";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    /// With a cursor, the first signal after it counts. Without, the latest does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Cursor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
}

/// A signal as the log holds it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    pub key: String,
    pub state: String,
    /// The sender's repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub data: Object,
}

impl Record for Sent {}

impl Sent {
    pub fn new(key: String, state: Option<String>, data: Object, project: Option<String>) -> Result<Self> {
        let state = state.unwrap_or_else(|| "ready".into());
        limits::check_name("key", &key)?;
        limits::check_name("state", &state)?;
        let bytes = Value::from(data.clone()).to_string().len();
        limits::check_size("the object", bytes, limits::SIGNAL_DATA_BYTES).map_err(|error| error.within("data"))?;
        Ok(Self { key, state, project, data })
    }
}

impl Signal {
    pub const USAGE: Usage = Usage {
        flags: &[Flag { name: "signal", value_name: "KEY", field: "key", help: "A signal has been sent" }],
        tool_fields: "key,state",
    };

    /// The folder that `project` names, if it names one.
    pub fn project_folder(&self) -> Option<&Path> {
        let is_folder =
            |project: &&str| ![EVERY_PROJECT, NO_PROJECT].contains(project) && !project.starts_with(REMOTE_PREFIX);
        self.project.as_deref().filter(is_folder).map(Path::new)
    }

    pub fn has_state(&self, sent: &Sent) -> bool {
        self.state.as_ref().is_none_or(|state| *state == sent.state)
    }

    /// A signal from outside any repository is for everyone.
    pub fn accepts(&self, sent: &Sent) -> bool {
        let for_us = sent.project.is_none() || sent.project == self.project;
        self.has_state(sent) && (for_us || self.project.as_deref() == Some(EVERY_PROJECT))
    }

    /// Which of several accepted signals is delivered.
    pub fn choose<T>(&self, candidates: impl IntoIterator<Item = (Cursor, T)>) -> Option<(Cursor, T)> {
        let candidates = candidates.into_iter();
        match self.after {
            Some(after) => candidates.filter(|(cursor, _)| *cursor > after).min_by_key(|(cursor, _)| *cursor),
            None => candidates.max_by_key(|(cursor, _)| *cursor),
        }
    }

    pub fn deliver(
        &self,
        cursor: Cursor,
        sent: Sent,
        sent_at: Timestamp,
        wait_began: Timestamp,
    ) -> Result<Observation> {
        let seen = Seen {
            result: (!sent.data.is_empty()).then(|| sent.data.into()),
            cursor: Some(cursor),
            age_seconds: (sent_at < wait_began).then(|| span::between(sent_at, wait_began).as_secs()),
            ..Seen::default()
        };
        Ok(Observation::new(Readiness::Ready, seen).in_state(sent.state).finally().then(Checkpoint::of(&cursor)?))
    }

    /// A pending observation that says why the latest signal with this key was not accepted.
    pub fn near_miss(&self, latest: Option<&Sent>) -> Observation {
        let note = latest.map(|sent| match &sent.project {
            Some(project) if self.has_state(sent) => {
                format!("sent from another repository, {project}: to count it, set project to that or to *")
            }
            _ => format!("last sent with state {}", sent.state),
        });
        Observation::new(Readiness::Pending, Seen { note, ..Seen::default() })
    }
}

impl Spec for Signal {
    fn check(&mut self, setting: &Setting<'_>) -> Result<()> {
        limits::check_name("key", &self.key)?;
        if let Some(state) = &self.state {
            limits::check_name("state", state)?;
        }
        if setting.is_wake {
            // Every queued wake signal is delivered, oldest first.
            self.after.get_or_insert(0);
        }
        let folder = match self.project_folder() {
            Some(folder) => Some(setting.scope.absolute("project", folder)?),
            None if self.project.is_some() => return Ok(()),
            None => setting.scope.repository.clone(),
        };
        self.project = Some(folder.map_or(NO_PROJECT.into(), |folder| folder.to_string_lossy().into()));
        Ok(())
    }

    fn is_portable(&self) -> bool {
        true
    }

    fn name(&self) -> (&'static str, Value) {
        ("key", self.key.as_str().into())
    }
}
