//! Results for a person. Every line of what a member wrote begins with a bar, so none can pass for a header.

use serde_json::{Value, json};
use waitfold_core::decode::Object;
use waitfold_core::text;

use crate::output::{self, plain};

fn quoted(words: &Value) -> String {
    let words = words.as_str().map_or_else(|| words.to_string(), Into::into);
    words.lines().map(|line| format!("  | {}\n", text::printable(line))).collect()
}

fn handoff(handoff: &Value) -> String {
    let fields = handoff.as_object().into_iter().flatten();
    fields
        .map(|(name, value)| {
            quoted(&format!("{name}: {}", value.as_str().map_or(value.to_string(), Into::into)).into())
        })
        .collect()
}

pub fn event(event: &Value) -> String {
    let party = |name: &str| event.get(name).map_or("room".into(), plain);
    let urgent = if event["payload"]["delivery_hint"] == "interrupt" { " (interrupt)" } else { "" };
    let [seq, kind] = ["event_seq", "event_type"].map(|name| plain(&event[name]));
    let words = [&event["payload"]["body"], &event["reason"]].into_iter().filter(|words| !words.is_null());
    let words: String = words.map(quoted).collect();
    format!(
        "#{seq} {kind} {} -> {}{urgent}\n{words}{}",
        party("from_agent_id"),
        party("to_agent_id"),
        handoff(&event["handoff"])
    )
}

fn note(note: &Value) -> String {
    format!("#{} note by {}\n{}", plain(&note["note_id"]), plain(&note["author_agent_id"]), quoted(&note["body"]))
}

fn table<const COLUMNS: usize>(rows: &[Value], columns: [&str; COLUMNS]) -> String {
    let cells = |row: &Value| columns.map(|name| if row[name].is_null() { "-".into() } else { plain(&row[name]) });
    output::table([columns.map(str::to_uppercase)].into_iter().chain(rows.iter().map(cells)))
}

fn field(name: &str, value: &Value, outer: &Object) -> String {
    match (name, value) {
        (_, Value::Null) | ("policy" | "handoff_template", _) => String::new(),
        ("events", Value::Array(events)) => events.iter().map(event).collect(),
        ("notes", Value::Array(notes)) => notes.iter().map(note).collect(),
        ("rooms", Value::Array(rooms)) => table(rooms, ["state", "turn_id", "owner", "canonical_path"]),
        ("members", Value::Array(members)) if members.iter().all(Value::is_object) => {
            table(members, ["agent_id", "status", "waiting", "parked", "last_seen_at"])
        }
        ("handoff" | "pending_handoff", _) => format!("{name}:\n{}", handoff(value)),
        ("reason", _) => format!("{name}: {}\n", plain(value)),
        // It is shown among the outer fields, some of which it has too.
        (_, Value::Object(inner)) => {
            let own = inner.iter().filter(|(name, _)| !outer.contains_key(*name));
            own.map(|(name, value)| field(name, value, inner)).collect()
        }
        _ => output::fields(&json!({name: value}), ""),
    }
}

pub fn result(result: &Value) -> String {
    match result {
        Value::Object(fields) => fields.iter().map(|(name, value)| field(name, value, fields)).collect(),
        Value::Array(events) => events.iter().map(event).collect(),
        other => plain(other),
    }
}
