//! The request, the flags, the result and the limits of `waitfold wait`.

use jiff::Timestamp;

use crate::support::*;

fn path(name: &str) -> Value {
    json!({"kind": "file", "path": name})
}

#[test]
fn a_bad_request_is_refused_with_its_field() {
    let target = |condition: Value| json!({"targets": [condition]});
    let cases = [
        (json!({"targets": []}), "targets"),
        (json!({"mode": "most"}), "mode"),
        (json!({"mode": "quorum"}), "quorum"),
        (json!({"quorum": 0}), "quorum"),
        (json!({"quorum": 2}), "quorum"),
        (json!({"timeout": "soon"}), "timeout"),
        (json!({"timeout": -1}), "timeout"),
        (json!({"timeout": "366d"}), "365"),
        (json!({"timeout": 1e300}), "timeout"),
        (json!({"deadline": "2030-01-01T00:00:00"}), "deadline"),
        (json!({"deadline": "9000-01-01T00:00:00Z", "targets": [path("absent")]}), "365"),
        (json!({"interval": 0.01}), "interval"),
        (json!({"provider": "codx"}), "codex"),
        (json!({"wakeon": []}), "wake_on"),
        (target(json!({"kind": "fille"})), "targets[0].kind"),
        (target(json!({"kind": "file"})), "path"),
        (target(with(path("a"), json!({"event": "contains"}))), "targets[0].text"),
        (target(with(path("a"), json!({"event": "missing", "text": "x"}))), "targets[0].text"),
        (target(with(path("a"), json!({"regex": "("}))), "targets[0].regex"),
        (target(with(path("a"), json!({"text": ""}))), "targets[0].text"),
        (target(json!({"kind": "http", "url": "ftp://localhost/"})), "targets[0].url"),
        (target(json!({"kind": "command", "argv": []})), "targets[0].argv"),
        (target(json!({"kind": "signal", "key": "k", "after": -1})), "targets[0].after"),
        (target(json!({"kind": "agent", "id": "a", "states": ["done"]})), "targets[0].states"),
    ];
    let sandbox = Sandbox::new();
    for (fields, cause) in cases {
        assert_refused(&sandbox.waiter(with(target(path(".")), fields)).run().exits(2).json(), cause);
    }
    assert_refused(&sandbox.run(&["wait", "--file", "absent", "--output", "/dev/null/saved.json"]).json(), "--output");
    assert!(!sandbox.db.exists());
}

#[test]
fn a_request_file_is_read_however_it_was_saved() {
    let sandbox = Sandbox::new();
    let text = format!("{:#}\n", json!({"targets": [with(path("."), json!({"label": "é"}))]}));
    for bytes in [
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("{{\"request\": {text}}}").into_bytes(),
    ] {
        sandbox.write("request.json", bytes);
        assert_eq!(sandbox.run(&["wait", "--request", "request.json"]).json()["ready"][0]["label"], "é");
    }
    assert_refused(&sandbox.cli(&["wait"]).stdin("{\n\"targets\": [").run().json(), "line 2");
}

