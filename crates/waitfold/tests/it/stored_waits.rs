//! Waits that outlive their call: resuming, listing, cancelling, the call limit, deadlocks and forgetting.

use std::time::Duration;

use rusqlite::Connection;

use crate::support::*;

pub fn signal(key: &str) -> Value {
    json!({"kind": "signal", "key": key})
}

pub fn on_signal(key: &str) -> Value {
    json!({"targets": [signal(key)]})
}

/// The id that a command prints once its wait is in the store.
#[track_caller]
pub fn stored_id(waiter: &Running) -> String {
    until_some("the wait is stored", || Some(waiter.stderr().split_once("wait ")?.1.split_once('\n')?.0.into()))
}

pub fn next_id(result: &Value) -> &str {
    result["continue_wait"]["resume"].as_str().unwrap_or_else(|| panic!("no id in {result}"))
}

pub fn store(sandbox: &Sandbox) -> Connection {
    let connection = Connection::open(&sandbox.db).unwrap();
    connection.busy_timeout(PATIENCE).unwrap();
    connection
}

pub fn count(sandbox: &Sandbox, subjects: &str) -> i64 {
    store(sandbox).query_row("SELECT count(*) FROM events WHERE subject GLOB ?", [subjects], |row| row.get(0)).unwrap()
}

/// A probe that never ends. Gives the request, and a way to learn the probe's pid.
pub fn endless_probe(sandbox: &Sandbox) -> (Value, impl Fn() -> u32) {
    let argv = ["sh", "-c", "echo $$ >pid.new; mv pid.new pid; exec sleep 600"];
    let pid =
        || until_some("the probe runs", || std::fs::read_to_string(sandbox.path("pid")).ok()?.trim().parse().ok());
    (json!({"kind": "command", "argv": argv, "probe_timeout": "10m"}), pid)
}

pub fn with_tasks(serve: Run) -> Mcp {
    Mcp::start(serve, Handshake::Discover, json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}))
}

fn listed(sandbox: &Sandbox, id: &str) -> Value {
    let waits = sandbox.run(&["waits"]).success().json();
    waits["waits"].as_array().unwrap().iter().find(|wait| wait["id"] == id).cloned().unwrap_or_default()
}

/// Starts a wait, kills it, and gives its id.
fn abandon(sandbox: &Sandbox, request: Value) -> String {
    stored_id(&sandbox.waiter(request).spawn())
}

fn limited(sandbox: &Sandbox) -> Mcp {
    Mcp::start(sandbox.cli(&["serve", "--call-limit", "2s"]), Handshake::Initialize, json!({}))
}

#[test]
fn a_killed_wait_keeps_its_deadline_and_baseline() {
    let sandbox = Sandbox::new();
    sandbox.write("config", "old");
    let id = abandon(&sandbox, json!({"targets": [{"kind": "file", "path": "config", "event": "changed"}]}));
    let before = listed(&sandbox, &id);
    assert_has(&before, json!({"state": "abandoned"}));
    sandbox.write("config", "newer");
    for _ in 0..2 {
        let result = sandbox.cli(&["wait", "--resume", &id]).cwd(&sandbox.home).run().success().json();
        assert_has(&result, json!({"status": "matched", "deadline": before["deadline"]}));
    }
}

#[test]
fn a_wait_killed_at_any_moment_misses_nothing() {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(5));
    for round in 0..200 {
        let key = format!("round-{round}");
        sandbox.append("log", "ready before\n");
        let line = json!({"kind": "file", "path": "log", "text": "ready", "new_only": true});
        let change = json!({"kind": "file", "path": "config", "event": "changed"});
        let mut waiter = sandbox.waiter(json!({"targets": [signal(&key), line, change]})).spawn();
        let id = stored_id(&waiter);
        let mut steps = ["signal", "line", "change", "kill", "kill"];
        random.shuffle(&mut steps);
        for step in steps {
            // This picks the moment. Nothing depends on what has happened by then.
            std::thread::sleep(Duration::from_micros(random.u64(..8000)));
            match step {
                "signal" => _ = sandbox.signal(&key, &[]),
                "line" => sandbox.append("log", format!("ready in {key}\n")),
                "change" => sandbox.append("config", "x"),
                _ => {
                    waiter.send(SIGKILL);
                    let said = waiter.finish().stderr;
                    assert!(said.is_empty() || said.contains(&id), "round {round}: {said}");
                    waiter = sandbox.cli(&["wait", "--resume", &id]).spawn();
                }
            }
        }
        let ready = json!([{"key": key}, {"line": format!("ready in {key}")}, {"state": "ready"}]);
        assert_has(&waiter.result(), json!({"status": "matched", "ready": ready}));
    }
}

