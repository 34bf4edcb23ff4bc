//! Hooks, and waits on agents.

use crate::support::hooks::{after_call, agent, start, stop};
use crate::support::*;

fn state(sandbox: &Sandbox, host: &str, handle: &str) -> Value {
    let result = sandbox.look(agent(host, handle));
    ["ready", "failed", "pending"].iter().find_map(|group| result[group].get(0)).unwrap()["state"].clone()
}

#[test]
fn one_call_collects_the_reports_and_a_repeated_stop_counts_once() {
    let (sandbox, workers) = (Sandbox::new(), ["a", "b", "c"]);
    workers[1..].iter().for_each(|id| drop(sandbox.hook("codex", start(id))));
    let all = sandbox.block(json!({"agents": workers, "session": "s"}));
    let mut two = sandbox.block(json!({"agents": workers, "session": "s", "quorum": 2}));
    (0..10).for_each(|_| drop(sandbox.hook("codex", stop("a", "A"))));
    two.until_blocked();
    sandbox.hook("codex", stop("b", "B"));
    assert_has(&two.result(), json!({"status": "matched", "pending": [{"id": "c", "state": "running"}]}));
    sandbox.hook("codex", stop("c", "C"));
    assert_has(&all.result(), json!({"ready": [{"result": "A"}, {"result": "B"}, {"result": "C"}]}));
}

#[test]
fn a_crashed_worker_fills_no_quorum_unless_asked_to() {
    let sandbox = Sandbox::new();
    sandbox.hook("claude", stop("a", "A"));
    sandbox.hook("claude", with(stop("b", "API Error"), json!({"hook_event_name": "StopFailure"})));
    sandbox.hook("claude", start("c"));
    let result = sandbox.wait(json!({"agents": ["a", "b", "c"]}));
    assert_has(&result, json!({"status": "failed", "failed": [{"id": "b", "state": "error"}]}));
    assert_eq!(sandbox.look(with(agent("claude", "b"), json!({"states": ["error"]})))["status"], "matched");
}

#[test]
fn after_waits_for_the_next_report() {
    let sandbox = Sandbox::new();
    sandbox.hook("claude", stop("a", "first"));
    let cursor = sandbox.look(agent("claude", "a"))["ready"][0]["cursor"].take();
    let wait = sandbox.block(json!({"targets": [with(agent("claude", "a"), json!({"after": cursor}))]}));
    sandbox.hook("claude", start("a"));
    sandbox.hook("claude", stop("a", "second"));
    assert_eq!(wait.result()["ready"][0]["result"], "second");
}

#[test]
fn a_handback_is_the_report_but_no_stop() {
    let sandbox = Sandbox::new();
    sandbox.hook("claude", start("a"));
    let handback = after_call("SubagentHandback", json!({"message": "the findings"}), json!({}));
    sandbox.hook("claude", with(handback, json!({"agent_id": "a"})));
    assert_eq!(state(&sandbox, "claude", "a"), "running");
    for (last_words, follows_refusal, report) in [
        ("Handed back.", false, "the findings"),
        ("As I said to the hook that refused my stop.", true, "the findings"),
        ("The next turn's report.", false, "The next turn's report."),
    ] {
        sandbox.hook("claude", with(stop("a", last_words), json!({"stop_hook_active": follows_refusal})));
        assert_eq!(sandbox.look(agent("claude", "a"))["ready"][0]["result"], report);
    }
}

#[test]
fn a_worker_is_idle_while_an_agent_that_it_resumed_runs_unless_that_is_its_parent() {
    for (resumed, expected) in [("sibling", "idle"), ("parent", "stopped")] {
        let sandbox = Sandbox::new();
        let spawn = after_call("Agent", json!({}), json!({"agentId": "a", "status": "async_launched"}));
        sandbox.hook("claude", with(spawn, json!({"agent_id": "parent"})));
        sandbox.hook("claude", stop(resumed, "first"));
        let message = after_call("SendMessage", json!({"to": resumed}), json!({"pin": {"id": resumed}}));
        sandbox.hook("claude", with(message, json!({"agent_id": "a"})));
        sandbox.hook("claude", stop("a", "interim"));
        assert_eq!(state(&sandbox, "claude", "a"), expected);
    }
}

