//! The payloads of our own plugins, for hosts that have no hooks. A plugin sends `end` only once an agent has settled.

use std::path::PathBuf;

use serde_json::json;
use waitfold_core::agents::{Ending, Fact, Outcome, Profile};

use crate::host::ParsedHook;
use crate::payload::Payload;
use crate::setup::{File, Target};

/// How a plugin's source starts us, until `setup` writes the real command in its place.
const UNPINNED_COMMAND: &str = r#"["waitfold"]"#;

pub fn plugin_file(path: PathBuf, source: &str, target: &Target) -> File {
    let command = json!([target.binary, "--db", target.store]).to_string();
    File::Whole { path, text: source.replacen(UNPINNED_COMMAND, &command, 1) }
}

pub fn parse_hook(payload: &Payload<'_>) -> Option<ParsedHook> {
    let id = payload.name("/agent_id")?;
    let turn = payload.name("/run_id");
    let profile =
        Profile { parent: payload.name("/parent_id"), agent_type: payload.name("/agent_type"), ..Profile::default() };
    let known = Fact::Known { id: id.clone(), profile };
    let fact = match payload.event() {
        "start" => Fact::Started { id, turn },
        "active" => Fact::Active { id },
        "idle" => Fact::Resting { id },
        "blocked" => Fact::Blocked { id, command: None },
        "end" => {
            let outcome = serde_json::from_value(payload.json["outcome"].clone()).unwrap_or(Outcome::Error);
            let ending = Ending::new(outcome, payload.at, payload.text("/report")).in_turn(turn.as_deref());
            Fact::Ended { id, ending: Ending { is_undelivered: payload.json["undelivered"] == true, ..ending } }
        }
        _ => return None,
    };
    Some(ParsedHook { session: payload.name("/session_id")?, facts: vec![known, fact] })
}
