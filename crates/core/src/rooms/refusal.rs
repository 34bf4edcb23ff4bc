//! Why a room said no. A refusal changes nothing.

use std::fmt::Display;

use serde::Serialize;

use crate::Error;
use crate::decode::Object;

pub type RoomResult<T> = Result<T, Refusal>;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Refusal {
    /// Stable, for programs.
    #[serde(rename = "error")]
    pub code: &'static str,
    pub message: String,
    #[serde(flatten)]
    pub details: Box<Object>,
}

const BUSY: &str = "busy";

impl Refusal {
    pub fn new(code: &'static str, message: impl Display) -> Self {
        Self { code, message: message.to_string(), details: Box::default() }
    }

    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.details.insert(name.into(), serde_json::json!(value));
        self
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error.field.as_str() {
            _ if error.is_transient() => Self::new(BUSY, error),
            "" => Self::new("failed", error),
            field => Self::new("invalid_input", &error).with("field", field),
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::new(format_args!("{}: {}", refusal.code, refusal.message)).transient_if(refusal.code == BUSY)
    }
}
