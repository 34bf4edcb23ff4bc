//! Whether the user has approved our hooks in their current form. Codex silently skips others. We never write
//! approvals.

use std::path::Path;

use serde_json::{Value, json};
use waitfold_sys::paths;

use crate::setup::parts::items;

/// The events with a hook of ours in `file` that will not run. `states` is `hooks.state` in the user's config.
pub fn missing(file: &Path, config: &Value, states: &Value, is_ours: impl Fn(&Value) -> bool) -> Vec<String> {
    let state_of = |place: &str| {
        let is_file = |named: &str| paths::real(Path::new(named)) == paths::real(file);
        let mut states = states.as_object().into_iter().flatten();
        states.find(|(key, _)| key.strip_suffix(place).is_some_and(is_file)).map(|(_, state)| state)
    };
    let mut missing = Vec::new();
    for (event, groups) in config["hooks"].as_object().into_iter().flatten() {
        let name = snake_case(event);
        for (position, group) in items(groups).iter().enumerate() {
            let Some(index) = items(&group["hooks"]).iter().position(&is_ours) else { continue };
            let current = hash(&name, &group["matcher"], &group["hooks"][index]);
            let is_trusted = state_of(&format!(":{name}:{position}:{index}")).is_some_and(|state| {
                let is_current = |approved: &str| current.is_none_or(|current| current == approved);
                state["enabled"] != false && state["trusted_hash"].as_str().is_some_and(is_current)
            });
            missing.extend((!is_trusted).then(|| event.clone()));
        }
    }
    missing
}

fn snake_case(event: &str) -> String {
    let parted: String = event.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain([c])).collect();
    parted.trim_start_matches('_').to_lowercase()
}

/// What Codex stores on approval. Known only for a hook with just the keys that we write.
fn hash(event: &str, matcher: &Value, hook: &Value) -> Option<String> {
    hook.as_object().filter(|hook| hook.len() == 3 + usize::from(hook.contains_key("statusMessage")))?;
    // The keys must be sorted, as they are when Codex hashes them.
    let keys = ["command", "statusMessage", "timeout", "type"].into_iter();
    let fields = keys.filter_map(|key| Some((key, hook.get(key)?.clone())));
    hook.get("timeout")?;
    let hook = Value::from_iter([("async", json!(false))].into_iter().chain(fields));
    let mut identity = json!({"event_name": event, "hooks": [hook]});
    if !matcher.is_null() {
        identity["matcher"] = matcher.clone();
    }
    let digest = ring::digest::digest(&ring::digest::SHA256, identity.to_string().as_bytes());
    Some(digest.as_ref().iter().fold("sha256:".into(), |hex, byte| format!("{hex}{byte:02x}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_approval_counts_only_for_the_hook_as_it_was_approved() {
        // As Codex 0.177.4 reports it for this hook.
        let approved = "sha256:2aa2d3afbc4776efa34b72cef0b964327afe7728a64e3dc520475f82dfb265d6";
        let untrusted = |command: &str, enabled: bool| {
            let hook = json!({"type": "command", "command": command, "timeout": 10});
            let config = json!({"hooks": {"PreToolUse": [{"matcher": "^a$", "hooks": [hook]}]}});
            let states = json!({"/h/hooks.json:pre_tool_use:0:0": {"trusted_hash": approved, "enabled": enabled}});
            missing(Path::new("/h/hooks.json"), &config, &states, |_| true)
        };
        assert!(untrusted("waitfold hook codex", true).is_empty());
        assert_eq!(untrusted("waitfold hook codex", false), ["PreToolUse"]);
        assert_eq!(untrusted("/moved/waitfold hook codex", true), ["PreToolUse"]);
    }
}