#[test]
fn a_continuation_has_a_new_id_and_overrides_leave_the_stored_wait_alone() {
    let sandbox = Sandbox::new();
    sandbox.signal("a", &[]);
    let waiter = sandbox.block(json!({"targets": [signal("a"), signal("b"), signal("c")]}));
    let (first, cancelled) = (stored_id(&waiter), waiter.cancel());
    let id = next_id(&cancelled);
    assert_ne!(id, first);
    assert_has(&listed(&sandbox, &first), json!({"state": "cancelled", "continued_as": id}));

    let brief = sandbox.wait(json!({"resume": id, "timeout": ONE_LOOK}));
    assert_has(&brief, json!({"status": "timed_out", "ready": null, "pending": [{"key": "b"}, {"key": "c"}]}));
    sandbox.signal("b", &[]);
    let any = sandbox.run(&["wait", "--resume", id, "--any"]).success().json();
    assert_has(&any, json!({"status": "matched", "deadline": cancelled["deadline"]}));

    let both = [(); 2].map(|()| sandbox.block(json!({"resume": id})));
    sandbox.signal("c", &[]);
    for waiter in both {
        let expected = json!({"ready": [{"key": "b"}, {"key": "c"}], "deadline": cancelled["deadline"]});
        assert_has(&waiter.result(), expected);
    }
}

