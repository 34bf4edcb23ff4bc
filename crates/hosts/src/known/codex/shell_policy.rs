//! Which variables Codex's `shell_environment_policy` keeps from the agent's shell.

use regex::Regex;
use serde_json::Value;

use crate::setup::parts::items;

/// Those of the variables that waitfold needs which `inherit = "core"` passes on.
const CORE: [&str; 3] = ["PATH", "HOME", "USERPROFILE"];

/// The key of the policy that withholds the variable `name`. An earlier config overrides a later one.
pub fn withholding_key(configs: &[Value], name: &str) -> Option<&'static str> {
    let values = |key: &'static str| configs.iter().map(move |config| &config["shell_environment_policy"][key]);
    let setting = |key| values(key).find(|value| !value.is_null()).unwrap_or(&Value::Null);
    // `filters` is a table of patterns, which replaces the two older lists.
    let patterns = |list: &'static str, action: &str| -> (&'static str, Vec<&str>) {
        let filters = values("filters").filter_map(Value::as_object).flatten();
        let chosen: Vec<_> = filters.filter(|(_, own)| *own == action).map(|(pattern, _)| pattern.as_str()).collect();
        if chosen.is_empty() {
            (list, items(setting(list)).iter().filter_map(Value::as_str).collect())
        } else {
            ("filters", chosen)
        }
    };
    let (key, included) = patterns("include_only", "include");
    if !included.is_empty() && !included.iter().any(|pattern| matches(pattern, name)) {
        return Some(key);
    }
    if values("set").any(|set| set[name].is_string()) {
        return None;
    }
    if setting("inherit") == "none" || (setting("inherit") == "core" && !CORE.contains(&name)) {
        return Some("inherit");
    }
    let (key, excluded) = patterns("exclude", "exclude");
    excluded.iter().any(|pattern| matches(pattern, name)).then_some(key)
}

fn matches(pattern: &str, name: &str) -> bool {
    let pattern = regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("(?i)^{pattern}$")).is_ok_and(|pattern| pattern.is_match(name))
}
