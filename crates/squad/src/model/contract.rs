//! The repository's `contract.json`: all that the calls take and give, generated from the types that read them.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::options::{ApplyOptions, MAX_TASKS, OnRun, Start, StatusOptions};
use super::reply::Reply;
use super::settings::Settings;
use super::{FOLDER, brief};

/// The schema of `review_window`, which unlike other durations can be zero.
pub(super) fn review_window(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": ["string", "number", "null"], "minimum": 0})
}

pub fn contract(effective: &Settings) -> Value {
    let mut schemas = SchemaGenerator::default();
    json!({
        "contract_schema_version": 3,
        "package": {"name": "waitfold", "version": env!("CARGO_PKG_VERSION")},
        "paths": {
            "config": format!("{FOLDER}/config.json"),
            "inbox": format!("{FOLDER}/kb/inbox/director_report.md"),
            "notes": format!("{FOLDER}/kb/compact.md"),
            "runs": format!("{FOLDER}/runs"),
        },
        "limits": {"tasks": MAX_TASKS, "shared_contract_bytes": brief::CONTRACT_BYTES},
        "tools": {
            "squad_start": schemas.subschema_for::<Start>(),
            "squad_status": schemas.subschema_for::<OnRun<StatusOptions>>(),
            "squad_apply": schemas.subschema_for::<OnRun<ApplyOptions>>(),
        },
        "reply": schemas.subschema_for::<Reply>(),
        "config": {"schema": schemas.subschema_for::<Settings>(), "defaults": Settings::default(), "effective": effective},
        "$defs": schemas.take_definitions(true),
    })
}
