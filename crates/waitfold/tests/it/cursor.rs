//! Cursor, which was never run. The payloads have the shapes that its documentation and users' public captures show, with
//! values of our own. The documented `subagentStop` has a task and no id, and a captured one has an id and no task.

use std::path::Path;

use crate::support::*;

/// Each line is `{"hook": PAYLOAD}` or `{"expect": {AGENT: STATE}}`.
const SESSION: &str = include_str!("../fixtures/cursor/session.jsonl");
const SANDBOX: &str = ".cursor/sandbox.json";

/// Sends each event to every one of `routes`, which are the arguments of a hook.
fn play(routes: &[&[&str]]) {
    let sandbox = Sandbox::new();
    for step in SESSION.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        if let Some(states) = step["expect"].as_object() {
            for (id, state) in states {
                let result =
                    sandbox.look(json!({"kind": "agent", "provider": "cursor", "session": "talk-1", "id": id}));
                let card =
                    ["ready", "failed", "pending"].map(|group| &result[group][0]).into_iter().find(|it| it.is_object());
                assert_eq!(&card.unwrap()["state"], state, "{step}: {result}");
            }
            continue;
        }
        let event = &step["hook"]["hook_event_name"];
        let run = |args: &[&str]| sandbox.cli(args).stdin(step["hook"].to_string()).run().success();
        let reply = if event == "subagentStart" { json!({"permission": "allow"}) } else { json!({}) };
        for route in routes {
            assert_eq!(run(route).json(), reply, "{route:?}: {step}");
        }
        if event == "stop" {
            // Cursor would take any text from Claude Code's waking hook for a follow-up.
            assert_eq!(run(&["hook", "claude", "--rewake"]).stdout, "");
        }
    }
    let listed = sandbox.run(&["agents"]).json();
    assert_has(&listed["agents"], json!(vec![json!({"provider": "cursor"}); 4]));
}

#[test]
fn its_own_hooks_tell_of_subagents() {
    play(&[&["hook", "cursor"]]);
}

#[test]
fn claude_codes_hooks_tell_the_same() {
    play(&[&["hook", "claude"]]);
}

#[test]
fn both_together_count_once_with_or_without_arguments() {
    play(&[&["hook", "cursor"], &["hook", "claude"], &[]]);
}

/// The server as `setup` wrote it, started in `folder`, with `workspace` in place of the variable.
fn server(sandbox: &Sandbox, folder: &Path, workspace: &str) -> Mcp {
    sandbox.run(&["setup", "cursor"]).success();
    let config: Value = serde_json::from_str(&sandbox.read(sandbox.home.join(".cursor/mcp.json"))).unwrap();
    let args = config["mcpServers"]["waitfold"]["args"].as_array().unwrap().iter();
    let args = args.map(|arg| arg.as_str().unwrap().replace("${workspaceFolder}", workspace));
    Mcp::start(sandbox.cli(&[]).args(args).cwd(folder), Handshake::Initialize, json!({}))
}

fn locked_project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.git(&["init", "-q"]);
    sandbox.write("build.lock", "held");
    sandbox
}

fn unlocked() -> Value {
    json!({"targets": [{"kind": "file", "path": "build.lock", "event": "missing"}], "timeout": ONE_LOOK})
}

#[test]
fn the_project_reaches_a_server_that_starts_at_home() {
    let sandbox = locked_project();
    let mut mcp = server(&sandbox, &sandbox.home, sandbox.project.to_str().unwrap());
    assert_has(&mcp.wait(unlocked()), json!({"status": "timed_out"}));
    sandbox.signal("from-shell", &[]);
    mcp.call("signal", json!({"key": "from-tool"}));
    sandbox.run(&["run", "--name", "build", "--", BINARY, "--version"]).success();
    let targets =
        json!([{"kind": "signal", "key": "from-shell"}, {"kind": "file", "path": "build.lock", "text": "held"}]);
    assert_has(
        &mcp.wait(json!({"targets": targets, "jobs": ["build"], "timeout": "30s"})),
        json!({"status": "matched"}),
    );
    assert_has(&sandbox.look(json!({"kind": "signal", "key": "from-tool"})), json!({"status": "matched"}));
}

