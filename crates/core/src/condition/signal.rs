//! `signal`: someone has published a key.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Flag, Setting, Spec, Usage};
use crate::Record;
use crate::decode::Object;
use crate::error::ensure_naming;
use crate::repo::REMOTE_PREFIX;
use crate::{Cursor, Result, is_default, limits};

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
    /// Only a signal that is sent after the wait began counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub new_only: bool,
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
    /// The sender's session, as `CallerId` names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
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
        Ok(Self { key, state, project, session: None, data })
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
    pub fn has_project(&self, sent: &Sent) -> bool {
        sent.project.is_none() || sent.project == self.project || self.project.as_deref() == Some(EVERY_PROJECT)
    }
}

impl Spec for Signal {
    fn check(&mut self, setting: &Setting<'_>) -> Result<()> {
        limits::check_name("key", &self.key)?;
        if let Some(state) = &self.state {
            limits::check_name("state", state)?;
        }
        ensure_naming(!self.new_only || self.after.is_none(), "new_only", "cannot go with {after}: give one")?;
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
