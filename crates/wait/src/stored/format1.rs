//! Upgrades a stored wait of version 1, which kept its checkpoints as fields of its conditions.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use waitfold_core::checkpoint::Checkpoint;
use waitfold_core::decode::Object;
use waitfold_core::observation::Memory;
use waitfold_core::request::{Request, Snapshot};
use waitfold_core::{ErrorKind, Record, Result};
use waitfold_store::log::{Event, Subject};
use waitfold_store::store::Store;

use super::StoredWait;

#[derive(Serialize, Deserialize)]
struct Version1 {
    request: Object,
    salt: String,
    machine: Option<String>,
}

impl Record for Version1 {}

pub(super) fn upgrade(store: &Store, event: &Event) -> Result<StoredWait> {
    let Version1 { mut request, salt, machine } = event.decode()?;
    let mut checkpoints = Vec::new();
    for list in ["targets", "wake_on"] {
        let conditions = request.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for fields in conditions.filter_map(Value::as_object_mut) {
            checkpoints.push(Checkpoint::of(&take_checkpoint(store, fields)?)?);
        }
    }
    let memories = checkpoints.into_iter().map(|checkpoint| Memory { checkpoint, ..Memory::default() });
    Ok(StoredWait {
        request: Request::read(request.into()).map_err(|error| error.of_kind(ErrorKind::Damaged))?,
        snapshot: Snapshot { began: None, memories: memories.enumerate().collect() },
        salt,
        machine,
    })
}

/// Takes the fields that only waitfold wrote out of a condition, and gives them as its source now keeps them.
fn take_checkpoint(store: &Store, fields: &mut Object) -> Result<Value> {
    let kind = fields.get("kind").cloned().unwrap_or_default();
    let is_changed = fields.get("event").is_some_and(|event| event == "changed");
    let mut take = |name: &str| fields.shift_remove(name);
    Ok(match kind.as_str() {
        // `since` was "missing", or a list of numbers.
        Some("file") => match take("since") {
            None => Value::Null,
            Some(since) if is_changed => json!({"baseline": since[0].as_u64().unwrap_or(0)}),
            Some(since) if since.is_array() => json!({
                "position": {"identity": since[0], "offset": since[1], "fingerprint": since[2]},
                "skips_old": since[1] != 0,
            }),
            Some(_) => json!({}),
        },
        Some("job") => json!({
            "repository": take("repository"),
            "from": take("from"),
            "output": {"position": take("since").unwrap_or(0.into())},
            "stalled": take("stalled"),
        }),
        Some("process") => take("started").map_or(Value::Null, |started| json!({"started": started})),
        // `pin` named an event that held the commit, once GitHub had told it.
        Some("ci") => match take("pin").as_ref().and_then(Value::as_str) {
            Some(pin) => json!({"commit": store.log()?.get::<String>(&Subject::new(["pin", pin]))?}),
            None => Value::Null,
        },
        _ => Value::Null,
    })
}
