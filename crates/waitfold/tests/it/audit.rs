//! `waitfold audit`, on small transcripts.

use crate::support::*;

/// A Monday.
const DAY: &str = "2026-03-02";

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn record(second: u32, kind: &str, payload: Value) -> Value {
    json!({"timestamp": format!("{DAY}T10:00:{second:02}Z"), "type": kind, "payload": payload})
}

fn meta(more: Value) -> Value {
    record(0, "session_meta", with(json!({"id": "thread"}), more))
}

fn call(id: &str, name: &str, arguments: Value) -> Value {
    let payload = json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()});
    record(1, "response_item", payload)
}

fn script(id: &str, source: &str) -> Value {
    record(1, "response_item", json!({"type": "custom_tool_call", "call_id": id, "name": "exec", "input": source}))
}

fn output(id: &str, text: &str) -> Value {
    record(1, "response_item", json!({"type": "function_call_output", "call_id": id, "output": text}))
}

fn count(second: u32, total: u64) -> Value {
    let last = json!({"input_tokens": 1000, "cached_input_tokens": 900, "output_tokens": 10});
    let info = json!({"total_token_usage": {"input_tokens": total}, "last_token_usage": last});
    record(second, "event_msg", json!({"type": "token_count", "info": info}))
}

fn usage_record(second: u32, thread: &str) -> Value {
    record(second, "token_usage_record", json!({"thread_id": thread, "usage": {"input_tokens": 1000}}))
}

/// Four requests, of which two are polls.
fn polled_build() -> String {
    lines(&[
        meta(json!({})),
        call("a", "exec_command", json!({"cmd": "KEY=hunter2 cargo test --token hunter2"})),
        count(1, 1000),
        output("a", "Process running with session ID 71"),
        count(1, 1000),
        record(1, "event_msg", json!({"type": "token_count", "info": null})),
        call("b", "write_stdin", json!({"session_id": 71})),
        count(2, 2000),
        call("c", "write_stdin", json!({"session_id": 71, "chars": "y\n"})),
        count(3, 3000),
        call("d", "write_stdin", json!({"session_id": 71, "chars": ""})),
        count(4, 1000),
    ])
}

fn answer(id: &str, output: u64, tool: &str, input: Value) -> Value {
    let usage = json!({
        "input_tokens": 10, "cache_creation_input_tokens": 90, "cache_read_input_tokens": 900, "output_tokens": output,
    });
    let content = json!([{"type": "tool_use", "id": format!("call_{id}"), "name": tool, "input": input}]);
    let message = json!({"id": format!("msg_0123456789abcdef{id}"), "usage": usage, "content": content});
    json!({"type": "assistant", "sessionId": "s", "timestamp": format!("{DAY}T10:00:00Z"), "message": message})
}

fn audit(sandbox: &Sandbox) -> Value {
    sandbox.run(&["audit", "."]).success().json()
}

