//! Signals, agents, jobs, rooms and squads.

use super::Store;
use crate::support::*;

fn agent(host: &str, session: &str, id: &str) -> Value {
    json!({"kind": "agent", "provider": host, "session": session, "id": id})
}

pub fn every_event_is_there(store: &mut Store) {
    // Listing agents stores the one event that was spooled.
    store.ask(&["agents"]);
    for (subject, count) in store.notes["events"].as_object().unwrap() {
        let expected = count.as_u64().unwrap() + u64::from(subject == "agent");
        assert_eq!(store.lines(&["events", subject]).as_array().unwrap().len() as u64, expected, "{subject}");
    }
    let newest = store.lines(&["events", "--last", "1"])[0]["seq"].as_u64().unwrap();
    assert!(store.signal("new", &[]) > newest);
}

pub fn signals_keep_their_state_and_data(store: &mut Store) {
    let targets = ["built", "review", "café v1.2 *"].map(|key| json!({"kind": "signal", "key": key, "after": 0}));
    let ready = json!([
        {"key": "built", "state": "ready", "result": null, "cursor": 1},
        {"key": "review", "state": "blocked", "result": {"why": "no key"}, "cursor": 2},
        {"key": "café v1.2 *", "state": "ready", "result": {"tests": 42}, "cursor": 3},
    ]);
    assert_has(&store.mcp().wait(json!({"targets": targets})), json!({"status": "matched", "ready": ready}));
    store.git(&["init", "-q", "../other"]);
    let foreign = store.look(json!({"kind": "signal", "key": "built", "project": "../other"}));
    assert_has(&foreign, json!({"status": "timed_out"}));
}

pub fn agents_keep_their_states_names_and_reports(store: &mut Store) {
    // Its host ran before the machine's last boot. On a shared store, that boot could be a clone which is still up.
    let (mover, group) = if store.server.is_some() { ("running", "pending") } else { ("lost", "failed") };
    let listed = [
        ("codex", "one", "spooled", "stopped", json!({"summary": "Came by the spool"})),
        ("dsh", "five", "child", "stopped", json!({"summary": "Found it", "parent": "lead"})),
        ("opencode", "four", "rester", "idle", json!({})),
        ("cursor", "three", "quitter", "aborted", json!({"summary": "Gave up"})),
        ("claude", "after", "mover", mover, json!({})),
        ("claude", "ended", "orphan", "aborted", json!({})),
        ("claude", "two", "crasher", "error", json!({"summary": "API error"})),
        ("claude", "two", "a1", "stopped", json!({"summary": "Reviewed it", "aliases": ["critic"]})),
        ("codex", "long", "talker", "stopped", json!({})),
        ("codex", "one", "asker", "blocked", json!({})),
        ("codex", "one", "runner", "running", json!({"agent_type": "worker"})),
        ("codex", "one", "writer", "stopped", json!({"summary": "Wrote the parser"})),
    ];
    let listed = listed.map(|(host, session, key, state, data)| {
        json!({"provider": host, "session": session, "key": key, "state": state, "data": data})
    });
    assert_has(&store.ask(&["agents"]), json!({"agents": listed}));

    let by_name_alone = store.wait(json!({"agents": ["critic", "writer"]}));
    assert_has(&by_name_alone, json!({"ready": [{"result": "Reviewed it"}, {"result": "Wrote the parser"}]}));
    let long = store.wait(json!({"targets": [agent("codex", "long", "talker")], "details": true}));
    assert_eq!(long["ready"][0]["result"].as_str().unwrap().matches("word").count(), 200_000);
    assert_has(&store.look(agent("claude", "before", "mover")), json!({group: [{"state": mover}]}));

    store.hook("codex", with(hooks::stop("runner", "Ran it"), json!({"session_id": "one"})));
    assert_has(&store.wait(json!({"agents": ["runner"]})), json!({"ready": [{"result": "Ran it"}]}));
}

pub fn jobs_keep_their_endings_and_logs(store: &mut Store) {
    let listed = json!([
        {"name": "late", "state": "exited", "exit_code": 5},
        {"name": "deploy", "state": "exited", "exit_code": 0},
        {"name": "deploy", "state": "exited", "exit_code": 7},
        // A coder of the squad.
        {"state": "exited", "exit_code": 0},
        {"name": "vanished", "state": "lost", "exit_code": null},
        {"name": "server", "state": "killed", "exit_code": 143},
        {"name": "test", "state": "exited", "exit_code": 3},
        {"name": "build", "state": "exited", "exit_code": 0},
    ]);
    assert_has(&store.ask(&["jobs"]), json!({"jobs": listed}));
    let logs = [
        ("build", "step 1\nstep 2\nbuilt\n"),
        ("test", "1 test failed\n"),
        ("server", "listening\n"),
        ("vanished", "working\n"),
        ("deploy", "second run\n"),
        ("late", "begun\nended late\n"),
    ];
    for (name, log) in logs {
        assert_eq!(store.run(&["logs", name]).success().stdout, log);
    }
    assert_has(&store.wait(json!({"jobs": ["build"]})), json!({"ready": [{"exit_code": 0}]}));
    assert_has(
        &store.wait(json!({"jobs": ["test"]})),
        json!({"failed": [{"exit_code": 3, "output": "1 test failed"}]}),
    );
}