#[test]
fn a_stop_read_from_the_spool_does_not_end_a_turn_that_began_after_it() {
    let sandbox = Sandbox::new();
    sandbox.hook("claude", stop("a", "first"));
    sandbox.hook("claude", start("a"));
    let side = sandbox.db.with_added_extension("d");
    let drainers_turn = std::fs::File::open(sandbox.write(side.join("locks/spool"), "")).unwrap();
    drainers_turn.lock().unwrap();
    for (at, expected) in [("2001-01-01T00:00:00Z", "running"), ("2999-01-01T00:00:00Z", "stopped")] {
        let facts = json!([{"fact": "ended", "id": "a", "ending": {"outcome": "stopped", "at": at}}]);
        let dispatch = json!({"provider": "claude", "session": "s", "at": at, "facts": facts});
        sandbox.write(side.join("spool/1.json"), dispatch.to_string());
        assert_eq!(state(&sandbox, "claude", "a"), expected);
    }
}

#[test]
fn closing_a_worker_that_codex_has_unloaded_keeps_its_report() {
    let sandbox = Sandbox::new();
    sandbox.hook("codex", stop("a", "A"));
    for status in [json!({"completed": "A"}), json!("shutdown"), json!("not_found")] {
        let close = after_call("multi_agent_v1close_agent", json!({"target": "a"}), json!({"previous_status": status}));
        sandbox.hook("codex", close);
        assert_eq!(sandbox.look(agent("codex", "a"))["ready"][0]["result"], "A");
    }
}

#[test]
fn the_hook_that_names_the_caller_passes_on_all_arguments_or_leaves_them_alone() {
    let sandbox = Sandbox::new();
    let reply = |input: &Value| {
        let call = json!({"hook_event_name": "PreToolUse", "tool_name": "mcp__waitfold__signal", "tool_input": input});
        sandbox.hook("claude", call)
    };
    let nested = |depth| json!({"data": (0..depth).fold(json!(1), |inner, _| json!([inner]))});
    let many = json!({"data": {"targets": vec![json!({"kind": "command", "argv": ["a", "b", "c", "d"]}); 10_000]}});
    for input in [nested(25), many] {
        assert!(reply(&input)["hookSpecificOutput"]["updatedInput"]["data"] == input["data"]);
    }
    assert_eq!(reply(&nested(80)), json!({}));
}

#[test]
fn an_abort_that_only_the_transcript_records_ends_a_blocked_wait() {
    let sandbox = Sandbox::new();
    let spawn = json!({"parent_thread_id": "s", "agent_path": "/root/review"});
    let header =
        json!({"type": "session_meta", "payload": {"id": "a", "source": {"subagent": {"thread_spawn": spawn}}}});
    let transcript = sandbox.write("rollout.jsonl", format!("{header}\n"));
    sandbox.hook("codex", with(start("a"), json!({"transcript_path": transcript, "turn_id": "t"})));
    let wait = sandbox.block(json!({"targets": [agent("codex", "/root/review")]}));
    let abort = json!({"type": "event_msg", "payload": {"type": "turn_aborted", "turn_id": "t"}});
    sandbox.append(transcript, format!("{abort}\n"));
    let card = json!({"id": "a", "state": "aborted", "note": "its transcript records turn_aborted"});
    assert_has(&wait.result(), json!({"status": "failed", "failed": [card]}));
}

