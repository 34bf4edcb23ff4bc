//! Which run a caller means by the start of an id, or by none.

use std::path::Path;

use waitfold_core::error::ensure;
use waitfold_core::{Error, Result};

use super::run::Run;
use super::{ID_LENGTH, ID_PREFIX, some_of};

/// The start of an id, from what was typed.
pub fn prefix(handle: &str) -> Result<String> {
    let handle = handle.to_ascii_lowercase();
    let rest = handle.strip_prefix(ID_PREFIX).unwrap_or(&handle);
    let is_plain = (1..=ID_LENGTH).contains(&rest.len()) && rest.bytes().all(|byte| byte.is_ascii_alphanumeric());
    ensure(is_plain, "run_id", "is not a run's id, or the start of one")?;
    Ok(format!("{ID_PREFIX}{rest}"))
}

fn describe(run: &Run) -> String {
    format!("{} ({}: {})", run.id, run.state.name(), run.title)
}

/// The id of the only run that starts with `prefix`, or with no prefix that of the latest. `runs` are of `checkout`.
pub fn choose(mut runs: Vec<Run>, prefix: Option<&str>, checkout: Option<&Path>) -> Result<String> {
    runs.retain(|run| prefix.is_none_or(|prefix| run.id.starts_with(prefix)));
    runs.sort_by_key(|run| std::cmp::Reverse(run.started_at));
    let Some(latest) = runs.first() else {
        let name = prefix.map(|prefix| format!(" {prefix}…")).unwrap_or_default();
        let place = checkout.map(|checkout| format!(" in {}", checkout.display())).unwrap_or_default();
        return Err(Error::at("run_id", format_args!("there is no run{name}{place}")));
    };
    let described: Vec<_> = runs.iter().map(describe).collect();
    ensure(prefix.is_none() || runs.len() == 1, "run_id", format_args!("could be any of {}", some_of(&described)))?;
    Ok(latest.id.clone())
}

pub fn check_starter(latest: &Run, caller: &str) -> Result<()> {
    let fault = "is needed, since another session or shell began the latest run";
    ensure(latest.starter.as_deref() == Some(caller), "run_id", format_args!("{fault}, {}", describe(latest)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ambiguous_prefix_lists_the_runs() {
        let run = |id: &str| -> Run {
            let at = "2026-01-01T00:00:00Z";
            let record = serde_json::json!({"id": id, "checkout": "/a", "worktrees": "/b", "title": "Work",
                "started_at": at, "state": "done", "since": at, "summary": [], "polling": {}, "lease": ""});
            serde_json::from_value(record).unwrap()
        };
        let choose = |prefix| choose(["ss-ab1", "ss-ab2", "ss-c"].map(run).into(), Some(prefix), None);
        assert_eq!(choose("ss-ab2").unwrap(), "ss-ab2");
        let error = choose("ss-a").unwrap_err().to_string();
        assert!(error.ends_with("could be any of ss-ab1 (done: Work), ss-ab2 (done: Work)"), "{error}");
    }
}
