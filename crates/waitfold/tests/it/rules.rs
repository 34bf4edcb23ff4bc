//! The user's permission rules, for a command under `waitfold run`.

use crate::support::*;

fn before_bash(sandbox: &Sandbox, line: &str) -> Value {
    json!({"hook_event_name": "PreToolUse", "session_id": "s", "tool_use_id": "c", "cwd": sandbox.project,
        "tool_name": "Bash", "tool_input": {"command": line, "timeout": 5}})
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn claude_is_shown_the_wrapped_command_which_still_runs_once() {
    let sandbox = Sandbox::new().with_waitfold_on_path();
    let line = "waitfold run -- sh -c 'echo x >> ran; exit 3'";
    let shown = format!("true || sh -c 'echo x >> ran; exit 3'; {line}");
    let expected = json!({"hookEventName": "PreToolUse", "updatedInput": {"command": shown, "timeout": 5}});
    assert_eq!(sandbox.hook("claude", before_bash(&sandbox, line))["hookSpecificOutput"], expected);
    sandbox.program("sh").args(["-ec", &shown]).run().exits(3);
    assert_eq!(sandbox.read("ran"), "x\n");
    assert_eq!(sandbox.hook("claude", before_bash(&sandbox, "rm x")), json!({}));
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs a shell that can be copied under another name")]
#[test]
fn codex_is_asked_about_the_wrapped_command_and_no_answer_is_a_refusal() {
    let sandbox = Sandbox::new();
    // A shell named codex stands in for the host. It takes `execpolicy` for the name of a script.
    sandbox.program("cp").args(["/bin/sh", "codex"]).run().success();
    let script = r#"case "$*" in
        *"-- rm x") echo '{"matchedRules": [], "decision": "forbidden"}';;
        *"-- git push") echo '{"matchedRules": [], "decision": "prompt"}';;
        *"-- odd") exit 1;;
        *) echo '{"matchedRules": []}';;
    esac"#;
    sandbox.write("execpolicy", script);
    let reason = |line: &str| {
        let hook = sandbox.program(sandbox.path("codex")).args(["-c", "\"$0\" hook codex; exit", BINARY]);
        let reply = hook.stdin(before_bash(&sandbox, line).to_string()).run().success().json();
        reply["hookSpecificOutput"]["permissionDecisionReason"].as_str().unwrap_or_default().to_owned()
    };
    assert_eq!(reason("waitfold run odd"), "");
    sandbox.write(".codex/rules/own.rules", "forbidden");
    assert_eq!(reason("waitfold run make"), "");
    assert!(reason("waitfold run rm x").contains("forbid `rm x`"));
    assert!(reason("waitfold run sh -c 'make && rm x'").contains("forbid `rm x`"));
    assert!(reason("waitfold run --name $(date) rm x").contains("forbid `rm x`"));
    assert!(reason("waitfold wait --command 'rm x'").contains("forbid `rm x`"));
    assert!(reason("waitfold run `which rm` x").contains("cannot tell"));
    assert!(reason("waitfold run git push").contains("ask for approval"));
    assert!(reason("waitfold run odd").contains("cannot check"));
}

#[test]
fn claude_asks_where_its_rules_cannot_be_shown_the_command() {
    let sandbox = Sandbox::new();
    let reply = |tool: &str, line: &str| {
        sandbox.hook("claude", with(before_bash(&sandbox, line), json!({"tool_name": tool})))["hookSpecificOutput"]
            .take()
    };
    let line = "waitfold wait --command 'rm x'";
    let shown = json!({"permissionDecision": null, "updatedInput": {"command": format!("true || rm x; {line}")}});
    assert_has(&reply("Monitor", line), shown);
    assert_has(&reply("Bash", "waitfold run $(which rm) x"), json!({"permissionDecision": "ask"}));
    let question = json!({"permissionDecision": "ask", "updatedInput": null});
    assert_has(&reply("PowerShell", r"C:\bin\waitfold.exe run rm x"), question);
    assert_eq!(reply("PowerShell", "waitfold wait --job x"), Value::Null);
}

#[test]
fn no_option_of_run_hides_the_command() {
    let sandbox = Sandbox::new();
    let help = sandbox.run(&["run", "--help"]).success().stdout;
    let usages = help.lines().filter_map(|line| line.trim().split("  ").next());
    let options: Vec<_> = usages.filter(|usage| usage.starts_with("--")).collect();
    assert!(options.contains(&"--name <NAME>"), "{help}");
    let line = format!("waitfold run {} rm x", options.join(" ").replace(['<', '>'], ""));
    let reply = sandbox.hook("claude", before_bash(&sandbox, &line));
    assert_eq!(reply["hookSpecificOutput"]["updatedInput"]["command"], format!("true || rm x; {line}"));
}
