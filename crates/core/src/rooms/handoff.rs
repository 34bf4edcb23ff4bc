//! What a holder leaves for the next one.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{HANDOFF_BYTES, Refusal, RoomResult};
use crate::decode::{self, Object};
use crate::error::ensure;
use crate::{Result, limits};

/// Keys that we do not know are kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handoff(Object);

impl Handoff {
    pub fn read(value: Value) -> RoomResult<Self> {
        let invalid = |error: crate::Error| Refusal::new("invalid_handoff", &error).with("field", &error.field);
        Self::check(value).map_err(invalid)
    }

    fn check(value: Value) -> Result<Self> {
        let mut rest = decode::object(value).map_err(|error| error.within("handoff"))?;
        let mut fields = Object::new();
        for name in ["status", "next_action"] {
            let text: String = decode::take(&mut rest, name)?.unwrap_or_default();
            ensure(!text.trim().is_empty(), name, "is required, and must not be blank")?;
            fields.insert(name.into(), text.into());
        }
        if let Some(artifacts) = decode::take::<Vec<Value>>(&mut rest, "artifacts")? {
            let expand = |item: Value| if item.is_string() { json!({"path": item, "role": "context"}) } else { item };
            fields.insert("artifacts".into(), artifacts.into_iter().map(expand).collect());
        }
        fields.extend(rest);
        let bytes = json!(fields).to_string().len();
        limits::check_size("it", bytes, HANDOFF_BYTES).map_err(|error| error.within("handoff"))?;
        Ok(Self(fields))
    }

    /// From flags, either of which may be left out.
    pub fn brief(status: Option<&str>, next_action: Option<&str>) -> RoomResult<Self> {
        let (status, next_action) = (status.unwrap_or("(not given)"), next_action.unwrap_or("(not given)"));
        Self::read(json!({"status": status, "next_action": next_action}))
    }

    pub fn fields(&self) -> &Object {
        &self.0
    }

    pub fn template() -> Value {
        json!({"status": "", "next_action": "", "artifacts": [], "open_questions": [], "do_not": []})
    }
}
