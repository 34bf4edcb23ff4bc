//! One identity everywhere, the life of a host, the reminder and the edit guard.

use super::*;

/// A command in the shell of Claude Code's session `s`.
fn in_claude(sandbox: &Sandbox, line: &str) -> Run {
    sandbox.cli(&["room"]).args(line.split(' ')).env("CLAUDE_CODE_SESSION_ID", "s")
}

fn before(tool: &str, input: Value) -> Value {
    json!({"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": input})
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn an_agent_has_one_id_in_its_shell_and_over_mcp_and_siblings_have_their_own() {
    let sandbox = Sandbox::new();
    let mut mcp = sandbox.mcp();
    let ids = [Value::Null, json!("one"), json!("two")].map(|subagent| {
        let stamped = |tool: &str, input: Value| {
            let reply = sandbox.hook("claude", with(before(tool, input.clone()), json!({"agent_id": subagent})));
            reply["hookSpecificOutput"].get("updatedInput").cloned().unwrap_or(input)
        };
        let [id, in_compound] = ["waitfold room whoami", "echo \"$(waitfold room whoami)\""].map(|command| {
            let input = stamped("Bash", json!({"command": command}));
            let shell = sandbox.program("/bin/sh").args(["-c", input["command"].as_str().unwrap()]);
            let shell = shell.env("PATH", std::path::Path::new(BINARY).parent().unwrap());
            shell.env("CLAUDE_CODE_SESSION_ID", "s").run().success().json()["agent_id"].take()
        });
        assert_eq!(id, in_compound);
        assert_eq!(mcp.call("room", stamped("mcp__waitfold__room", json!({"action": "whoami"})))["agent_id"], id);
        id
    });
    assert!(ids[0] != ids[1] && ids[1] != ids[2] && ids[0] != ids[2], "{ids:?}");
    let other = with(before("Bash", json!({"command": "waitfold signal done"})), json!({"agent_id": "one"}));
    assert_eq!(sandbox.hook("claude", other), json!({}));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn the_death_of_a_host_that_a_hook_vouched_for_is_offered_once() {
    let sandbox = Sandbox::new();
    // As in a sandbox, the shell cannot see its host.
    assert_has(&in_claude(&sandbox, "try").run().json(), json!({"status": "your_turn", "guardian_pid": null}));
    let script = r#"CLAUDE_PID=$$ "$0" hook claude; exec sleep 600"#;
    let payload = json!({"hook_event_name": "PostToolUse", "session_id": "s"});
    let host = sandbox.program("sh").args(["-c", script, BINARY]).stdin(payload.to_string()).spawn();
    until("the hook has run", || !host.stdout().is_empty());
    assert_eq!(in_claude(&sandbox, "try").run().json()["guardian_pid"], host.pid());

    let agent = |line: &str| sandbox.cli(&["room"]).args(line.split(' ')).env("CODEX_THREAD_ID", "t");
    assert_eq!(refusal(agent("take --reason impatient"))["error"], "takeover_not_available");
    let waiter = queue(&sandbox, "b", "");
    host.send(SIGKILL);
    assert_has(&waiter.result(), json!({"status": "takeover_available", "reason": "owner_gone"}));
    assert_has(
        &ok(&sandbox, "b", "wait --events --timeout 1ms"),
        json!({"status": "takeover_available", "wake_reason": "timeout"}),
    );
    assert_has(&refusal(agent("take")), json!({"error": "invalid_input", "field": "reason"}));
    assert_has(&agent("take --reason gone").run().json(), json!({"status": "your_turn", "turn_id": 2}));
}

#[test]
fn a_holder_is_reminded_once_and_loses_its_hold_when_its_session_ends() {
    let sandbox = Sandbox::new();
    let stop = |more: Value| sandbox.hook("claude", with(json!({"hook_event_name": "Stop"}), more));
    assert_eq!(stop(json!({})), json!({}));
    assert!(!sandbox.db.parent().unwrap().exists(), "a hook for someone in no room made the store");
    in_claude(&sandbox, "try").run().success();
    for other in [json!({"session_id": "other"}), json!({"stop_hook_active": true})] {
        assert_eq!(stop(other), json!({}));
    }
    assert_eq!(stop(json!({}))["decision"], "block");
    assert_eq!(stop(json!({})), json!({}));
    sandbox.hook("claude", json!({"hook_event_name": "SessionEnd", "reason": "clear"}));
    assert_has(&ok(&sandbox, "b", "try"), json!({"status": "takeover_available"}));
}

#[test]
fn the_guard_refuses_only_a_members_edit_in_a_room_that_another_holds() {
    let sandbox = held_room();
    sandbox.write("Cargo.toml", "");
    let decision = |host: &str, file: &str| {
        let patch = json!({"command": format!("*** Begin Patch\n*** Add File: {file}\n+x\n*** End Patch")});
        let payload =
            if host == "codex" { before("apply_patch", patch) } else { before("Write", json!({"file_path": file})) };
        sandbox.hook(host, with(payload, json!({"cwd": sandbox.project})))["hookSpecificOutput"]["permissionDecision"]
            .take()
    };
    assert_eq!(decision("claude", "src/new.rs"), Value::Null);
    in_claude(&sandbox, "join").run().success();
    sandbox.cli(&["room", "join"]).env("CODEX_THREAD_ID", "s").run().success();
    for host in ["claude", "codex"] {
        assert_eq!([decision(host, "src/new.rs"), decision(host, "../tmp/scratch")], [json!("deny"), Value::Null]);
    }
    ok(&sandbox, "a", "assign claude");
    in_claude(&sandbox, "try").run().success();
    assert_eq!([decision("claude", "src/new.rs"), decision("codex", "src/new.rs")], [Value::Null, json!("deny")]);
}

#[test]
fn the_guard_is_installed_only_when_asked_and_stays_until_it_is_turned_off() {
    for (host, file, tool) in
        [("claude", ".claude/settings.json", "NotebookEdit"), ("codex", ".codex/hooks.json", "apply_patch")]
    {
        let sandbox = Sandbox::new();
        let set_up = |flags: &[&str]| {
            sandbox.cli(&["setup", host]).args(flags).run().success();
            sandbox.read(sandbox.home.join(file))
        };
        let (plain, guarded) = (set_up(&[]), set_up(&["--guard-edits"]));
        assert!(!plain.contains(tool) && guarded.contains(tool));
        assert_eq!(set_up(&[]), guarded);
        assert_eq!(set_up(&["--guard-edits=false"]), plain);
    }
}
