//! Longer defaults for Codex's own waits. Each still ends at once when its work is done or the user types.

use serde_json::{Value, json};
use waitfold_core::Result;

use crate::setup::parts::{self, History, Keys, Part, Problem};

const DEFAULTS: [(Keys, u64); 2] = [
    // As long as the longest poll, so that a script does not yield in the middle of one.
    (&["features", "code_mode", "default_exec_yield_time_ms"], 300_000),
    (&["features", "multi_agent_v2", "default_wait_timeout_ms"], 240_000),
];

pub struct DefaultWaits {
    pub is_wanted: bool,
    /// The user's own config, which a project's must not override. Null when that is the one being written.
    pub inherited: Value,
}

/// Whether `config` says nothing about the wait at `keys`. A feature may be a plain switch, which has no room for a
/// setting, and a default must not contradict the user's own bounds.
fn is_unset(config: &Value, keys: Keys) -> bool {
    match parts::get(config, &keys[..keys.len() - 1]) {
        Value::Object(feature) => !feature.keys().any(|key| keys.contains(&&**key) || key.ends_with("wait_timeout_ms")),
        feature => feature.is_null(),
    }
}

impl Part for DefaultWaits {
    fn add(&self, config: &mut Value, history: &History<'_>) -> Result<()> {
        if !self.is_wanted {
            self.take(config, history);
            return Ok(());
        }
        for (keys, millis) in DEFAULTS {
            if is_unset(config, keys) && is_unset(&self.inherited, keys) {
                parts::reach(config, keys, json!(millis))?;
            }
        }
        Ok(())
    }

    fn take(&self, config: &mut Value, history: &History<'_>) {
        for (keys, millis) in DEFAULTS {
            if *parts::get(config, keys) == millis && parts::get(history.original, keys).is_null() {
                parts::delete(config, keys);
            }
        }
    }

    fn problem(&self) -> Problem {
        ("hold", "Codex's default waits are short, which costs model requests")
    }
}