#[test]
fn an_unknown_pruned_or_altered_id_is_refused() {
    let sandbox = Sandbox::new();
    let resume = |id: &str| sandbox.waiter(json!({"resume": id})).run().exits(2).json();
    assert_refused(&resume("nonesuch"), "there is no wait \"nonesuch\"");
    assert_refused(&sandbox.run(&["cancel", "nonesuch"]).exits(2).json(), "there is no wait");

    let (live, over) = (abandon(&sandbox, on_signal("a")), sandbox.look(signal("a")));
    store(&sandbox).execute("UPDATE events SET at = 0", []).unwrap();
    until("its deadline has passed", || sandbox.run(&["prune"]).success().json()["deleted"] != 0);
    assert_refused(&resume(next_id(&over)), "pruned");

    store(&sandbox).execute(r#"UPDATE events SET body = replace(body, '"key":"a"', '"key":"b"')"#, []).unwrap();
    assert_refused(&resume(&live), "has been altered");
}

#[test]
fn cancel_ends_every_call_on_an_id_and_says_when_there_is_nothing_to_end() {
    let sandbox = Sandbox::new();
    let id = abandon(&sandbox, on_signal("a"));
    sandbox.run(&["cancel", &id]).success();
    assert_has(&listed(&sandbox, &id), json!({"state": "cancelled"}));

    let [leaving, first, second] = [(); 3].map(|()| sandbox.waiter(json!({"resume": id})).spawn());
    [&leaving, &first, &second].into_iter().for_each(|waiter| assert_eq!(stored_id(waiter), id));
    leaving.cancel();
    assert_has(&listed(&sandbox, &id), json!({"state": "waiting", "continued_as": null}));
    sandbox.run(&["cancel", &id]).success();
    for waiter in [first, second] {
        assert_has(&waiter.finish().exits(1).json(), json!({"status": "cancelled"}));
    }
    assert_refused(&sandbox.run(&["cancel", &id]).exits(2).json(), "has already ended as cancelled");
}

#[test]
fn follow_prints_a_line_as_each_condition_resolves() {
    let sandbox = Sandbox::new();
    sandbox.signal("a", &[]);
    let waiter = sandbox.cli(&["wait", "--follow", "--signal", "a", "--signal", "b"]).spawn().blocked();
    assert_eq!(waiter.stdout().lines().count(), 1);
    sandbox.signal("b", &[]);
    let lines = waiter.finish().success().stdout.lines().map(|line| line.parse::<Value>().unwrap()).collect();
    let expected = json!([{"event": "ready", "key": "a"}, {"event": "ready", "key": "b"}, {"status": "matched"}]);
    assert_has(&lines, expected);
}

#[test]
fn a_wait_longer_than_the_call_limit_goes_on_under_one_deadline() {
    let sandbox = Sandbox::new();
    let mut mcp = limited(&sandbox);
    let mut result = mcp.wait(on_signal("late"));
    let (deadline, mut waited) = (result["deadline"].clone(), 0.0);
    while result["status"] == "pending" {
        waited += result["elapsed_seconds"].as_f64().unwrap();
        if waited > 7.0 {
            sandbox.signal("late", &[]);
        }
        assert_eq!(result["continue_wait"], json!({"resume": next_id(&result)}));
        result = mcp.wait(result["continue_wait"].take());
        assert_eq!(result["deadline"], deadline);
    }
    assert!(waited > 7.0 && result["status"] == "matched", "{result}");
    assert_has(&mcp.wait(with(on_signal("never"), json!({"timeout": ONE_LOOK}))), json!({"status": "timed_out"}));
}

#[test]
fn states_must_hold_together_across_the_call_limit() {
    let sandbox = Sandbox::new();
    let (mut mcp, file) = (limited(&sandbox), |path| json!({"kind": "file", "path": path}));
    sandbox.signal("once", &[]);
    sandbox.write("a", "");
    let first = mcp.wait(json!({"targets": [signal("once"), file("a"), file("b")]}));
    assert_has(&first, json!({"status": "pending", "progress": {"ready": 2}}));
    sandbox.rename("a", "b");
    let second = mcp.wait(first["continue_wait"].clone());
    assert_has(&second, json!({"status": "pending", "progress": {"ready": 1, "required": 2}}));
    sandbox.write("a", "");
    assert_has(&mcp.wait(second["continue_wait"].clone()), json!({"status": "matched"}));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn an_abandoned_call_consumes_nothing_and_its_probes_stop_at_the_call_limit() {
    let sandbox = Sandbox::new().with_env("WAITFOLD_ALLOW", "all");
    // Many times what the probe takes to start.
    let serve = sandbox.cli(&["serve", "--call-limit", "6s"]);
    let mut mcp = Mcp::start(serve, Handshake::Initialize, json!({}));
    let (probe, pid) = endless_probe(&sandbox);
    sandbox.signal("news", &[]);
    let unheard = mcp.wait(json!({"targets": [signal("news"), probe]}));
    assert_has(&unheard, json!({"status": "pending", "ready": [{"key": "news"}]}));
    assert_has(&mcp.wait(on_signal("news")), json!({"status": "matched"}));
    until("the probe is gone", || !is_alive(pid()));
}

#[test]
fn progress_grows_stops_with_the_result_and_needs_a_token() {
    let sandbox = Sandbox::new();
    let mut mcp = sandbox.mcp();
    let beats = |mcp: &Mcp, token: &str| -> Vec<f64> {
        let mut messages = mcp.messages();
        messages.retain(|message| message["method"] == "notifications/progress");
        assert!(messages.iter().all(|message| message["params"]["progressToken"].is_string()));
        messages.retain(|message| message["params"]["progressToken"] == token);
        messages.iter().map(|message| message["params"]["progress"].as_f64().unwrap()).collect()
    };
    let call = |key| json!({"name": "wait_for", "arguments": on_signal(key), "_meta": {"progressToken": key}});
    let (short, _long) = (mcp.ask("tools/call", call("short")), mcp.ask("tools/call", call("long")));
    mcp.begin("wait_for", on_signal("silent"));
    until("three beats have come", || beats(&mcp, "short").len() >= 3);
    sandbox.signal("short", &[]);
    assert_has(&mcp.result(short), json!({"status": "matched"}));
    let (at_result, others) = (beats(&mcp, "short"), beats(&mcp, "long").len());
    assert!(at_result.is_sorted_by(|earlier, later| earlier < later), "{at_result:?}");
    until("two more beats of the other call have come", || beats(&mcp, "long").len() >= others + 2);
    assert_eq!(beats(&mcp, "short"), at_result);
}

#[test]
fn a_url_with_credentials_is_never_stored() {
    let (sandbox, stub) = (Sandbox::new(), Stub::always(Reply::new(503, "")));
    let id = abandon(&sandbox, on_signal("a"));
    for url in [format!("http://user:hunter2@{}/", stub.address), stub.url("/?token=hunter2")] {
        let targets = json!([{"kind": "http", "url": url}]);
        for request in [json!({"targets": targets}), json!({"resume": id, "wake_on": targets})] {
            let waiter = sandbox.block(request);
            stub.until_asked_again();
            let result = waiter.cancel();
            assert_has(&result, json!({"status": "cancelled"}));
            assert!(result["continue_wait"].to_string().contains(&url));
        }
        let mut mcp = with_tasks(sandbox.cli(&["serve", "--call-limit", "2s"]));
        let result = mcp.wait(json!({"targets": targets, "wake": true}));
        assert_has(&result, json!({"status": "pending", "continue_wait": {"targets": targets}}));
    }
    assert!(!sandbox.store_holds("hunter2"));
}

#[cfg(target_os = "linux")] // needs capabilities, to keep root from writing
#[test]
fn a_busy_or_read_only_store_gives_the_whole_request_to_continue_with() {
    let sandbox = Sandbox::new();
    sandbox.signal("a", &[]);
    let request = json!({"targets": [signal("a"), signal("b")]});
    let whole = json!({"continue_wait": {"targets": [{"key": "a"}, {"key": "b"}]}});

    let writer = store(&sandbox);
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut mcp = with_tasks(sandbox.cli(&["serve", "--call-limit", "2s"]));
    let busy = mcp.wait(with(request.clone(), json!({"wake": true})));
    assert_has(&busy, with(whole.clone(), json!({"status": "pending"})));
    drop((mcp, writer));

    let chmod = |mode| sandbox.program("chmod").args(["-R", mode]).arg(sandbox.db.parent().unwrap()).run().success();
    chmod("a-w");
    let reader = sandbox.waiter(with(request, json!({"timeout": "0.3s"})));
    let reader = unable_to_override_modes(reader);
    let result = reader.run().json();
    chmod("u+w");
    assert_has(&result, with(whole, json!({"status": "timed_out"})));
    sandbox.signal("b", &[]);
    assert_has(&sandbox.wait(busy["continue_wait"].clone()), json!({"status": "matched"}));
}

/// Starts the wait of the Codex subagent `own`.
fn wait_as(sandbox: &Sandbox, own: &str, request: Value) -> Running {
    sandbox.waiter(request).env("CODEX_SESSION_ID", hooks::SESSION).env("CODEX_THREAD_ID", own).spawn()
}

#[test]
fn the_wait_that_closes_a_cycle_reports_the_deadlock() {
    let sandbox = Sandbox::new();
    ["a", "b", "c"].into_iter().for_each(|id| _ = sandbox.hook("codex", hooks::start(id)));
    let first = wait_as(&sandbox, "a", json!({"agents": ["b"]}));
    stored_id(&first);
    let closing = wait_as(&sandbox, "b", json!({"agents": ["a"]})).finish().exits(1).json();
    assert_eq!(closing["reason"], "deadlock: the waits of a, b can only be ended by each other");

    let ways_out = [json!({"agents": ["a", "c"], "mode": "any"}), json!({"agents": ["a"], "wake_on": [signal("k")]})];
    for request in ways_out {
        let waiter = wait_as(&sandbox, "b", request);
        stored_id(&waiter);
        assert_has(&waiter.blocked().cancel(), json!({"status": "cancelled"}));
    }
    // A wait that was killed holds nobody up.
    drop(first.blocked());
    let after = wait_as(&sandbox, "b", json!({"agents": ["a"]}));
    stored_id(&after);
    assert_has(&after.blocked().cancel(), json!({"status": "cancelled"}));
}

#[test]
fn finished_waits_and_dead_leases_go_and_live_waits_stay() {
    let sandbox = Sandbox::new();
    sandbox.hook("codex", hooks::start("b"));
    let killed = stored_id(&wait_as(&sandbox, "killed", on_signal("never")));
    let slow = sandbox.waiter(on_signal("slow")).spawn();
    let (slow_id, mut mcp) = (stored_id(&slow), sandbox.mcp());
    let leases = || std::fs::read_dir(sandbox.db.with_added_extension("d").join("leases")).unwrap().count();
    assert_eq!(leases(), 2);
    mcp.meta = json!({"sessionId": hooks::SESSION, "threadId": "a"});
    // As many other events as a finished wait is kept for.
    let age = || store(&sandbox).execute("UPDATE sqlite_sequence SET seq = seq + 10000", []).unwrap();
    for _ in 0..300 {
        assert_has(&mcp.wait(json!({"agents": ["b"], "timeout": "10ms"})), json!({"status": "timed_out"}));
    }
    mcp.close();
    let mut mcp = sandbox.mcp();
    assert!(count(&sandbox, "wait.*") > 300);
    age();
    sandbox.signal("slow", &[]);
    slow.finish().success();
    until("only the two waits are left", || {
        (0..32).for_each(|_| _ = mcp.call("signal", json!({"key": "tick"})));
        let of_both = count(&sandbox, &format!("*{killed}*")) + count(&sandbox, &format!("*{slow_id}*"));
        count(&sandbox, "wait.*") + count(&sandbox, "live.wait.*") == of_both
    });
    assert_eq!(leases(), 0);
    sandbox.signal("never", &[]);
    [killed, slow_id].iter().for_each(|id| _ = sandbox.run(&["wait", "--resume", id]).success());
}

#[cfg(target_os = "linux")] // needs capabilities
fn unable_to_override_modes(mut run: Run) -> Run {
    use std::os::unix::process::CommandExt;

    const CAP_DAC_OVERRIDE: libc::c_ulong = 1;
    // SAFETY: one system call. It keeps root from writing all the same, and fails harmlessly for anyone else.
    unsafe {
        run.command.pre_exec(|| {
            libc::prctl(libc::PR_CAPBSET_DROP, CAP_DAC_OVERRIDE);
            Ok(())
        })
    };
    run
}