#[test]
fn a_worker_that_leaves_the_hosts_list_is_lost() {
    let sandbox = Sandbox::new();
    sandbox.hook("claude", start("a"));
    for (tasks, expected) in [(json!(null), "running"), (json!([{"id": "a"}]), "running"), (json!([]), "lost")] {
        sandbox.hook("claude", json!({"hook_event_name": "Stop", "background_tasks": tasks}));
        assert_eq!(state(&sandbox, "claude", "a"), expected);
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs namespaces")]
#[test]
fn a_waiter_that_cannot_see_the_host_does_not_take_our_servers_death_for_the_hosts() {
    if !can_unshare() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("payload", with(start("a"), json!({"session_id": "s"})).to_string());
    let script =
        r#""$1" hook codex <payload; sh -c 'echo $$; exec "$0" --provider codex serve' "$1"; echo gone; read _"#;
    let host = sandbox.program(sandbox.script("codex", script)).arg(BINARY).open_stdin().spawn();
    let leases = sandbox.db.with_added_extension("d").join("hosts");
    until("the server holds the lease", || std::fs::read_dir(&leases).is_ok_and(|mut files| files.next().is_some()));
    sandbox.program("sh").args(["-c", "kill -KILL $0", host.stdout().lines().last().unwrap()]).run().success();
    until("the server has gone", || host.stdout().contains("gone"));
    let blind = sandbox.program("unshare").args(["-Urpf", "--mount-proc", BINARY, "--json", "agents"]);
    assert_has(&blind.run().json(), json!({"agents": [{"state": "running"}]}));
}

#[test]
fn silence_stalls_a_wait_and_leaves_the_worker_running() {
    let sandbox = Sandbox::new();
    sandbox.hook("codex", start("a"));
    let stalling = |after| with(agent("codex", "a"), json!({"stall": after}));
    let result = sandbox.wait(json!({"targets": [stalling("200ms")]}));
    assert_has(&result, json!({"status": "failed", "failed": [{"state": "stalled"}]}));
    assert!(result["failed"][0]["last_observed_at"].is_u64());
    assert_eq!(sandbox.look(stalling("1h"))["pending"][0]["state"], "running");
}

#[test]
fn an_unseen_handle_is_an_error_only_if_the_wait_needs_it() {
    let sandbox = Sandbox::new();
    let optional = json!({"targets": [agent("codex", "ghost"), {"kind": "file", "path": "out"}], "mode": "any"});
    let optional = sandbox.block(optional);
    assert_refused(&sandbox.wait(json!({"targets": [agent("codex", "ghost")]})), "/hooks");
    let optional = optional.blocked();
    sandbox.write("out", "");
    assert_has(&optional.result(), json!({"status": "matched", "pending": [{"state": "unobserved"}]}));
}

#[test]
fn a_handle_in_two_sessions_means_the_callers_and_is_never_guessed() {
    let sandbox = Sandbox::new();
    for session in ["one", "two"] {
        sandbox.hook("codex", with(stop("a", session), json!({"session_id": session})));
    }
    let request = json!({"agents": ["a"]});
    assert_refused(&sandbox.wait(request.clone()), "session");
    assert_eq!(sandbox.waiter(request.clone()).env("CODEX_THREAD_ID", "one").run().json()["ready"][0]["result"], "one");
    let mut mcp = sandbox.mcp();
    mcp.meta = json!({"sessionId": "two", "threadId": "two"});
    assert_eq!(mcp.wait(request)["ready"][0]["result"], "two");
    assert_has(&mcp.call("list_agents", json!({})), json!({"agents": [{"state": "stopped"}]}));
}

#[test]
fn a_person_who_types_ends_the_main_agents_call_and_a_notification_does_not() {
    let sandbox = Sandbox::new();
    let input = json!({"request": {"targets": [{"kind": "file", "path": "never"}]}});
    let call = json!({"hook_event_name": "PreToolUse", "tool_name": "mcp__waitfold__wait_for", "tool_input": input});
    let mut mcp = sandbox.mcp();
    let call = mcp.begin("wait_for", sandbox.hook("claude", call)["hookSpecificOutput"]["updatedInput"].take());
    let typed = |prompt| json!({"hook_event_name": "UserPromptSubmit", "prompt": prompt});
    for other in [typed("<task-notification>x"), with(typed("go on"), json!({"agent_id": "a"}))] {
        sandbox.hook("claude", other);
        mcp.server.until_blocked();
    }
    assert!(mcp.messages().iter().all(|message| message["id"] != call));
    sandbox.hook("claude", typed("my own words"));
    assert_eq!(mcp.result(call)["status"], "interrupted");
    assert!(!sandbox.store_holds("my own words"));
}

#[test]
fn cursor_is_heard_once_through_both_hooks_and_never_guessed() {
    let sandbox = Sandbox::new();
    let send = |hooks: &[&str], event: &str, more: Value| {
        let payload =
            json!({"cursor_version": "3", "conversation_id": "s", "hook_event_name": event, "task": "same", "cwd": ""});
        let bytes = format!("\u{feff}{}", with(payload, more));
        hooks.iter().map(|host| sandbox.cli(&["hook", host]).stdin(&*bytes).run().success().json()).collect::<Vec<_>>()
    };
    for id in ["a", "b"] {
        let replies = send(&["cursor", "claude"], "subagentStart", json!({"subagent_id": id}));
        assert_has(&json!(replies), json!([{"permission": "allow"}, {"permission": "allow"}]));
    }
    send(&["cursor", "claude"], "subagentStop", json!({"status": "completed", "summary": "one"}));
    assert_eq!(["a", "b"].map(|id| state(&sandbox, "cursor", id)), ["running", "running"]);
    send(&["cursor"], "subagentStop", json!({"status": "completed", "summary": "two"}));
    assert_eq!(["a", "b"].map(|id| state(&sandbox, "cursor", id)), ["stopped", "stopped"]);
    assert_has(&sandbox.run(&["agents"]).json(), json!({"agents": [{"provider": "cursor"}, {"provider": "cursor"}]}));
}

#[test]
fn a_payload_that_we_ignore_never_opens_the_store() {
    let sandbox = Sandbox::new();
    let bash = after_call("Bash", json!({"command": "ls"}), json!({"stdout": ""})).to_string();
    let nameless = r#"{"hook_event_name": "SubagentStop", "agent_id": null}"#;
    for host in ["codex", "claude", "cursor", "gemini", "dsh", "opencode"] {
        for payload in ["", "{", "null", "[1]", r#"{"hook_event_name": "Novel"}"#, nameless, &bash] {
            let ended = sandbox.cli(&["hook", host, "--newer-flag"]).stdin(payload).run().success();
            assert!(ended.json().is_object() && ended.stderr.is_empty(), "{ended:?}");
        }
    }
    sandbox.run(&["hook", "unknown"]).exits(1);
    sandbox.run(&["hook"]).exits(1);
    assert_eq!(std::fs::read_dir(&sandbox.home).unwrap().count(), 0);
}

#[test]
fn a_malformed_payload_never_loses_a_stop() {
    let deep = format!("\"extra\": {}{}}}", "[".repeat(500), "]".repeat(500));
    let past_the_limit = format!("\"last_assistant_message\": \"{}\"}}", "x".repeat(64 << 20));
    let endings: [&[u8]; 8] = [
        br#""last_assistant_message": "half \ud83d"}"#,
        b"\"last_assistant_message\": \"bad \xff bytes\"}",
        b"\"last_assistant_message\": \"a raw\nline\"}",
        br#""last_assistant_message": "cut o"#,
        br#""last_assistant_message": 7, "transcript_path": [], "background_tasks": "x", "agent_type": null}"#,
        br#""tokens": NaN} trailing"#,
        deep.as_bytes(),
        past_the_limit.as_bytes(),
    ];
    for (ending, host) in endings.into_iter().zip(["codex", "claude"].into_iter().cycle()) {
        let sandbox = Sandbox::new();
        let beginning = br#"{"session_id": "s", "hook_event_name": "SubagentStop", "agent_id": "a", "#;
        sandbox.cli(&["hook", host]).stdin([beginning, ending].concat()).run().success();
        assert_eq!(state(&sandbox, host, "a"), "stopped", "{}", ending[..20].escape_ascii());
    }
}

#[test]
fn a_report_is_cut_only_for_a_caller_that_gets_it_from_its_host() {
    let (sandbox, report) = (Sandbox::new(), "é".repeat(1000));
    sandbox.hook("codex", stop("a", &report));
    sandbox.hook("codex", stop("huge", &"é".repeat(1 << 20)));
    let cursor_stop = json!({"hook_event_name": "subagentStop", "subagent_id": "a", "summary": report});
    sandbox.hook("cursor", cursor_stop);
    let mut mcp = sandbox.mcp();
    let mut shown = |host, id, thread, details| {
        mcp.meta = json!({"sessionId": "s", "threadId": thread});
        let result = mcp.wait(json!({"targets": [agent(host, id)], "details": details}));
        result["ready"][0]["result"].as_str().unwrap().to_owned()
    };
    assert_eq!(shown("codex", "a", "s", false).trim_end_matches('…'), "é".repeat(300));
    for (host, thread, details) in [("codex", "s", true), ("codex", "sibling", false), ("cursor", "s", false)] {
        assert_eq!(shown(host, "a", thread, details), report);
    }
    let huge = shown("codex", "huge", "s", true);
    assert!(huge.len().abs_diff(1 << 20) < 200 && huge.contains("bytes cut"));
}

#[test]
fn a_task_path_is_taken_only_from_the_workers_own_header() {
    let header = |id, parent| {
        let spawn = json!({"parent_thread_id": parent, "agent_path": "/root/review"});
        json!({"type": "session_meta", "payload": {"id": id, "source": {"subagent": {"thread_spawn": spawn}}}})
    };
    for (transcript, expected) in [
        (format!("{}\n", header("a", "s")), "stopped"),
        (format!("{}\n", header("other", "s")), "unknown"),
        (format!("{}\n", header("a", "other")), "unknown"),
        (format!("{{}}\n{}\n", header("a", "s")), "unknown"),
    ] {
        let sandbox = Sandbox::new();
        let path = sandbox.write("rollout.jsonl", &transcript);
        sandbox.hook("codex", with(stop("a", "done"), json!({"agent_transcript_path": path})));
        assert_eq!(state(&sandbox, "codex", "/root/review"), expected, "{transcript}");
    }
}

#[test]
fn a_run_too_short_for_any_look_still_counts_as_running() {
    let sandbox = Sandbox::new();
    let wait = sandbox.block(json!({"targets": [with(agent("codex", "a"), json!({"states": ["running"]}))]}));
    wait.send(SIGSTOP);
    sandbox.hook("codex", start("a"));
    sandbox.hook("codex", stop("a", "done"));
    wait.send(SIGCONT);
    assert_has(&wait.result(), json!({"status": "matched", "ready": [{"state": "running"}]}));
}

#[test]
fn a_claude_stop_that_another_hook_refuses_is_not_the_report() {
    let sandbox = Sandbox::new();
    let (meta, transcript) =
        ("s/subagents/agent-a.meta.json", json!({"transcript_path": sandbox.write("s.jsonl", "")}));
    sandbox.write(meta, r#"{"requestShape": "background"}"#);
    sandbox.hook("claude", with(start("a"), transcript.clone()));
    let mut wait = sandbox.block(json!({"targets": [agent("claude", "a")]}));
    for report in ["premature", "final"] {
        sandbox.hook("claude", with(stop("a", report), transcript.clone()));
        wait.until_blocked();
    }
    sandbox.write(meta, r#"{"requestShape": "background", "finished": true}"#);
    assert_eq!(wait.result()["ready"][0]["result"], "final");
}

#[test]
fn a_name_passes_to_a_new_agent_only_if_its_holder_has_ended() {
    let sandbox = Sandbox::new();
    let spawn = |id: &str| {
        let response = json!({"agentId": id, "status": "async_launched"});
        sandbox.hook("claude", after_call("Agent", json!({"name": "reviewer"}), response));
    };
    spawn("a");
    sandbox.hook("claude", stop("a", "first"));
    spawn("b");
    assert_eq!(state(&sandbox, "claude", "reviewer"), "running");
    spawn("c");
    sandbox.hook("claude", stop("b", "second"));
    assert_refused(&sandbox.look(agent("claude", "reviewer")), "could mean b or c");
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_worker_is_blocked_until_its_own_command_runs() {
    let sandbox = Sandbox::new();
    let prompt = json!({"hook_event_name": "PermissionRequest", "session_id": "s", "agent_id": "a",
        "tool_name": "Bash", "tool_input": {"command": "sh 'slow one'"}});
    sandbox.write("prompt", prompt.to_string());
    let hold = |file: &str| format!("until [ -e {file} ] || [ ! -e prompt ]; do sleep 0.05; done");
    sandbox.write("other", format!("touch asked; {}", hold("approved")));
    sandbox.write("slow one", hold("never"));
    let script = "CLAUDE_PID=$$ \"$0\" hook claude < prompt; sh other; sh 'slow one'; exit";
    let _host = sandbox.program("sh").args(["-c", script, BINARY]).spawn();
    until("the prompt is open", || sandbox.path("asked").exists());
    assert_eq!(state(&sandbox, "claude", "a"), "blocked");
    sandbox.write("approved", "");
    until("the worker runs", || state(&sandbox, "claude", "a") == "running");
}

#[test]
fn a_card_tells_what_has_happened_since_the_worker_answered() {
    let sandbox = Sandbox::new();
    let note = |list: &str, id| sandbox.look(agent("codex", id))[list][0]["note"].take();
    sandbox.hook("codex", stop("a", "delegated"));
    let spawn = after_call("spawn_agent", json!({}), json!({"agent_id": "child"}));
    sandbox.hook("codex", with(spawn, json!({"agent_id": "a"})));
    sandbox.hook("codex", start("child"));
    let close =
        after_call("multi_agent_v1close_agent", json!({"target": "child"}), json!({"previous_status": "running"}));
    sandbox.hook("codex", close);
    assert_eq!(note("failed", "a"), "after its answer, its worker child ended as aborted");
    assert_eq!(sandbox.look(with(agent("codex", "a"), json!({"states": ["stopped"]})))["status"], "matched");

    sandbox.hook("codex", stop("b", "first"));
    sandbox.hook("codex", after_call("collaborationsend_message", json!({"target": "b"}), json!({})));
    assert!(note("ready", "b").as_str().unwrap().contains("it was sent a message"));
    sandbox.hook("codex", start("b"));
    sandbox.hook("codex", stop("b", "second"));
    assert_has(&sandbox.look(agent("codex", "b")), json!({"status": "matched", "ready": [{"note": null}]}));
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs libfaketime")]
#[test]
fn a_worker_is_held_up_by_its_detached_job_and_fails_with_it() {
    let Some(clock) = Clock::stopped() else { return };
    for (code, status) in [(0, "matched"), (3, "failed")] {
        let sandbox = Sandbox::new();
        sandbox.hook("codex", stop("a", "the tests are running"));
        let job = sandbox.cli(&["run", "--name", "tests", "--", "sh", "-c", &format!("cat; exit {code}")]);
        let job = job.env("CODEX_SESSION_ID", "s").env("CODEX_THREAD_ID", "a").open_stdin().spawn();
        until("the job holds the worker", || sandbox.look(agent("codex", "a"))["pending"][0]["state"] == "idle");
        let request = json!({"targets": [agent("codex", "a")]});
        clock.stop_ahead(1);
        let interim = clock.govern(sandbox.waiter(request.clone())).run().json();
        assert_has(&interim, json!({"status": "interrupted", "pending": [{"result": "the tests are running"}]}));
        let wait = sandbox.block(request);
        job.finish();
        assert_eq!(wait.result()["status"], status);
    }
}
