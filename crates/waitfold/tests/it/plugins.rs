//! dsh and opencode: our plugins' payloads, `wait_for_agent`, and their set-up. `tests/hosts` runs the hosts.

use std::io::Write;

use crate::support::hooks::{SESSION, agent};
use crate::support::{BINARY, Handshake, Mcp, Sandbox, Value, assert_has, assert_refused, json, until, with};

const HOSTS: [&str; 2] = ["dsh", "opencode"];

fn event(name: &str, run: &str) -> Value {
    json!({"hook_event_name": name, "session_id": SESSION, "agent_id": "child", "run_id": run})
}

fn end(run: &str, outcome: &str, report: &str) -> Value {
    with(event("end", run), json!({"outcome": outcome, "report": report}))
}

fn server(sandbox: &Sandbox, host: &str) -> Mcp {
    Mcp::start(sandbox.cli(&["--provider", host, "serve"]), Handshake::Initialize, json!({}))
}

fn glance(mcp: &mut Mcp, more: Value) -> Value {
    mcp.call("wait_for_agent", with(json!({"agent_id": "child", "timeout_ms": 1}), more))
}

#[test]
fn only_an_end_settles_an_agent() {
    for host in HOSTS {
        let sandbox = Sandbox::new();
        let mut mcp = server(&sandbox, host);
        let steps = [
            ("start", "running", "running"),
            ("blocked", "blocked", "running"),
            ("active", "running", "running"),
            ("idle", "idle", "idle"),
            ("unheard-of", "idle", "idle"),
        ];
        for (name, state, status) in steps {
            sandbox.hook(host, event(name, "1"));
            assert_has(&sandbox.look(agent(host, "child")), json!({"pending": [{"state": state}]}));
            assert_eq!(glance(&mut mcp, json!({})), json!({"settled": false, "status": status, "agent_id": "child"}));
        }
        let call = mcp.begin("wait_for_agent", json!({"agent_id": "child", "timeout_ms": 300_000}));
        mcp.server.until_blocked();
        sandbox.hook(host, end("1", "stopped", "final"));
        assert_eq!(
            mcp.result(call),
            json!({"settled": true, "status": "settled", "agent_id": "child", "report": "final"})
        );
    }
}

#[test]
fn each_run_has_its_own_outcome_and_report() {
    let sandbox = Sandbox::new();
    let mut mcp = server(&sandbox, "dsh");
    let runs = [
        ("1", "stopped", json!({"settled": true, "outcome": null, "report": "same"})),
        ("2", "stopped", json!({"settled": true, "outcome": null, "report": "same"})),
        ("3", "error", json!({"settled": true, "outcome": "error"})),
        ("4", "aborted", json!({"settled": true, "outcome": "aborted"})),
        ("5", "unheard-of", json!({"settled": true, "outcome": "error"})),
        ("6", "lost", json!({"settled": false, "status": "ready"})),
    ];
    for (run, outcome, answer) in runs {
        sandbox.hook("dsh", event("start", run));
        assert_has(&glance(&mut mcp, json!({})), json!({"status": "running", "report": null}));
        sandbox.hook("dsh", end(run, outcome, "same"));
        assert_has(&glance(&mut mcp, json!({})), answer);
    }
}

#[test]
fn a_report_is_cut_only_for_a_caller_that_gets_it_anyway() {
    let (sandbox, report) = (Sandbox::new(), "word ".repeat(200));
    let mut mcp = server(&sandbox, "opencode");
    sandbox.hook("opencode", end("1", "stopped", &report));
    let sibling = json!({"provider": "opencode", "session": SESSION, "subagent": "sibling"});
    assert!(glance(&mut mcp, json!({}))["report"].as_str().unwrap().len() < 310);
    assert_eq!(glance(&mut mcp, json!({"details": true}))["report"], report);
    assert_eq!(glance(&mut mcp, json!({"_caller": sibling}))["report"], report);

    sandbox.hook("opencode", with(end("2", "stopped", &report), json!({"undelivered": true})));
    assert_has(&glance(&mut mcp, json!({})), json!({"report": report, "note": null}));
}