#[test]
fn polls_are_counted_once_and_traced_to_their_command() {
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl", polled_build());
    sandbox.write("copy/a.jsonl", polled_build());
    let report = audit(&sandbox);
    let host = json!({
        "host": "codex", "sessions": 1, "requests": 4, "input_tokens": 4000, "estimated_cost": 1000,
        "waiting_requests": 2, "waiting_input_tokens": 2000,
        "by_kind": [{"name": "command_poll"}], "by_subject": [{"name": "build"}], "by_week": [{"name": DAY}],
        "worst_commands": [{"name": "cargo test", "waiting_requests": 2}],
    });
    assert_has(&report, json!({"hosts": [host], "problems": []}));
    assert!(!report.to_string().contains("hunter2") && !sandbox.db.parent().unwrap().exists());
    let text = sandbox.run(&["audit", "--text", "."]).success().stdout;
    for part in ["codex: 50.0% of input went on waiting", "██████████ ", "Cost is an estimate"] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn scripts_are_read_and_a_request_with_two_usage_lines_counts_once() {
    let sandbox = Sandbox::new();
    let mut records = vec![meta(json!({}))];
    let requests = [
        [
            script("a", "await tools.exec_command({cmd: 'git push && gh run watch'})"),
            output("a", "Script running with cell ID 3"),
        ],
        [call("b", "wait", json!({"cell_id": "3"})), output("b", r#"{"session_id":88}"#)],
        [script("c", r#"text(await tools.write_stdin({session_id: 88, chars: ""}))"#), output("c", "")],
        [script("d", "await tools.write_stdin({session_id: 88}); await tools.apply_patch(p)"), output("d", "")],
        [script("e", "await tools.mcp__waitfold__wait_for({jobs: ['b']})"), output("e", "")],
    ];
    for (second, [call, output]) in (1..).zip(requests) {
        records.extend([call, usage_record(second, "thread"), output, count(second, second.into())]);
    }
    sandbox.write("a.jsonl", lines(&records));
    let kinds = json!([{"name": "command_poll"}, {"name": "script_poll"}, {"name": "waitfold"}]);
    let worst = json!([{"name": "gh run watch", "waiting_requests": 2}]);
    assert_has(&audit(&sandbox)["hosts"], json!([{"requests": 5, "by_kind": kinds, "worst_commands": worst}]));
}

#[test]
fn a_fork_does_not_count_its_parents_requests() {
    let forked = || meta(json!({"forked_from_id": "parent"}));
    let numbered = |ordinal: u64| with(usage_record(0, "thread"), json!({"ordinal": ordinal}));
    for records in [
        vec![forked(), meta(json!({"id": "parent"})), count(0, 1000), count(0, 2000), count(5, 2000), count(9, 3000)],
        vec![forked(), usage_record(0, "parent"), usage_record(0, "thread")],
        vec![meta(json!({"subagent_history_start_ordinal": 2})), numbered(1), numbered(2)],
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("a.jsonl", lines(&records));
        assert_has(&audit(&sandbox)["hosts"], json!([{"requests": 1}]));
    }
}

#[test]
fn claudes_blocks_and_copied_history_are_merged() {
    let sandbox = Sandbox::new();
    let result = json!({"tool_use_id": "call_a", "content": "Command running in background with ID: b12."});
    let mut notice = answer("n", 1, "Bash", json!({}));
    notice["message"]["model"] = "<synthetic>".into();
    let history = lines(&[
        answer("a", 5, "Bash", json!({"command": "npm run dev"})),
        json!({"type": "user", "message": {"content": [result]}}),
        answer("b", 1, "Bash", json!({"command": "sleep 30"})),
        answer("b", 5, "mcp__other__tool", json!({"command": [1]})),
        answer("c", 5, "TaskOutput", json!({"task_id": "b12"})),
        notice,
    ]);
    sandbox.write("a.jsonl", &history);
    sandbox.write("b.jsonl", history + &lines(&[answer("d", 5, "Read", json!({}))]));
    let host = json!({
        "host": "claude", "sessions": 2, "requests": 4, "input_tokens": 4000, "output_tokens": 20,
        "waiting_requests": 1, "worst_commands": [{"name": "npm run dev"}],
    });
    assert_has(&audit(&sandbox)["hosts"], json!([host]));
}

/// A Zstandard frame of one block that is stored as it is.
fn frame(bytes: &[u8]) -> Vec<u8> {
    let block = ((bytes.len() as u32) << 3 | 1).to_le_bytes();
    [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x38], &block[..3], bytes].concat()
}

#[test]
fn compressed_transcripts_are_read_unless_the_plain_one_exists() {
    let sandbox = Sandbox::new();
    let text = polled_build();
    let (first, second) = text.as_bytes().split_at(500);
    let frames = [frame(first), frame(second)].concat();
    sandbox.write("a.jsonl.zst", &frames);
    assert_has(&audit(&sandbox), json!({"hosts": [{"requests": 4}], "problems": []}));
    sandbox.write("a.jsonl.zst", &frames[..frames.len() - 9]);
    let problem = audit(&sandbox)["problems"][0]["problem"].to_string();
    assert!(problem.contains("cannot be read to its end: its compressed data is cut short"), "{problem}");
    sandbox.write("a.jsonl", text);
    assert_has(&audit(&sandbox), json!({"hosts": [{"requests": 4}], "problems": []}));
}

#[test]
fn what_cannot_be_read_is_skipped_and_reported() {
    if is_skipped_under_wine("Wine's CreateSymbolicLinkW is a stub") {
        return;
    }
    let sandbox = Sandbox::new();
    assert_refused(&sandbox.run(&["audit", "absent"]).exits(2).json(), "cannot read absent");
    sandbox.write("b.jsonl", "{\"other\": 1}\n");
    assert_refused(&sandbox.run(&["audit", "."]).exits(2).json(), "found no transcript");
    sandbox.write("a.jsonl", format!("{{\"torn\n{}\n{}", "x".repeat(17 << 20), polled_build()));
    sandbox.link("cycle", &sandbox.project);
    let skipped = "skipped 2 lines, starting with line 1, which is damaged";
    let problems = json!([{"problem": skipped}, {"problem": "is not in a known format"}]);
    assert_has(&audit(&sandbox), json!({"hosts": [{"requests": 4}], "skipped_lines": 2, "problems": problems}));
    assert!(sandbox.run(&["audit", "--text", "."]).stdout.contains(skipped));
}

#[test]
fn by_default_the_last_month_of_the_hosts_folders_is_split_at_setup() {
    let sandbox = Sandbox::new();
    assert_has(&sandbox.run(&["audit"]).success().json(), json!({"hosts": []}));
    assert!(sandbox.run(&["audit", "--text"]).stdout.contains("archived_sessions"));
    for (folder, days_ago) in [("sessions/old", 40), ("archived_sessions", 2), ("sessions/new", -2)] {
        let day = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days_ago);
        let text = polled_build().replace(DAY, &day.strftime("%F").to_string());
        sandbox.write(sandbox.home.join(".codex").join(folder).join("rollout.jsonl"), text);
    }
    let hosts = |flags: &[&str]| sandbox.cli(&["audit"]).args(flags).run().success().json()["hosts"].take();
    assert_has(&hosts(&[]), json!([{"sessions": 2, "setup": null}]));
    sandbox.write(sandbox.home.join(".agents/skills/waitfold/SKILL.md"), "");
    assert_has(&hosts(&["--days", "50"]), json!([{"setup": {"before": {"requests": 8}, "after": {"requests": 4}}}]));
    assert_has(&hosts(&["--setup-at", "2001-01-01"]), json!([{"setup": {"after": {"requests": 8}}}]));
    assert_has(&hosts(&["--provider", "claude"]), json!([]));
}

#[test]
fn a_byte_order_mark_and_letter_case_change_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("A.JSONL", format!("\u{feff}{}", polled_build()));
    assert_has(&audit(&sandbox), json!({"hosts": [{"requests": 4}], "problems": []}));
}

#[test]
fn a_script_that_may_type_is_no_poll() {
    for (arguments, polls) in [
        ("{session_id: 1, chars}", 0),
        ("{session_id: 1,\n chars:\n 'q'}", 0),
        ("{session_id: 1, chars: ['q'].join()}", 0),
        ("{...keys, session_id: 1}", 0),
        ("keys", 0),
        ("{session_id: 1,\n chars:\n ''}", 1),
        ("{session_id}", 1),
    ] {
        let sandbox = Sandbox::new();
        let call = script("a", &format!("await tools.write_stdin({arguments})"));
        sandbox.write("a.jsonl", lines(&[meta(json!({})), call, count(1, 1000)]));
        assert_eq!(audit(&sandbox)["hosts"][0]["waiting_requests"], polls, "{arguments}");
    }
}
