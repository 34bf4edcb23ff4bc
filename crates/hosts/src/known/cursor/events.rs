//! Cursor's hooks. A stop may carry no id, and is then matched by its task.

use waitfold_core::agents::{DedupKey, Ending, Fact, Outcome, Profile};
use waitfold_core::text;

use crate::host::ParsedHook;
use crate::payload::Payload;
use crate::setup::Hook;

pub const HOOKS: &[Hook] = &[Hook::on("subagentStart"), Hook::on("subagentStop"), Hook::on("sessionEnd")];

pub fn parse_hook(payload: &Payload<'_>) -> Option<ParsedHook> {
    let session = ["/parent_conversation_id", "/conversation_id", "/session_id"]
        .into_iter()
        .find_map(|field| payload.name(field))?;
    let task = text::fingerprint(payload.text("/task").unwrap_or_default().as_bytes());
    let known = |id| {
        let agent_type = payload.name("/subagent_type");
        let project = payload.name("/workspace_roots/0");
        Fact::Known { id, profile: Profile { task: Some(task), agent_type, project, ..Profile::default() } }
    };
    let facts = match (payload.event().to_ascii_lowercase().as_str(), payload.name("/subagent_id")) {
        ("subagentstart", Some(id)) => vec![known(id.clone()), Fact::Started { id, turn: None }],
        ("subagentstop", Some(id)) => vec![known(id.clone()), Fact::Ended { id, ending: ending(payload) }],
        ("subagentstop", None) => {
            vec![Fact::EndedUnnamed { task, ending: ending(payload), dedup_key: dedup_key(payload) }]
        }
        ("sessionend", _) => vec![Fact::SessionEnded],
        _ => return None,
    };
    Some(ParsedHook { session, facts })
}

fn ending(payload: &Payload<'_>) -> Ending {
    let outcome = match payload.text("/status") {
        Some("completed") | None => Outcome::Stopped,
        Some("aborted") => Outcome::Aborted,
        Some(_) => Outcome::Error,
    };
    Ending::new(outcome, payload.at, payload.text("/summary"))
}

fn dedup_key(payload: &Payload<'_>) -> DedupKey {
    let fields =
        ["task", "status", "summary", "duration_ms", "message_count", "generation_id", "agent_transcript_path"];
    let fingerprint = text::fingerprint(fields.map(|field| payload.json[field].to_string()).join("\n").as_bytes());
    let is_distinctive = payload.json["duration_ms"].as_f64().is_some_and(|millis| millis > 0.0);
    DedupKey { fingerprint, route: (!is_distinctive).then(|| payload.route.into()) }
}
