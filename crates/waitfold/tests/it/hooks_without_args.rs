//! Cursor, and Claude Code before 2.1.139, drop a hook's `args` and give its command to a shell.

use std::path::Path;

use crate::support::*;

const SETTINGS: &str = ".claude/settings.json";

fn handlers(config: &Value) -> Vec<&Value> {
    let groups = config["hooks"].as_object().unwrap().values().flat_map(|groups| groups.as_array().unwrap());
    groups.flat_map(|group| group["hooks"].as_array().unwrap()).collect()
}

fn assert_none_blocks(sandbox: &Sandbox, config: &Value) {
    let cases = [
        (json!({"hook_event_name": "beforeSubmitPrompt", "cursor_version": "3"}), json!({})),
        (json!({"hook_event_name": "subagentStart", "cursor_version": "3"}), json!({"permission": "allow"})),
        (json!({"hook_event_name": "Stop", "session_id": "s"}), json!({})),
    ];
    for handler in handlers(config) {
        for (payload, reply) in &cases {
            let shell = sandbox.program("sh").args(["-c", handler["command"].as_str().unwrap()]);
            let ended = shell.stdin(payload.to_string()).run().success();
            assert_eq!(ended.stderr, "", "{handler}");
            if handler.get("asyncRewake").is_none() {
                assert_eq!(&ended.json(), reply, "{handler}");
            }
        }
    }
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn no_hook_of_the_plugin_blocks() {
    let folder = Path::new(BINARY).parent().unwrap();
    let sandbox = Sandbox::new().with_env("PATH", format!("{}:/usr/bin:/bin", folder.display()));
    let hooks = sandbox.read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../plugins/claude/hooks/hooks.json"));
    assert_none_blocks(&sandbox, &serde_json::from_str(&hooks).unwrap());
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn no_hook_of_setup_blocks_and_a_path_stays_text() {
    for folder in ["plain", "a b", "it's \"odd\" $(touch ran)"] {
        let sandbox = Sandbox::new();
        let link = sandbox.root.join(folder).join("waitfold");
        sandbox.link(&link, BINARY);
        sandbox.program(&link).args(["setup", "claude"]).run().success();
        assert_none_blocks(&sandbox, &sandbox.config(SETTINGS));
        assert!(!sandbox.path("ran").exists());
    }
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn setup_replaces_and_removes_hooks_with_an_unquoted_path() {
    let sandbox = Sandbox::new();
    let link = sandbox.root.join("it's/waitfold");
    sandbox.link(&link, BINARY);
    let setup = |flags: &[&str]| sandbox.program(&link).args(["setup", "claude"]).args(flags).run().success();
    let plain = json!({"type": "command", "command": link, "args": ["--db", sandbox.db, "hook", "claude"]});
    let rewake = json!({"args": ["--db", sandbox.db, "hook", "claude", "--rewake"], "asyncRewake": true});
    let groups = json!([{"hooks": [plain]}, {"hooks": [with(plain.clone(), rewake)]}]);
    let unquoted = json!({"model": "mine", "hooks": {"Stop": groups}}).to_string();

    sandbox.write(sandbox.home.join(SETTINGS), &unquoted);
    setup(&["--remove"]);
    assert!(!sandbox.read(sandbox.home.join(SETTINGS)).contains("waitfold"));

    sandbox.write(sandbox.home.join(SETTINGS), &unquoted);
    setup(&[]);
    let config = sandbox.config(SETTINGS);
    let stop = json!([{"hooks": [{"args": null}]}, {"hooks": [{"args": null, "async": true, "asyncRewake": true}]}]);
    assert_has(&config["hooks"]["Stop"], stop);
    assert_none_blocks(&sandbox, &config);
    setup(&["--remove"]);
    assert!(!sandbox.read(sandbox.home.join(SETTINGS)).contains("waitfold"));
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs /dev/full")]
#[test]
fn a_hook_that_cannot_write_its_reply_does_not_block() {
    let ended = Sandbox::new().shell("hook claude >/dev/full").stdin("{}").run().success();
    assert!(ended.stderr.contains("cannot write to stdout"), "{}", ended.stderr);
}