#[test]
fn timeouts_become_a_deadline() {
    let sandbox = Sandbox::new();
    for (timeout, seconds) in [(json!(null), 600), (json!(90), 90), (json!("4m30s"), 270), (json!("365d"), 31_536_000)]
    {
        let before = Timestamp::now().as_second();
        let result = sandbox.wait(json!({"targets": [path(".")], "timeout": timeout}));
        let began = result["deadline"].as_str().unwrap().parse::<Timestamp>().unwrap().as_second() - seconds;
        assert!((before..=Timestamp::now().as_second() + 1).contains(&began), "{result}");
    }
    let expired = |name| json!({"targets": [path(name)], "timeout": "1h", "deadline": "2020-01-01T02:00:00+02:00"});
    assert_has(&sandbox.wait(expired(".")), json!({"status": "matched", "deadline": "2020-01-01T00:00:00Z"}));
    let again = sandbox.wait(sandbox.wait(expired("absent"))["continue_wait"].take());
    assert_has(&again, json!({"status": "timed_out", "deadline": "2020-01-01T00:00:00Z"}));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn flags_give_each_verdict_its_exit_code() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "-v ready\n");
    sandbox.signal("k", &["--state", "done"]);
    #[rustfmt::skip]
    let cases = [
        ("--file log --contains -v --label build", 0, json!({"ready": [{"label": "build", "line": "-v ready"}]})),
        ("--file log --file absent --timeout 1ms", 124, json!({"progress": {"ready": 1, "required": 2, "total": 2}})),
        ("--file absent --signal k --state done --any", 0, json!({"status": "matched", "pending": [{}]})),
        ("--file absent --missing --file log --file other --quorum 2", 0, json!({"ready": [{}, {}]})),
        ("--file log --wake-on --signal k", 3, json!({"status": "interrupted", "triggered": [{"state": "done"}]})),
        ("--file log --regex x --fail-text ready --file absent", 1, json!({"status": "failed", "pending": [{}]})),
        ("--file log --regex x --fail-text ready --signal k --any", 0, json!({"status": "matched", "failed": [{}]})),
        ("--command false --exit-code 1 --details", 0, json!({"targets": [{"matched": true}]})),
        ("--contains x --file log", 2, json!({"status": "error"})),
        ("--file log --wake-on", 2, json!({"status": "error"})),
        ("--file log --any --all", 2, json!({"status": "error"})),
        ("--signal k --settle 1s", 2, json!({"status": "error"})),
    ];
    for (flags, code, expected) in cases {
        assert_has(&sandbox.cli(&["wait"]).args(flags.split(' ')).run().exits(code).json(), expected);
    }
    assert_refused(&sandbox.run(&["wait", "--command", "ls | wc"]).json(), "sh -c");
}

#[test]
fn a_signal_ends_the_wait_with_its_progress_printed_and_saved() {
    let sandbox = Sandbox::new();
    let wait = sandbox.cli(&["wait", "--file", ".", "--file", "out", "--output", "saved.json"]).spawn().blocked();
    wait.send(SIGTERM);
    let ended = wait.finish().exits(143);
    assert_has(&ended.json(), json!({"status": "cancelled", "progress": {"ready": 1}}));
    assert_eq!(sandbox.read("saved.json"), ended.stdout);
    sandbox.write("out", "");
    assert_has(&sandbox.wait(ended.json()["continue_wait"].take()), json!({"status": "matched", "ready": [{}]}));
}

#[cfg_attr(windows, ignore = "no name may hold a control character")]
#[test]
fn text_output_cannot_drive_a_terminal() {
    let (sandbox, hostile) = (Sandbox::new(), "x\x1b]0;title\x07\x1b[2J\u{9b}1m\x08\u{202e}y");
    sandbox.write(hostile, hostile);
    sandbox.signal(hostile, &["--state", hostile, "--data", &json!({hostile: hostile}).to_string()]);
    sandbox.hook("codex", hooks::stop(hostile, &format!("{hostile}\n{hostile}")));
    for args in [
        &["wait", "--file", hostile, "--contains", "x", "--signal", hostile, "--agent", hostile][..],
        &["wait", "--command", &format!("echo '{hostile}'"), "--label", hostile],
        &["wait", "--request", &format!("absent{hostile}")],
        &["wait", &format!("--{hostile}")],
        &["agents"],
        &["allow", "command", hostile],
    ] {
        let ended = sandbox.cli(&["--text"]).args(args).run();
        let shown = ended.stdout + &ended.stderr;
        assert!(shown.contains('x'), "{shown:?}");
        assert!(!shown.contains(|c: char| c != '\n' && (c.is_control() || c == '\u{202e}')), "{shown:?}");
    }
}

