//! An event on one line, for a person.

use serde_json::Value;
use waitfold_core::sentence;
use waitfold_engine::events::Shown;

/// An event's summary, on one line. An event of an unknown kind is shown as its JSON.
pub fn gist(Shown { subject, data, .. }: &Shown) -> String {
    let at = |pointer: &str| data.pointer(pointer).map(words).filter(|words| !words.is_empty());
    let after = |lead: &str, pointer: &str| at(pointer).map(|words| format!("{lead}{words}"));
    let or = |part: Option<String>, otherwise: &str| part.or(Some(otherwise.into()));
    let parts = match subject.split('.').collect::<Vec<_>>()[..] {
        ["signal", ..] => vec![at("/state"), at("/data")],
        ["job", "run", _] => {
            let code = data["end"]["exit_code"].as_i64().and_then(|code| code.try_into().ok());
            let end = code.map(|code| format!("exited with {}", sentence::exit_code(code)));
            vec![at("/name"), or(end, "started"), at("/command")]
        }
        ["job", "name", ..] => vec![after("in ", "/project/folder")],
        ["agent", ..] => {
            // One record cannot tell that an agent has settled: its children may be at work.
            let ending = at("/ending/outcome").map(|outcome| outcome.replace("stopped", "turn ended"));
            let activity = if data["blocked_at"].is_null() { "at work" } else { "blocked" };
            vec![at("/aliases/0").or(at("/agent_type")), or(ending, activity), at("/ending/report")]
        }
        ["wait", "request", _] => vec![at("/wait/targets").or(at("/request/targets"))],
        ["wait", "state" | "result", _] => {
            let progress = at("/progress/ready").zip(at("/progress/required"));
            let progress = progress.map(|(ready, required)| format!("{ready} of {required} ready"));
            let subject = after("pending: ", "/awaits").or(after("for ", "/waited_for"));
            vec![or(at("/status"), "waiting"), progress, subject]
        }
        ["room", _, _] if data["event"].is_null() => {
            vec![data["room"]["members"].as_array().map(|members| format!("members: {}", members.len()))]
        }
        ["room", _, _] => vec![
            at("/event/event_type").map(|kind| kind.replace("_sent", "")),
            after("from ", "/event/from_agent_id"),
            after("to ", "/event/to_agent_id"),
            at("/event/payload/body").or(at("/event/handoff/status")).or(at("/event/reason")),
        ],
        ["squad", ..] if data["state"].is_string() => vec![at("/state"), at("/summary/0").or(at("/title"))],
        _ => vec![at("")],
    };
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

fn words(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.split_whitespace().collect::<Vec<_>>().join(" "),
        Value::Array(items) => items.iter().map(words).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
