//! `file`: a path exists, is gone, has changed or holds a line.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Flag, Setting, Spec, Usage};
use crate::error::ensure_naming;
use crate::policy::Need;
use crate::{Result, Span, is_default};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "FileEvent")]
pub enum Event {
    Exists,
    Missing,
    Changed,
    Contains,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub path: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<Event>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub new_only: bool,
    /// How long the file must have stayed unchanged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settle: Option<Span>,
}

impl File {
    pub const USAGE: Usage = Usage {
        flags: &[Flag { name: "file", value_name: "PATH", field: "path", help: "A path exists" }],
        tool_fields: "path,event:missing|changed,new_only,settle",
    };

    pub fn event(&self) -> Event {
        self.event.unwrap_or(Event::Exists)
    }
}

impl Spec for File {
    fn check(&mut self, setting: &Setting<'_>) -> Result<()> {
        self.path = setting.scope.absolute("path", &self.path)?;
        let has_patterns = setting.patterns.first_field().is_some();
        let event = self.event.unwrap_or(if has_patterns { Event::Contains } else { Event::Exists });
        self.event = Some(event).filter(|event| *event != Event::Exists);
        if event == Event::Contains {
            let can_end_the_wait = setting.patterns.has_proof() || (setting.is_wake && has_patterns);
            ensure_naming(can_end_the_wait, "text", "is required to wait for a line: give {text} or {regex}")?;
        } else {
            ensure_naming(!self.new_only, "new_only", "needs {text} or {regex}; for a fresh file use {event=changed}")?;
        }
        Ok(())
    }

    fn name(&self) -> (&'static str, Value) {
        ("path", self.path.to_string_lossy().into())
    }

    fn takes_patterns(&self) -> bool {
        self.event() == Event::Contains
    }

    fn needs(&self) -> Vec<Need> {
        self.takes_patterns().then(|| Need::Path(self.path.clone())).into_iter().collect()
    }
}
