//! The JSON Schemas of a request and of a result. They describe the plain form, not all that `decode` forgives.
//!
//! Most of it is derived. Here are the types that read or write themselves by hand.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::condition::http::Statuses;
use crate::condition::{Condition, Kind};
use crate::decode::Object;
use crate::matcher::Patterns;
use crate::outcome::{Name, Outcome, Status};
use crate::request::Request;
use crate::span::{Span, TimeSchema};

pub fn request() -> Value {
    root::<Request>(SchemaSettings::draft2020_12(), "waitfold request")
}

pub fn result() -> Value {
    let mut schema = root::<Outcome>(SchemaSettings::draft2020_12().for_serialize(), "waitfold result");
    // A refusal has no progress fields, and neither has a wait that has gone to the background.
    schema["if"] = json!({"properties": {"status": {"enum": [Status::Error, Status::Pending]}}});
    schema["else"] = json!({"required": schema["required"].take()});
    schema["required"] = json!(["status", "reason"]);
    schema["additionalProperties"] = false.into();
    schema
}

fn root<T: JsonSchema>(settings: SchemaSettings, title: &str) -> Value {
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    schema["title"] = title.into();
    schema
}

macro_rules! described {
    ($($type:ident => $schema:expr,)*) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                $schema(generator)
            }
        }
    )*};
}

described! {
    TimeSchema => |_| json_schema!({"description": "A time with a zone.", "type": "string", "format": "date-time"}),
    Span => |_| json_schema!({
        "description": "Seconds, or such as 400ms, 4m30s or 1d.",
        "type": ["string", "number"],
        "exclusiveMinimum": 0,
    }),
    Statuses => |_| json_schema!({
        "description": "A code, a range such as 2xx or 200-399, or a list of those.",
        "type": ["integer", "string", "array"],
        "items": {"type": ["integer", "string"]},
    }),
    Name => |_| json_schema!({
        "type": "object",
        "properties": {
            "id": {"description": "The thing's own id.", "type": "string"},
            "handle": {"description": "What the request called an agent, if not its id.", "type": "string"},
        },
    }),
    Condition => condition,
}

/// One branch for each kind, with the fields that all kinds share.
fn condition(generator: &mut SchemaGenerator) -> Schema {
    let properties = |schema: &Schema| schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    let mut shared = properties(&Patterns::json_schema(generator));
    shared.insert("label".into(), generator.subschema_for::<Option<String>>().into());
    let branch = |(name, mut own): (&str, Schema)| {
        let kind = ("kind".to_owned(), json!({"const": name}));
        let all: Object = [kind].into_iter().chain(properties(&own)).chain(shared.clone()).collect();
        own.insert("title".into(), name.into());
        own.insert("properties".into(), all.into());
        own
    };
    let branches: Vec<_> = Kind::schemas(generator).into_iter().map(branch).collect();
    json_schema!({"type": "object", "required": ["kind"], "oneOf": branches})
}
