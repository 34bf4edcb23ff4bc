//! Signals, and whose they are.

use crate::support::*;

fn signal(key: &str, more: Value) -> Value {
    with(json!({"kind": "signal", "key": key}), more)
}

#[test]
fn the_latest_counts_unless_a_cursor_asks_for_the_next() {
    let sandbox = Sandbox::new();
    let sent = ["building", "done", "building"].map(|state| sandbox.signal("k", &["--state", state]));
    for (more, index) in [(json!({}), 2), (json!({"state": "done"}), 1), (json!({"after": sent[0]}), 1)] {
        let result = sandbox.look(signal("k", more));
        assert_eq!(result["ready"][0]["cursor"], sent[index]);
        assert!(result["ready"][0]["age_seconds"].is_u64(), "{result}");
    }
    assert_eq!(sandbox.look(signal("k", json!({"after": sent[2]})))["status"], "timed_out");
    assert_eq!(sandbox.look(signal("k", json!({"state": "x"})))["pending"][0]["note"], "last sent with state building");
}

#[test]
fn queued_wake_signals_come_in_order_and_the_rest_is_kept() {
    let sandbox = Sandbox::new();
    let targets = ["a", "b", "c"].map(|key| signal(key, json!({})));
    let mut request =
        json!({"targets": targets, "quorum": 2, "wake_on": [signal("blocker", json!({}))], "interval": "1h"});
    sandbox.signal("a", &[]);
    let mut deadlines = Vec::new();
    for cursor in ["x", "y", "x"].map(|state| sandbox.signal("blocker", &["--state", state])) {
        let mut result = sandbox.wait(request);
        assert_has(&result, json!({"status": "interrupted", "triggered": [{"cursor": cursor}]}));
        deadlines.push(result["deadline"].take());
        request = result["continue_wait"].take();
    }
    let wait = sandbox.block(request);
    sandbox.signal("c", &[]);
    let result = wait.result();
    assert_has(&result, json!({"status": "matched", "ready": [{"key": "c", "age_seconds": null}]}));
    assert!(deadlines.iter().all(|deadline| *deadline == result["deadline"]));
    let rest = sandbox.block(result["continue_wait"].clone());
    sandbox.signal("b", &[]);
    assert_has(&rest.result(), json!({"status": "matched", "ready": [{"key": "b"}], "continue_wait": null}));
}

#[test]
fn a_signal_belongs_to_its_repository_and_all_of_its_worktrees() {
    if is_skipped_under_wine("needs git for Windows") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.git(&["init"]);
    sandbox.git(&["commit", "--allow-empty", "-m", "first"]);
    sandbox.git(&["worktree", "add", "../worktree"]);
    sandbox.git(&["init", "../other"]);
    sandbox.write("../worktree/deep/file", "");
    for (key, from) in [("ours", "../worktree/deep"), ("theirs", "../other"), ("anyone's", "../tmp")] {
        sandbox.cli(&["signal", key]).cwd(sandbox.path(from)).run().success();
    }
    for (key, project, status) in [
        ("ours", None, "matched"),
        ("ours", Some("../worktree"), "matched"),
        ("ours", Some("../other"), "timed_out"),
        ("anyone's", None, "matched"),
        ("theirs", Some("../other"), "matched"),
        ("theirs", Some("*"), "matched"),
    ] {
        assert_eq!(sandbox.look(signal(key, json!({"project": project})))["status"], status, "{key} {project:?}");
    }
    let foreign = sandbox.look(signal("theirs", json!({})));
    assert!(foreign["pending"][0]["note"].as_str().unwrap().contains("another repository"), "{foreign}");
}

#[test]
fn any_text_is_a_key_and_matches_only_itself() {
    let sandbox = Sandbox::new();
    let long = "é".repeat(512);
    let keys = ["a", "A", "a.b", "a%2Eb", "*", ">", "%", " ", "a\nb", "-x", "'; DROP TABLE events; --", "../x", &long];
    for (index, key) in keys.into_iter().enumerate() {
        assert_eq!(sandbox.look(signal(key, json!({})))["status"], "timed_out", "{key}");
        let data = json!({"index": index, "text": key});
        sandbox.signal(key, &["--data", &data.to_string()]);
        assert_has(&sandbox.look(signal(key, json!({}))), json!({"ready": [{"key": key, "result": data}]}));
    }
}