#[test]
fn a_request_works_up_to_its_limits_and_is_refused_past_them() {
    let sandbox = Sandbox::new();
    let files =
        |count| json!({"targets": (0..count).map(|n| path(&format!("f{n}"))).collect::<Vec<_>>(), "mode": "any"});
    let wait = sandbox.block(files(10_000));
    sandbox.write("f9999", "");
    assert_has(&wait.result()["progress"], json!({"ready": 1, "total": 10_000}));
    assert_refused(&sandbox.wait(files(10_001)), "10");

    let request = json!({"targets": [path(".")]}).to_string();
    let padded = |bytes: usize| sandbox.cli(&["wait"]).stdin(" ".repeat(bytes - request.len()) + &request).run().json();
    assert_eq!(padded(8 << 20)["status"], "matched");
    assert_refused(&padded((8 << 20) + 1), "8 MiB");
}

#[test]
fn an_interrupted_json_request_exits_0_unless_the_wake_condition_failed() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "boom\n");
    for (field, code) in [("text", 0), ("fail_text", 3)] {
        let wake = with(json!({"kind": "file", "path": "log", "text": "up"}), json!({field: "boom"}));
        let request = json!({"targets": [{"kind": "file", "path": "absent"}], "wake_on": [wake]});
        assert_eq!(sandbox.waiter(request).run().exits(code).json()["status"], "interrupted");
    }
}

#[test]
fn a_key_that_is_given_twice_is_refused() {
    let sandbox = Sandbox::new();
    let twice = r#"{"targets": [{"kind": "file", "path": "absent", "path": "."}]}"#;
    for request in [twice.to_owned(), json!({"request": twice}).to_string()] {
        assert_refused(&sandbox.cli(&["wait"]).stdin(request).run().json(), "targets[0].path: is given twice");
    }
    let flags = ["wait", "--http", "localhost:1", "--json-field", "/a=1", "--json-field", "/a=2"];
    assert_refused(&sandbox.run(&flags).json(), "twice");
    let mut mcp = sandbox.mcp();
    let params = format!(r#"{{"name": "wait_for", "arguments": {twice}}}"#);
    mcp.send_line(format!(r#"{{"jsonrpc": "2.0", "id": 77, "method": "tools/call", "params": {params}}}"#));
    assert!(mcp.reply(77).to_string().contains("path: is given twice"));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_shell_operator_is_refused_unless_the_program_has_a_use_for_it() {
    let sandbox = Sandbox::new();
    sandbox.write("table", "a|b\n");
    let wait = |line| sandbox.run(&["wait", "--command", line]).json();
    for line in ["echo a|grep b", "echo a&&false", "echo a; false", "echo a ; false", "true &", r#"test "$(false)""#] {
        assert_refused(&wait(line), "sh -c");
    }
    for argv in [["echo", "|", "false"], ["test", "&&", "false"], ["echo", "a", "2>/dev/null"]] {
        assert_refused(&sandbox.look(json!({"kind": "command", "argv": argv})), "sh -c");
    }
    for line in [
        "find table -exec true {} ;",
        r"find table -exec true {} \; -exec true {} ';'",
        "sh -c 'echo a | grep a && true'",
        "echo '.items[] | select(.n > 1)' http://host/?a=1&b=2",
        "grep -q '|' table",
        "expr 2 '>' 1",
    ] {
        assert_eq!(wait(line)["status"], "matched", "{line}");
    }
}

#[cfg(unix)] // a variable is bytes only on Unix
#[test]
fn a_variable_of_ours_that_is_not_utf8_is_not_ignored() {
    let sandbox = Sandbox::new();
    let value = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"/\xff");
    for name in ["WAITFOLD_DB", "WAITFOLD_AGENT", "XDG_STATE_HOME"] {
        assert_refused(&sandbox.cli(&["signal", "k"]).env(name, value).run().exits(2).json(), name);
        let payload = with(hooks::start("a"), json!({"session_id": "s"})).to_string();
        let hook = sandbox.cli(&["hook", "claude"]).env(name, value).stdin(payload).run().success();
        assert!(hook.stderr.contains(name), "{hook:?}");
    }
    assert!(!sandbox.db.exists());
}
