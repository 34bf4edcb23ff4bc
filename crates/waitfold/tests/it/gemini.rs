//! What Gemini CLI keeps from its servers.

use crate::support::*;

const SETTINGS: &str = ".gemini/settings.json";

#[test]
fn a_token_is_passed_by_name_and_the_users_own_value_stays() {
    let sandbox = Sandbox::new().with_env("GITHUB_TOKEN", "s3cret");
    let path = sandbox.home.join(SETTINGS);
    sandbox.run(&["setup", "gemini"]).success();
    sandbox.write(&path, sandbox.read(&path).replace("$GH_TOKEN", "$WORK_TOKEN"));
    sandbox.run(&["setup", "gemini"]).success();
    let settings: Value = serde_json::from_str(&sandbox.read(&path)).unwrap();
    let env = json!({"GH_TOKEN": "$WORK_TOKEN", "GITHUB_TOKEN": "$GITHUB_TOKEN"});
    assert_has(&settings["mcpServers"]["waitfold"]["env"], env);
}

#[test]
fn doctor_finds_a_sandbox_that_cannot_write_the_store() {
    for (choice, variable, includes_store, is_found) in [
        (json!(null), "", false, false),
        (json!(false), "", false, false),
        (json!(true), "", false, true),
        (json!("docker"), "false", false, false),
        (json!(null), "sandbox-exec", false, true),
        (json!(true), "", true, false),
    ] {
        let sandbox = Sandbox::new().with_env("GEMINI_SANDBOX", variable);
        let included = Vec::from_iter(sandbox.db.parent().filter(|_| includes_store));
        let settings = json!({"tools": {"sandbox": choice}, "context": {"includeDirectories": included}});
        sandbox.write(sandbox.home.join(SETTINGS), settings.to_string());
        sandbox.run(&["setup", "gemini"]).success();
        let findings = sandbox.run(&["doctor", "gemini"]).json()["findings"].to_string();
        assert_eq!(findings.contains("context.includeDirectories"), is_found, "{settings} {variable}: {findings}");
    }
}
