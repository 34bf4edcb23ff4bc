//! `waitfold events`.

use crate::support::*;

fn parse(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn cursors(sandbox: &Sandbox, flags: &[&str]) -> Vec<u64> {
    let events = parse(&sandbox.cli(&["events"]).args(flags).run().success().stdout);
    events.iter().map(|event| event["seq"].as_u64().unwrap()).collect()
}

/// Adds `count` events on `bulk.N`, dated 1970.
fn fill(sandbox: &Sandbox, count: u32) {
    let sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) \
               INSERT INTO events (subject, topic, at, body) SELECT 'bulk.' || i, 'bulk.' || i, 0, 'no JSON' FROM n";
    rusqlite::Connection::open(&sandbox.db).unwrap().execute(sql, [count]).unwrap();
}

#[test]
fn filters_select_by_subject_cursor_time_and_count() {
    let sandbox = Sandbox::new();
    assert!(cursors(&sandbox, &[]).is_empty() && !sandbox.db.exists());
    ["a", "ab", "a b"].iter().for_each(|key| _ = sandbox.signal(key, &[]));
    fill(&sandbox, 200);
    sandbox.signal("a", &[]);
    for (flags, expected) in [
        (&[][..], (1..=204).collect()),
        (&["Signal"], vec![1, 2, 3, 204]),
        (&["signal.a"], vec![1, 204]),
        (&["signal.a b", "bulk.1"], vec![3, 4]),
        (&["signal.a%20b"], vec![3]),
        (&["--after", "1", "--limit", "70"], (2..=71).collect()),
        (&["--after", "204"], vec![]),
        (&["signal", "--last", "2"], vec![3, 204]),
        (&["signal", "--last", "9", "--after", "1"], vec![2, 3, 204]),
        (&["--last", "0"], vec![]),
        (&["--since", "1h"], vec![1, 2, 3, 204]),
        (&["--since", "2999-01-01T00:00:00+02:00"], vec![]),
    ] {
        assert_eq!(cursors(&sandbox, flags), expected, "{flags:?}");
    }
    for (flags, cause) in [
        (["jobs", "wait"], "did you mean job?"),
        (["--after", "205"], "204"),
        (["--since", "2026-01-01 09:00"], "zone"),
    ] {
        assert_refused(&sandbox.cli(&["events"]).args(flags).run().exits(2).json(), cause);
    }
}

#[cfg_attr(windows, ignore = "the folder of an open store cannot be renamed")]
#[test]
fn following_gives_each_event_once_and_outlasts_the_store() {
    let sandbox = Sandbox::new();
    let follower = sandbox.cli(&["events", "--follow", "--limit", "3"]).spawn();
    for key in ["first", "second"] {
        sandbox.signal(key, &[]);
        until("the event is printed", || follower.stdout().contains(key));
    }
    sandbox.rename(sandbox.db.parent().unwrap(), "old-store");
    sandbox.signal("third", &[]);
    let expected =
        [(1, "first"), (2, "second"), (1, "third")].map(|(seq, key)| json!({"seq": seq, "data": {"key": key}}));
    assert_has(&json!(parse(&follower.finish().success().stdout)), json!(expected));
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs /dev/full")]
#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    let sandbox = Sandbox::new();
    sandbox.signal("first", &[]);
    fill(&sandbox, 5000);
    let shell = |line: &str| sandbox.program("bash").args(["-o", "pipefail", "-c", line, BINARY]).run();
    let piped = shell(r#""$0" events --follow | head -1"#).success();
    assert_eq!((&piped.json()["seq"], &*piped.stderr), (&json!(1), ""));
    assert!(shell(r#""$0" events --text > /dev/full"#).exits(2).stderr.contains("cannot write"));
}

#[test]
fn secrets_are_left_out_and_text_cannot_drive_a_terminal() {
    let sandbox = Sandbox::new();
    sandbox.signal("deploy", &["--data", r#"{"note": "\u001b[2J\u009b", "API_Token": "hunter2", "tokens": 7}"#]);
    sandbox.signal("nested", &["--data", r#"{"X-Api-Key": "hunter2", "credentials": [{"pass": "hunter2"}]}"#]);
    sandbox.wait(json!({"targets": [{"kind": "command", "argv": ["false", "-u", "ci:hunter2"]}], "timeout": "200ms"}));
    let [json, text] = ["--json", "--text"].map(|form| sandbox.run(&["events", form]).success().stdout);
    assert!(json.contains("false …") && json.contains(r#""tokens":7"#) && !json.contains("hunter2"), "{json}");
    assert!(
        text.contains("1  signal.deploy") && !text.contains("hunter2") && !text.contains(['\x1b', '\u{9b}']),
        "{text}"
    );
}