#[cfg_attr(windows, ignore = "a command line holds only 32 KiB")]
#[test]
fn a_bad_signal_is_refused_and_stores_nothing() {
    let sandbox = Sandbox::new();
    let data_of = |bytes: usize| json!({"x": "x".repeat(bytes - 8)}).to_string();
    for (args, cause) in [
        (vec![""], "KEY: "),
        (vec![&"k".repeat(1025)], "1 KiB"),
        (vec!["k", "--state", ""], "state"),
        (vec!["k", "--data", "[1]"], "--data"),
        (vec!["k", "--data", r#"{"a": NaN}"#], "--data"),
        (vec!["k", "--data", &data_of(65_537)], "64 KiB"),
    ] {
        assert_refused(&sandbox.cli(&["signal"]).args(args).run().exits(2).json(), cause);
    }
    assert!(!sandbox.db.exists());
    assert_eq!(sandbox.signal("k", &["--data", &data_of(65_536)]), 1);
}

#[test]
fn bad_news_fails_a_target_and_takes_back_what_came_before() {
    let sandbox = Sandbox::new();
    for (states, more, status) in [
        ("failed", json!({}), "failed"),
        ("blocked", json!({}), "failed"),
        ("ready error", json!({"state": "ready"}), "failed"),
        ("ready blocked", json!({"state": "ready"}), "timed_out"),
        ("ready failed building", json!({"state": "ready"}), "timed_out"),
        ("failed ready", json!({}), "matched"),
        ("ready failed", json!({"state": "failed"}), "matched"),
        ("error", json!({"after": 0}), "matched"),
    ] {
        for state in states.split(' ') {
            sandbox.signal(states, &["--state", state]);
        }
        assert_eq!(sandbox.look(signal(states, more))["status"], status, "{states}");
    }
    sandbox.signal("again", &[]);
    let wait = sandbox.block(json!({"targets": [signal("again", json!({"new_only": true, "state": "ready"}))]}));
    let cursor = sandbox.signal("again", &["--state", "failed"]);
    assert_has(&wait.finish().exits(1).json(), json!({"failed": [{"state": "failed", "cursor": cursor}]}));
}

#[test]
fn a_signal_from_before_the_session_counts_only_if_that_session_sent_it() {
    let sandbox = Sandbox::new();
    let in_session = |run: Run| run.env("CODEX_THREAD_ID", hooks::SESSION).run().json();
    let look = |key, more| in_session(sandbox.waiter(json!({"targets": [signal(key, more)], "timeout": ONE_LOOK})));
    in_session(sandbox.cli(&["signal", "own"]));
    sandbox.signal("own", &[]);
    sandbox.signal("old", &[]);
    assert_eq!(look("old", json!({}))["status"], "matched");
    sandbox.hook("codex", json!({"hook_event_name": "SessionStart", "source": "resume"}));
    let result = look("old", json!({}));
    assert!(result["pending"][0]["note"].as_str().unwrap().contains("too long ago"), "{result}");
    assert_eq!(look("old", json!({"after": 0}))["status"], "matched");
    assert_eq!(look("own", json!({}))["status"], "matched");

    let waking =
        json!({"targets": [signal("x", json!({}))], "wake_on": [signal("old", json!({}))], "timeout": ONE_LOOK});
    let cursor = sandbox.signal("old", &[]);
    assert_eq!(in_session(sandbox.waiter(waking))["triggered"][0]["cursor"], cursor);
}

#[test]
fn a_wake_signal_reaches_each_caller_once() {
    let sandbox = Sandbox::new();
    let request =
        json!({"targets": [signal("x", json!({}))], "wake_on": [signal("k", json!({}))], "timeout": ONE_LOOK});
    let woken_by = |request: &Value| sandbox.wait(request.clone())["triggered"][0]["cursor"].as_u64();
    let earlier = sandbox.wait(request.clone())["continue_wait"].take();
    let sent = ["a", "b", "a"].map(|state| sandbox.signal("k", &["--state", state]));
    assert_eq!(woken_by(&request), Some(sent[0]));
    // The same call again repeats its result, which may have been lost.
    assert_eq!([woken_by(&earlier), woken_by(&earlier)], [Some(sent[1]); 2]);
    assert_eq!([woken_by(&request), woken_by(&request)], [Some(sent[2]), None]);
    let other = sandbox.waiter(request).env("CODEX_THREAD_ID", "other").run().json();
    assert_eq!(other["triggered"][0]["cursor"], sent[0]);
}

#[test]
fn a_failure_that_follows_a_ready_signal_fails_the_wait() {
    let sandbox = Sandbox::new();
    let targets = json!([{"kind": "signal", "key": "db"}, {"kind": "file", "path": "never"}]);
    let waiter = sandbox.block(json!({"targets": targets}));
    sandbox.signal("db", &[]);
    sandbox.signal("db", &["--state", "FAILED"]);
    assert_has(&waiter.result(), json!({"status": "failed", "failed": [{"key": "db"}]}));
}
