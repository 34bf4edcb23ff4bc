//! The turn, and the way from a path to its room.

use super::*;

#[test]
fn the_turn_goes_to_those_who_really_wait_in_their_order_with_the_handoff() {
    let sandbox = held_room();
    assert_has(&ok(&sandbox, "b", "wait --timeout 1ms"), json!({"status": "not_yet", "current_owner": "a"}));
    let [killed, parked, first, second] =
        [("k", ""), ("p", "--park"), ("d", ""), ("c", "")].map(|(agent, flags)| queue(&sandbox, agent, flags));
    killed.send(SIGKILL);
    killed.finish();

    let handoff = json!({"status": "done", "next_action": "review", "artifacts": ["a.rs"], "own": 1});
    let released =
        room(&sandbox, "a", "release --stdin").stdin(format!("\u{feff}{handoff}\r\n")).run().success().json();
    assert_has(&released, json!({"status": "released", "reserved_for": "d"}));
    let handoff = with(handoff, json!({"artifacts": [{"path": "a.rs", "role": "context"}]}));
    assert_has(&first.result(), json!({"reason": "sequence", "turn_id": 2, "from_agent_id": "a", "handoff": handoff}));

    assert_has(&ok(&sandbox, "d", "assign p --status yours"), json!({"status": "passed", "reserved_for": "p"}));
    assert_has(&parked.result(), json!({"reason": "direct_pass", "handoff": {"status": "yours"}}));
    ok(&sandbox, "p", "leave");
    assert_has(&second.result(), json!({"status": "your_turn", "turn_id": 4}));
}

#[test]
fn an_author_does_not_get_its_own_handoff_straight_back_and_a_parked_member_is_told_once() {
    let sandbox = held_room();
    assert_has(&ok(&sandbox, "a", "release"), json!({"reserved_for": null}));
    assert_has(&ok(&sandbox, "a", "try"), json!({"status": "not_yet", "room_state": "idle"}));
    assert_has(
        &ok(&sandbox, "b", "wait --park --events"),
        json!({"reason": "auto_claim_disabled", "wake_reason": "turn"}),
    );
    assert_has(&ok(&sandbox, "b", "wait --park --events --timeout 1ms"), json!({"wake_reason": "timeout"}));
    assert_has(&ok(&sandbox, "a", "try"), json!({"status": "your_turn"}));
}

#[test]
fn refusals_have_codes_and_change_nothing() {
    let sandbox = held_room();
    ["x:1", "x:2"].into_iter().for_each(|agent| drop(ok(&sandbox, agent, "join")));
    let everything = || ["state", "events", "notes list"].map(|line| ok(&sandbox, "a", line));
    let before = everything();
    let long = |bytes: usize| "x".repeat(bytes);
    for (agent, line, code) in [
        ("b", "release", "stale_lease"),
        ("a", "release --lease other", "stale_lease"),
        ("a", "release --turn 7", "turn_mismatch"),
        ("a", "release --status ' '", "invalid_handoff"),
        ("a", "release --stdin", "invalid_handoff"),
        ("a", "pass b", "invalid_input"),
        ("a", "assign nobody", "unknown_member"),
        ("z", "release", "unknown_member"),
        ("z", "msg send room hello", "unknown_member"),
        ("z", "take --turn 7", "turn_mismatch"),
        ("a", "kick a", "cannot_kick_self"),
        ("a", "kick z", "unknown_target"),
        ("a", "kick b", "target_active"),
        ("b", "close", "target_active"),
        ("a", "msg send z hello", "unknown_recipient"),
        ("a", "msg send x hello", "ambiguous_recipient"),
        ("a", "msg send b", "invalid_body"),
        ("a", &format!("msg send b {}", long(4097)), "message_too_large"),
        ("a", &format!("notes add {}", long(16_385)), "body_too_large"),
        ("a", "notes add hello --turn 2", "invalid_turn_id"),
        ("a", "notes list --after 999", "invalid_cursor"),
        ("a", "events --event nonsense", "invalid_event_type_filter"),
        ("z", "wait --timeout soon", "invalid_input"),
        ("a b", "join", "invalid_input"),
        ("a", "state ../tmp", "room_not_found"),
    ] {
        assert_eq!(refusal(room(&sandbox, agent, line))["error"], code, "{agent}: {line}");
    }
    room(&sandbox, "z", "wait --after 1").run().exits(2);
    room(&sandbox, "z", "wait --help").run().success();
    assert_eq!(everything(), before);
}

#[test]
fn a_holder_listens_until_it_loses_the_turn_and_is_then_fenced_off() {
    let sandbox = held_room();
    ok(&sandbox, "b", "msg send a hello");
    let heard = ok(&sandbox, "a", "wait --events");
    assert_has(&heard, json!({"status": "your_turn", "reason": "already_owner", "wake_reason": "event"}));
    let listener = room(&sandbox, "a", "wait --events").spawn().blocked();
    assert_has(&ok(&sandbox, "b", "takeover"), json!({"reason": "operator_override", "revoked_agent_id": "a"}));
    let lost = json!({"status": "not_yet", "reason": "lost_turn", "wake_reason": "turn", "events": [{"event_type": "takeover"}]});
    assert_has(&listener.result(), lost);
    assert_has(&refusal(room(&sandbox, "a", "release")), json!({"error": "turn_mismatch", "current_owner": "b"}));
}

