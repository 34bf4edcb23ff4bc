//! Stored waits, by the names that `scripts/capture_store/stored_waits.py` gave them.

use jiff::Timestamp;

use super::Store;
use crate::ci::github::{Project, job};
use crate::support::*;

fn stored(store: &Store, name: &str) -> Value {
    store.notes["waits"][name].clone()
}

fn resume(store: &Store, name: &str) -> Value {
    store.wait(stored(store, name))
}

/// Asserts that a look at `request` finds nothing.
#[track_caller]
fn assert_quiet(store: &Store, request: Value) {
    let result = store.wait(with(request, json!({"deadline": Timestamp::UNIX_EPOCH})));
    assert_has(&result, json!({"status": "timed_out", "triggered": null, "ready": null, "failed": null}));
}

pub fn waits_are_listed_and_keep_their_deadlines(store: &mut Store) {
    let listing = store.ask(&["waits"]);
    let listed = |name| {
        let id = &store.notes["waits"][name]["resume"];
        listing["waits"].as_array().unwrap().iter().find(|wait| wait["id"] == *id).expect(name)
    };
    assert_has(listed("open"), json!({"state": "abandoned", "awaits": ["signal finish"]}));
    assert_has(listed("matched"), json!({"state": "matched", "progress": {"ready": 1, "required": 1, "total": 1}}));
    assert_has(listed("timed_out"), json!({"state": "timed_out", "awaits": ["signal never"]}));
    let caller = json!({"provider": "codex", "session": "one", "subagent": "runner"});
    assert_has(listed("dependent"), json!({"state": "cancelled", "caller": caller}));

    store.signal("finish", &[]);
    for (name, status) in [("open", "matched"), ("matched", "matched"), ("timed_out", "timed_out")] {
        assert_has(&resume(store, name), json!({"status": status, "deadline": listed(name)["deadline"]}));
    }
}

pub fn nothing_is_delivered_twice_or_left_out(store: &mut Store) {
    let undelivered = [
        ("signals", json!({"key": "news", "result": {"number": 2}})),
        ("file_lines", json!({"line": "ERROR 2"})),
        ("stall", json!({"name": "late", "exit_code": 5})),
        ("messages", json!({"result": [{"payload": {"body": "Second for dan"}}]})),
    ];
    for (name, card) in undelivered {
        let result = resume(store, name);
        assert_has(&result, json!({"status": "interrupted", "triggered": [card]}));
        assert_quiet(store, result["continue_wait"].clone());
    }
    assert_has(&resume(store, "job_lines"), json!({"triggered": [{"name": "build", "line": "step 2"}]}));

    assert_quiet(store, stored(store, "job_end"));
    store.run(&["run", "--name", "test", "true"]).success();
    assert_has(&resume(store, "job_end"), json!({"triggered": [{"name": "test", "exit_code": 0}]}));

    assert_quiet(store, stored(store, "agent"));
    for payload in [hooks::start("writer"), hooks::stop("writer", "Wrote more")] {
        store.hook("codex", with(payload, json!({"session_id": "one", "turn_id": "second"})));
    }
    assert_has(&resume(store, "agent"), json!({"triggered": [{"result": "Wrote more"}]}));
}

pub fn a_quorum_keeps_its_count(store: &mut Store) {
    assert_quiet(store, stored(store, "quorum"));
    store.signal("right", &[]);
    let result = store.mcp().wait(stored(store, "quorum"));
    assert_has(&result, json!({"status": "matched", "ready": [{"key": "right"}], "pending": [{"key": "left"}]}));
}

pub fn baselines_hold(store: &mut Store) {
    store.append("../server.log", "Ready after\n");
    assert_has(&resume(store, "new_only"), json!({"ready": [{"line": "Ready after"}]}));
    assert_has(&resume(store, "changed"), json!({"status": "matched"}));
    assert_quiet(store, stored(store, "created"));
    store.write("output", "");
    assert_has(&resume(store, "created"), json!({"status": "matched"}));
}

pub fn a_wait_stays_with_its_run_process_and_agent(store: &mut Store) {
    assert_has(&resume(store, "job_run"), json!({"failed": [{"exit_code": 7, "output": "first run"}]}));
    // Pid 1 is now this test, which is another process.
    assert_has(&resume(store, "process"), json!({"ready": [{"pid": 1, "state": "exited"}]}));
    assert_quiet(store, stored(store, "dependent"));
    store.hook("codex", with(hooks::stop("asker", "Allowed"), json!({"session_id": "one"})));
    assert_has(&resume(store, "dependent"), json!({"ready": [{"result": "Allowed"}]}));
}

pub fn a_wait_stays_with_its_commit(store: &mut Store) {
    let Some(github) = Project::new() else { return };
    let commit = store.notes["commit"].as_str().unwrap();
    github.set_checks(commit, &[], &[job(commit, 1, "test", "failure")]);
    store.git(&["commit", "--allow-empty", "-m", "Second"]);
    github.set_head(&"b".repeat(40));
    let resume = |name| {
        let mut waiter = store.waiter(stored(store, name)).env("GH_CONFIG_DIR", github.sandbox.home.join(".config/gh"));
        waiter.command.envs(github.sandbox.env.iter().filter(|(name, _)| name != "HOME").cloned());
        waiter.run().json()
    };
    assert_has(&resume("commit"), json!({"failed": [{"commit": commit, "state": "failed"}]}));
    assert_has(&resume("pull_request"), json!({"failed": [{"pr": 7, "id": "a".repeat(40), "state": "superseded"}]}));
}

pub fn results_from_the_background_are_delivered(store: &mut Store) {
    let stop = json!({"hook_event_name": "Stop", "session_id": "two"}).to_string();
    let hook = || store.cli(&["hook", "claude", "--rewake"]).stdin(stop.clone()).run();
    let woken = hook().exits(2).stderr;
    assert!(
        woken.contains(stored(store, "claude")["resume"].as_str().unwrap()) && woken.contains("matched"),
        "{woken}"
    );
    hook().success();

    // A wait that was run again would take this later signal.
    store.signal("shipped", &["--data", r#"{"version": 2}"#]);
    for host in ["codex", "claude"] {
        let result = store.mcp().wait(stored(store, host));
        assert_has(&result, json!({"status": "matched", "ready": [{"key": "shipped", "result": {"version": 1}}]}));
    }
}