#[test]
fn a_server_that_is_not_told_the_project_never_guesses() {
    let sandbox = locked_project();
    let older = sandbox.cli(&["--provider", "cursor", "serve"]).cwd(&sandbox.home);
    let mut servers = vec![Mcp::start(older, Handshake::Initialize, json!({}))];
    for workspace in ["${workspaceFolder}", "", "~"] {
        servers.extend([&sandbox.home, &sandbox.tmp].map(|folder| server(&sandbox, folder, workspace)));
    }
    for mut mcp in servers {
        assert_refused(&mcp.wait(unlocked()), "which project is open");
        assert_refused(&mcp.wait(with(unlocked(), json!({"cwd": "."}))), "which project is open");
        assert_refused(&mcp.call("signal", json!({"key": "go"})), "which project is open");
        assert_has(&mcp.wait(with(unlocked(), json!({"cwd": sandbox.project}))), json!({"status": "timed_out"}));
    }
}

#[test]
fn a_wait_that_named_its_folder_goes_on_there() {
    let sandbox = locked_project();
    let serve = sandbox.cli(&["--provider", "cursor", "serve", "--call-limit", "1s"]).cwd(&sandbox.home);
    let mut mcp = Mcp::start(serve, Handshake::Initialize, json!({}));
    let first = mcp.wait(with(unlocked(), json!({"cwd": sandbox.project, "timeout": "60s"})));
    assert_has(&mcp.wait(first["continue_wait"].clone()), json!({"status": "pending"}));
}

#[test]
fn a_server_that_starts_in_a_checkout_needs_no_variable() {
    let sandbox = locked_project();
    assert_has(
        &server(&sandbox, &sandbox.project, "${workspaceFolder}").wait(unlocked()),
        json!({"status": "timed_out"}),
    );
}

fn sandbox_problems(sandbox: &Sandbox) -> Vec<Value> {
    let diagnosis = sandbox.run(&["doctor", "cursor"]).json();
    let findings = diagnosis["findings"].as_array().unwrap().iter();
    findings.filter(|finding| finding["check"] == "sandbox").map(|finding| finding["problem"].clone()).collect()
}

#[test]
fn the_sandbox_is_given_the_store_until_removal() {
    let sandbox = Sandbox::new();
    let original = "\u{feff}{\r\n\t// mine\r\n\t\"additionalReadwritePaths\": [ \"/srv/cache\" ]\r\n}";
    let path = sandbox.write(sandbox.home.join(SANDBOX), original);
    sandbox.run(&["setup", "cursor"]).success();
    let written = sandbox.read(&path);
    assert!(written.contains(&json!(sandbox.db.parent()).to_string()) && written.contains("/srv/cache"), "{written}");
    assert_eq!(sandbox_problems(&sandbox), [""; 0]);

    sandbox.write(&path, original);
    assert!(sandbox_problems(&sandbox)[0].to_string().contains("cannot write the store"));
    sandbox.write(&path, written);
    sandbox.write(SANDBOX, r#"{"type": "workspace_readonly"}"#);
    assert!(sandbox_problems(&sandbox)[0].to_string().contains("read-only"));

    sandbox.run(&["setup", "cursor", "--remove"]).success();
    assert_eq!(sandbox.read(&path), original);
    assert_eq!(path.parent().unwrap().read_dir().unwrap().count(), 1);
}

#[test]
fn a_folder_that_holds_more_than_the_store_is_not_opened() {
    let sandbox = Sandbox::new();
    sandbox.run(&["--db", "store.sqlite3", "setup", "cursor"]).success();
    assert!(!sandbox.home.join(SANDBOX).exists());
}

#[test]
fn removal_keeps_what_the_user_wrote_before_or_after_setup() {
    let sandbox = Sandbox::new();
    let path = sandbox.home.join(SANDBOX);
    sandbox.run(&["setup", "cursor"]).success();
    let by_hand = sandbox.read(&path);
    sandbox.write(&path, by_hand.replacen('{', "{\"disableTmpWrite\": true,", 1));
    sandbox.run(&["--db", "~/moved/store", "setup", "cursor"]).success();
    assert!(sandbox.read(&path).contains("moved") && !sandbox.read(&path).contains(".local"));
    sandbox.run(&["setup", "cursor", "--remove"]).success();
    assert_eq!(serde_json::from_str::<Value>(&sandbox.read(&path)).unwrap(), json!({"disableTmpWrite": true}));

    sandbox.write(&path, &by_hand);
    sandbox.run(&["setup", "cursor"]).success();
    sandbox.run(&["setup", "cursor", "--remove"]).success();
    assert_eq!(sandbox.read(&path), by_hand);
}