pub fn what_was_kept_aside_arrives_once(store: &mut Store) {
    let spooled = json!({"targets": [agent("codex", "one", "spooled")]});
    let late = json!({"failed": [{"name": "late", "exit_code": 5, "output": "begun\nended late"}]});
    if let Some(server) = &mut store.server {
        // A hook that finds the server away leaves a process behind, which delivers the jobs' ends too.
        server.kill();
        store.sandbox.hook("codex", hooks::start("newcomer"));
        server.restart();
        let elsewhere = Sandbox::new().with_env("WAITFOLD_DB", server.address());
        until("another machine knows how both jobs ended", || {
            let listed = elsewhere.run(&["jobs", "--all"]).json();
            let codes: Vec<_> = listed["jobs"].as_array().into_iter().flatten().map(|job| &job["exit_code"]).collect();
            codes.contains(&&json!(4)) && codes.contains(&&json!(5))
        });
        assert_has(&elsewhere.wait(spooled.clone()), json!({"status": "matched"}));
        let offline = json!({"failed": [{"exit_code": 4, "output": "never registered"}]});
        assert_has(&store.wait(json!({"jobs": ["offline"]})), offline);
    }
    assert_has(&store.wait(spooled), json!({"ready": [{"result": "Came by the spool"}]}));
    assert_has(&store.wait(json!({"jobs": ["late"]})), late);
    assert_has(&store.lines(&["events", "agent.codex.one.spooled"]), json!([{}, {}]));
}

pub fn a_room_keeps_its_turn_queue_notes_and_unread_messages(store: &mut Store) {
    let act = |member: &str, args: &[&str]| store.lines(&[&["room", "--agent", member], args].concat());
    let members = ["ann", "bob", "cat", "dan"].map(|id| json!({"agent_id": id}));
    let room = json!({"canonical_path": store.project, "owner": "bob", "turn_id": 2, "queue": ["cat"]});
    assert_has(&act("ann", &["state"]), json!([{"room": room, "members": members}]));
    let note = json!({"author_agent_id": "ann", "body": "The cache test is flaky"});
    assert_has(&act("ann", &["notes", "list"]), json!([{"notes": [note]}]));
    assert!(act("ann", &["events", "--target", "any"]).to_string().contains("Parser done"));

    assert_has(&act("bob", &["msg", "recv"]), json!([{"from_agent_id": "ann", "payload": {"body": "Still unread"}}]));
    assert_eq!(act("bob", &["msg", "recv"]), json!([]));

    assert_ne!(act("cat", &["try"])[0]["status"], "your_turn");
    assert_has(
        &act("bob", &["release", "--status", "Reviewed", "--next-action", "Merge"]),
        json!([{"status": "released"}]),
    );
    assert_has(
        &act("cat", &["try"]),
        json!([{"status": "your_turn", "turn_id": 3, "handoff": {"status": "Reviewed"}}]),
    );
}

pub fn a_handoff_reaches_the_next_holder(store: &mut Store) {
    let handoff = json!({"status": "Draft written", "next_action": "Proofread it"});
    let claimed = store.ask(&["room", "--agent", "fay", "--path", "docs", "try"]);
    assert_has(&claimed, json!({"status": "your_turn", "turn_id": 2, "from_agent_id": "eve", "handoff": handoff}));
}

pub fn a_squads_patch_still_applies(store: &mut Store) {
    let id = store.notes["squad"].as_str().unwrap();
    let run = json!({"run_id": id, "state": "done", "applied": false, "query": "Greet the world"});
    assert_has(&store.ask(&["squad", "list"]), json!({"runs": [run]}));
    let status = store.mcp().call("squad_status", json!({"run_id": id}));
    assert_has(&status, json!({"state": "done", "next_action": "apply"}));
    assert!(status["summary"].to_string().contains("I greeted the world"), "{status}");
    assert_has(&store.ask(&["wait", "--squad", id]), json!({"ready": [{"state": "done"}]}));

    // An edit since the run makes apply merge with the run's snapshot.
    store.write("greeting.txt", "well\nhello\n");
    assert_has(&store.ask(&["squad", "apply", id, "--write"]), json!({"applied": true}));
    assert_eq!(store.read("greeting.txt"), "well\nhello\nworld\n");
    assert_eq!(store.read("added.txt"), "new\n");
    assert_has(&store.ask(&["squad", "list"]), json!({"runs": [{"applied": true}]}));
}
