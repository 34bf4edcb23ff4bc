//! `doctor`: findings about the set-up, and a status that is only about events.

use crate::support::*;

const CODEX: &str = ".codex/config.toml";

fn checks(report: &Value) -> Vec<&str> {
    report["findings"].as_array().unwrap().iter().map(|finding| finding["check"].as_str().unwrap()).collect()
}

#[test]
fn findings_go_as_the_host_is_set_up_and_heard_from() {
    let sandbox = Sandbox::new().with_waitfold_on_path();
    let fresh = sandbox.run(&["doctor", "claude"]).exits(1).json();
    assert_has(&fresh, json!({"status": "no_observations", "findings": [{"fix": "run waitfold setup claude"}]}));
    assert!(fresh["tools"].as_array().unwrap().contains(&json!("wait_for")));
    assert_eq!(sandbox.home.read_dir().unwrap().count(), 0);

    sandbox.setup(&["claude", "--max-wait", "30d"]);
    assert_eq!(checks(&sandbox.run(&["doctor", "claude"]).exits(1).json()), ["events"]);
    sandbox.hook("claude", hooks::start("w"));
    let report = sandbox.run(&["doctor", "claude"]).success().json();
    assert_has(&report, json!({"status": "observed", "agent_events": 1, "findings": []}));
    sandbox.run(&["doctor", "claude", "--session", "other"]).exits(1);
}

#[test]
fn each_fault_in_codex_is_named_and_none_changes_the_exit_code() {
    let sandbox = Sandbox::new().with_waitfold_on_path();
    sandbox.setup(&["codex", "--max-wait", "2h"]);
    sandbox.hook("codex", hooks::start("w"));
    sandbox.edit_config(CODEX, "\"code_mode\", ", "");
    sandbox.edit_config(CODEX, "writable_roots", "# writable_roots");
    sandbox.edit_config(CODEX, binary().to_str().unwrap(), "/gone/waitfold");
    sandbox.append(sandbox.home.join(CODEX), "[features]\nhooks = false\n");

    let report = sandbox.run(&["doctor", "codex"]).success().json();
    assert_eq!(checks(&report), ["binary", "code_mode", "sandbox", "hooks", "hooks", "hook_trust"]);
    assert_eq!(report["findings"][1]["fix"], "run waitfold setup codex --max-wait 7200s");
    sandbox.setup(&["codex"]);
    assert_eq!(checks(&sandbox.run(&["doctor", "codex"]).json()), ["hooks", "hook_trust"]);
}

#[test]
fn an_unusable_store_and_an_unparsable_config_are_findings() {
    let sandbox = Sandbox::new().with_waitfold_on_path();
    sandbox.setup(&["claude"]);
    sandbox.write(&sandbox.db, "not a database".repeat(100));
    sandbox.write(sandbox.home.join(".claude/settings.json"), "{\n\n oops");
    let report = sandbox.run(&["doctor", "claude"]).exits(1).json();
    assert_has(&report, json!({"status": "no_observations", "database": sandbox.db}));
    assert_eq!(checks(&report), ["store", "config"]);
    assert!(report["findings"][1]["problem"].as_str().unwrap().contains("settings.json: line 3"));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_command_in_a_projects_config_is_reported_and_never_run() {
    let sandbox = Sandbox::new().with_waitfold_on_path();
    let program = sandbox.script("waitfold", "touch ran");
    let entry = json!({"command": program, "args": ["--db", sandbox.path("theirs/db"), "serve"]});
    sandbox.write(".mcp.json", json!({"mcpServers": {"waitfold": entry}}).to_string());
    assert_eq!(checks(&sandbox.run(&["doctor", "claude"]).json())[..2], ["binary", "store"]);
    assert!(!sandbox.path("ran").exists() && !sandbox.path("theirs").exists());
}

#[test]
fn the_hold_is_judged_by_the_users_set_up_and_the_projects_together() {
    let sandbox = Sandbox::new();
    let status = || sandbox.run(&["doctor", "codex"]).json()["hold"].as_str().unwrap().to_owned();
    sandbox.setup(&["codex", "--no-hold"]);
    sandbox.setup(&["codex", "--project", "."]);
    assert!(!sandbox.read(".codex/config.toml").contains("default_"));
    assert_eq!(status(), "off, as you chose with --no-hold");

    sandbox.setup(&["codex", "--no-hold=false"]);
    let steps = sandbox.setup(&["codex", "--no-hold", "--project", "."])["next_steps"].to_string();
    assert!(steps.contains("still holds polls"), "{steps}");
    assert!(status().contains("--no-hold does not stop"), "{}", status());
}