#[test]
fn a_question_that_cannot_work_is_refused() {
    let sandbox = Sandbox::new();
    let mut mcp = server(&sandbox, "dsh");
    assert_refused(&glance(&mut mcp, json!({"timeout_ms": 0})), "timeout_ms");
    assert_refused(&glance(&mut mcp, json!({"timeout_ms": 300_001})), "300000");
    assert_refused(&glance(&mut mcp, json!({"agent_id": ""})), "agent_id");
    assert_refused(&glance(&mut mcp, json!({})), "no such agent");
    assert!(server(&sandbox, "gemini").tools().iter().all(|tool| tool["name"] != "wait_for_agent"));
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_killed_host_leaves_its_agent_lost() {
    let hosts = [
        ("dsh", "node", "WAITFOLD_DSH_PID=$$"),
        ("dsh", "bin/dsh", ""),
        ("dsh", "dsh/lib/bin.js", ""),
        ("opencode", "bun", "OPENCODE_PID=$$"),
    ];
    for (host, program, variable) in hosts {
        let sandbox = Sandbox::new();
        let script =
            sandbox.script(program, &format!("read -r line; echo \"$line\" | {variable} \"$1\" hook {host}; read _"));
        let mut process = sandbox.program(script).arg(BINARY).open_stdin().spawn();
        writeln!(process.child.stdin.as_mut().unwrap(), "{}", event("start", "1")).unwrap();
        until("the hook has replied", || !process.stdout().is_empty());
        assert_has(&sandbox.look(agent(host, "child")), json!({"pending": [{"state": "running"}]}));
        drop(process);
        assert_has(&sandbox.look(agent(host, "child")), json!({"failed": [{"state": "lost"}]}));
    }
}

fn setup(sandbox: &Sandbox, args: &[&str]) -> Value {
    sandbox.cli(&["setup"]).args(args).run().success().json()
}

#[test]
fn setup_pins_the_command_in_the_plugin_and_removal_leaves_nothing() {
    for (host, plugin) in [("dsh", ".dsh/waitfold.mjs"), ("opencode", ".config/opencode/plugins/waitfold.js")] {
        let sandbox = Sandbox::new();
        assert_eq!(setup(&sandbox, &[host])["status"], "installed");
        let command = json!([crate::support::real_path(BINARY.as_ref()), "--db", sandbox.db]);
        assert!(sandbox.read(sandbox.home.join(plugin)).contains(&format!("= {command};")));
        assert_eq!(setup(&sandbox, &[host])["status"], "unchanged");
        assert_eq!(setup(&sandbox, &[host, "--remove"])["status"], "removed");
        assert_eq!(sandbox.home.read_dir().unwrap().count(), 0);
    }
}

#[test]
fn removal_restores_the_users_config_byte_for_byte() {
    let configs = [
        ("dsh", ".dsh/cordis.patch.yml", "# Nothing yet.\n[]\n"),
        (
            "dsh",
            ".dsh/cordis.patch.yml",
            "\u{feff}- insert:\r\n    - id: mine # why\r\n      name: !!js process.env.X\r\n",
        ),
        ("opencode", ".config/opencode/opencode.jsonc", "{ // why\n\t\"mcp\": {\"mine\": {\"type\": \"remote\"},},\n}"),
        ("opencode", ".config/opencode/opencode.json", "{\r\n  \"model\": \"m\"\r\n}\r\n"),
    ];
    for (host, path, theirs) in configs {
        let sandbox = Sandbox::new();
        let path = sandbox.write(sandbox.home.join(path), theirs);
        setup(&sandbox, &[host]);
        assert!(sandbox.read(&path).contains("86430000"), "{}", sandbox.read(&path));
        // Node's timers overflow past 2^31-1 ms.
        setup(&sandbox, &[host, "--max-wait", "100d"]);
        assert!(sandbox.read(&path).contains("2147483000"), "{}", sandbox.read(&path));
        setup(&sandbox, &[host, "--remove"]);
        assert_eq!(sandbox.read(&path), theirs);
    }
}

#[test]
fn dsh_keeps_what_the_user_added_to_our_patch() {
    let sandbox = Sandbox::new();
    let patch = sandbox.home.join(".dsh/cordis.patch.yml");
    setup(&sandbox, &["dsh"]);
    sandbox.append(&patch, "    - id: mine\n      name: mine.mjs\n");
    assert_eq!(setup(&sandbox, &["dsh"])["status"], "unchanged");
    setup(&sandbox, &["dsh", "--remove"]);
    assert_eq!(sandbox.read(&patch), "- insert:\n    - id: mine\n      name: mine.mjs\n");
}

#[test]
fn opencode_is_removed_from_the_file_that_it_was_put_in() {
    let sandbox = Sandbox::new();
    setup(&sandbox, &["opencode", "--project", "."]);
    assert!(sandbox.path(".opencode/plugins/waitfold.js").exists() && sandbox.path(".opencode/opencode.json").exists());
    let later = sandbox.write(".opencode/opencode.jsonc", "{}");
    setup(&sandbox, &["opencode", "--project", ".", "--remove"]);
    let left: Vec<_> = sandbox.path(".opencode").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(left, [later]);
}

#[test]
fn a_broken_patch_is_named_and_no_plugin_is_written() {
    let sandbox = Sandbox::new();
    sandbox.write(sandbox.home.join(".dsh/cordis.patch.yml"), "# A map.\nplugins: {}\n");
    assert_refused(&sandbox.run(&["setup", "dsh"]).json(), "line 2");
    assert!(!sandbox.home.join(".dsh/waitfold.mjs").exists());
}