#[test]
fn closing_and_kicking_end_waits_and_history_outlives_the_members() {
    let sandbox = held_room();
    let (kicked, waiter) = (queue(&sandbox, "c", ""), queue(&sandbox, "b", "--events"));
    ok(&sandbox, "a", "kick c --force");
    assert!(kicked.finish().exits(1).stderr.contains("unknown_member"));
    let reader = room(&sandbox, "b", "msg recv --wait --timeout 1h").spawn().blocked();
    ok(&sandbox, "a", "close --reason done");
    assert_eq!(reader.finish().success().stdout, "");
    assert_has(&waiter.result(), json!({"status": "closed", "wake_reason": "closed"}));
    assert_eq!(refusal(room(&sandbox, "a", "msg send room hello"))["error"], "room_closed");
    ["a", "b"].into_iter().for_each(|agent| drop(ok(&sandbox, agent, "leave")));
    assert_has(&ok(&sandbox, "c", "join"), json!({"joined_existing_room": true, "room_state": {"state": "idle"}}));
    let history = json!([{"event_type": "claim"}, {"event_type": "kick"}, {"event_type": "close", "reason": "done"}]);
    assert_has(&ok(&sandbox, "c", "events"), history);
}

#[test]
fn worktrees_share_a_room_and_nested_ones_are_their_own() {
    if is_skipped_under_wine("needs git for Windows") {
        return;
    }
    let sandbox = Sandbox::new();
    ["src/lib.rs", "vendor/x"].into_iter().for_each(|path| drop(sandbox.write(path, "")));
    for line in ["init -q", "add .", "commit -qm first", "worktree add -q ../linked", "init -q vendor"] {
        sandbox.git(&line.split(' ').collect::<Vec<_>>());
    }
    let path = |agent: &str, line: &str| ok(&sandbox, agent, line)["canonical_path"].take();
    assert_eq!(path("a", "join src/lib.rs"), json!(sandbox.project));
    assert_eq!(path("b", "join ../linked/src"), json!(sandbox.project));
    assert_eq!(path("c", "join vendor"), json!(sandbox.path("vendor")));
    assert_eq!(path("d", "join src --force-new"), json!(sandbox.path("src")));
    assert_eq!(path("e", "join ../linked/src"), json!(sandbox.path("src")));
    assert_has(&ok(&sandbox, "a", "list src"), json!({"rooms": [{"state": "idle"}, {"state": "idle"}]}));
    assert_has(&ok(&sandbox, "a", "list --all"), json!({"rooms": [{}, {}, {}]}));
    assert_eq!(path("a", "leave src"), json!(sandbox.project));
}

#[test]
fn a_person_is_shown_each_field_once() {
    let shown = room(&held_room(), "b", "join --text").run().success().stdout;
    for field in ["room_id: ", "canonical_path: ", "owner: a"] {
        assert_eq!(shown.matches(field).count(), 1, "{shown}");
    }
}

#[test]
fn pruning_spares_a_live_room_and_its_unread_messages() {
    let sandbox = held_room();
    ["notes add kept", "msg send b unread"].into_iter().for_each(|line| drop(ok(&sandbox, "a", line)));
    let prune = || sandbox.run(&["prune", "--days", "1e-12"]).success();
    prune();
    assert_eq!(owner(&sandbox), "a");
    assert_has(&ok(&sandbox, "a", "notes list"), json!({"notes": [{"body": "kept"}]}));
    assert_has(&ok(&sandbox, "b", "msg recv"), json!({"payload": {"body": "unread"}}));
    ["a", "b"].into_iter().for_each(|agent| drop(ok(&sandbox, agent, "leave")));
    prune();
    assert_eq!(refusal(room(&sandbox, "a", "state"))["error"], "room_not_found");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn instructions_are_layered_and_show_only_the_callers_section() {
    let sandbox = Sandbox::new();
    sandbox.write(
        ".waitfold/instructions.md",
        "\u{feff}Shared.\r\n## Codex\r\nFor Codex.\r\n## Claude Code\r\nFor Claude.\r\n",
    );
    let editor = sandbox.script("../editor", r#"echo "Mine." > "$1""#);
    room(&sandbox, "a", "instructions edit").env("EDITOR", editor).run().success();
    let shown = ok(&sandbox, "codex:1", "instructions show");
    assert_eq!(shown["sources"], json!(["bundled", "user", "project"]));
    assert!(shown["text"].as_str().unwrap().ends_with("Mine.\n\nShared.\n## Codex\nFor Codex."), "{shown}");
    room(&sandbox, "a", "instructions reset").run().exits(2);
    assert_has(&ok(&sandbox, "a", "instructions reset --user"), json!({"removed": true}));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn of_two_live_shells_with_the_default_id_only_one_has_the_turn() {
    let sandbox = Sandbox::new();
    // The inner shell ends with its command, as a wrapper does.
    let script = r#"sh -c '"$0" room try; :' "$0" >/dev/null; "$0" room try; read -r line"#;
    let mut first = sandbox.program("sh").args(["-c", script, BINARY]).open_stdin().spawn();
    until("the first shell has the turn", || first.stdout().contains("your_turn"));
    let refused = sandbox.run(&["room", "try", "--events"]).json();
    assert_has(&refused, json!({"status": "not_yet", "reason": "held_by_another_shell"}));
    let second = sandbox.cli(&["room", "wait"]).spawn().blocked();
    drop(first.child.stdin.take());
    first.finish();
    assert_eq!(second.result()["status"], "your_turn");
}
