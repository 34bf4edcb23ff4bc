//! Whether the agent's shell finds waitfold, and the store that the server uses.

use crate::support::*;

const SETTINGS: &str = ".claude/settings.json";

#[track_caller]
fn assert_both_say(sandbox: &Sandbox, host: &str, problem: &str) {
    let steps = sandbox.setup(&[host])["next_steps"].to_string();
    assert!(steps.contains(problem), "{steps}");
    let findings = sandbox.run(&["doctor", host]).json()["findings"].to_string();
    assert!(findings.contains(problem), "{findings}");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_shell_without_this_waitfold_is_noticed() {
    let sandbox = Sandbox::new();
    assert_both_say(&sandbox, "codex", "shell cannot find waitfold");
    let other = sandbox.script("bin/waitfold", "true");
    let sandbox = sandbox.with_waitfold_on_path();
    assert!(!sandbox.setup(&["claude"]).to_string().contains("agent's shell"));
    sandbox.write(sandbox.home.join(SETTINGS), json!({"env": {"PATH": other.parent()}}).to_string());
    assert_both_say(&sandbox, "claude", &format!("shell would run {}", other.display()));
}

#[test]
fn the_users_own_store_variable_is_kept_and_reported() {
    let sandbox = Sandbox::new();
    sandbox.write(sandbox.home.join(SETTINGS), r#"{"env": {"WAITFOLD_DB": "/their/db"}}"#);
    // On Windows it is on the project's drive.
    let store = sandbox.project.ancestors().last().unwrap().join("their").join("db");
    assert_both_say(&sandbox, "claude", &format!("shell would use the store {}", store.display()));
}

#[test]
fn the_shell_follows_a_chosen_store() {
    for (host, file, pointer) in [
        ("claude", SETTINGS, "/env/WAITFOLD_DB"),
        ("codex", ".codex/config.toml", "/shell_environment_policy/set/WAITFOLD_DB"),
    ] {
        let sandbox = Sandbox::new().with_waitfold_on_path();
        let choose = |name: &str| {
            let db = sandbox.path(sandbox.home.join(name));
            assert!(!sandbox.setup(&[host, "--db", db.to_str().unwrap()]).to_string().contains("agent's shell"));
            assert_eq!(sandbox.config(file).pointer(pointer), Some(&json!(db)));
        };
        choose("a/db");
        choose("b/db");
        sandbox.setup(&[host]);
        assert_eq!(sandbox.config(file).pointer(pointer), None);
        choose("a/db");
        sandbox.setup(&[host, "--remove"]);
        assert!(!sandbox.home.join(file).exists());
    }
}

#[test]
fn a_variable_that_codex_withholds_is_noticed() {
    let with_policy = |policy: &str| {
        let sandbox = Sandbox::new().with_waitfold_on_path();
        sandbox.write(sandbox.home.join(".codex/config.toml"), format!("[shell_environment_policy]\n{policy}\n"));
        sandbox
    };
    for (policy, key, name) in [
        ("inherit = 'none'", "inherit", "PATH"),
        ("exclude = ['pa*']", "exclude", "PATH"),
        ("include_only = ['HOME']\nset.PATH = '/bin'", "include_only", "PATH"),
        ("filters = { 'P?TH' = 'exclude' }", "filters", "PATH"),
    ] {
        assert_both_say(&with_policy(policy), "codex", &format!("policy.{key} in config.toml, which keeps {name}"));
    }
    let folder = std::path::Path::new(BINARY).parent().unwrap().display();
    for policy in ["inherit = 'core'".into(), format!("exclude = ['PATH']\nset.PATH = '{folder}'")] {
        assert!(!with_policy(&policy).setup(&["codex"]).to_string().contains("agent's shell"), "{policy}");
    }
}
