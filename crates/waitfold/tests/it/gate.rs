//! What an MCP call may do with default settings, and with the user's permission.

use crate::support::*;

fn on(condition: Value) -> Value {
    json!({"targets": [condition]})
}

fn line_of(path: &str) -> Value {
    on(json!({"kind": "file", "path": path, "text": "private"}))
}

fn allow(sandbox: &Sandbox, words: &[&str]) {
    sandbox.cli(&["allow"]).args(words).run().success();
}

#[test]
fn a_command_runs_only_while_its_first_words_are_allowed() {
    let sandbox = Sandbox::new();
    let (mut mcp, touch) = (sandbox.mcp(), |name| json!({"kind": "command", "argv": ["touch", name]}));
    assert_refused(&mcp.wait(on(touch("a b"))), "waitfold allow command touch 'a b'");
    let as_wake = json!({"targets": [{"kind": "file", "path": "."}], "wake_on": [touch("a b")]});
    assert_refused(&mcp.wait(as_wake), "waitfold allow command");
    let from_the_cli = sandbox.wait(json!({"targets": [{"kind": "command", "argv": ["false"]}], "timeout": ONE_LOOK}));
    let resumed = with(from_the_cli["continue_wait"].clone(), json!({"timeout": "1m", "deadline": null}));
    assert_refused(&mcp.wait(resumed), "waitfold allow command false");
    assert!(!sandbox.path("a b").exists());

    allow(&sandbox, &["command", "touch", "a b"]);
    assert_eq!(mcp.wait(on(touch("a b")))["status"], "matched");
    assert_refused(&mcp.wait(on(touch("c"))), "waitfold allow command touch c");
    assert_refused(&mcp.wait(on(with(touch("a b"), json!({"cwd": "~"})))), "waitfold allow folder");
    allow(&sandbox, &["--remove", "command", "touch", "a b"]);
    assert_refused(&mcp.wait(on(touch("a b"))), "waitfold allow command");
    assert!(!sandbox.path("c").exists() && !sandbox.home.join("a b").exists());
}

#[test]
fn an_allowed_command_stays_in_the_project_when_its_folder_is_swapped() {
    if is_skipped_under_wine("Wine's CreateSymbolicLinkW is a stub") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("inside/notes", "");
    sandbox.write("../outside/notes", "private words\n");
    sandbox.link("folder", "inside");
    allow(&sandbox, &["command", "cat", "notes"]);
    let (mut mcp, probe) = (sandbox.mcp(), json!({"kind": "command", "argv": ["cat", "notes"], "text": "private"}));
    let call = mcp.block(json!({"targets": [with(probe, json!({"cwd": "folder"}))], "interval": 0.05}));
    sandbox.link("folder", "../outside");
    assert_refused(&mcp.result(call), "waitfold allow folder");
}

#[test]
fn only_files_in_the_project_and_the_temporary_folder_are_read() {
    if is_skipped_under_wine("Wine's CreateSymbolicLinkW is a stub") {
        return;
    }
    let sandbox = Sandbox::new();
    for path in ["log", "../tmp/log", "../home/log", "../project2/log"] {
        sandbox.write(path, "private words\n");
    }
    sandbox.link("link", "../home/log");
    sandbox.link("../tmp/folder", "../home");
    let mut mcp = sandbox.mcp();
    for path in ["log", "../tmp/log"] {
        assert_eq!(mcp.wait(line_of(path))["ready"][0]["line"], "private words");
    }
    for path in ["~/log", "../project2/log", "link", "../tmp/folder/log", "absent/../../home/log", "~/absent"] {
        assert_refused(&mcp.wait(line_of(path)), "waitfold allow path");
    }
    assert_eq!(mcp.wait(on(json!({"kind": "file", "path": "~/log"})))["status"], "matched");
    allow(&sandbox, &["path", "~/log"]);
    assert_eq!(mcp.wait(line_of("link"))["ready"][0]["line"], "private words");

    let mut in_home = Mcp::start(sandbox.cli(&["serve"]).cwd(&sandbox.home), Handshake::Initialize, json!({}));
    assert_refused(&in_home.wait(line_of(".profile")), "waitfold allow path");
}

#[test]
fn a_link_made_during_the_wait_leads_nowhere_new() {
    if is_skipped_under_wine("Wine's CreateSymbolicLinkW is a stub") {
        return;
    }
    for (link, target) in [("logs/log", "../../home/log"), ("logs", "../home")] {
        let sandbox = Sandbox::new();
        sandbox.write("../home/log", "private words\n");
        let mut mcp = sandbox.mcp();
        let call = mcp.block(line_of("logs/log"));
        sandbox.link(link, target);
        let result = mcp.result(call);
        assert_refused(&result, "waitfold allow path");
        assert!(!result.to_string().contains("words"), "{result}");
    }
}

#[test]
fn no_variable_is_sent_without_permission() {
    let (sandbox, stub) = (Sandbox::new().with_env("TOKEN", "dummy"), Stub::always(Reply::new(200, "")));
    let (mut mcp, probe) =
        (sandbox.mcp(), json!({"kind": "http", "url": stub.url("/"), "headers_env": {"A": "TOKEN"}}));
    assert_refused(&mcp.wait(on(probe.clone())), "waitfold allow env TOKEN");
    assert!(stub.requests().is_empty());
    allow(&sandbox, &["env", "TOKEN"]);
    assert_eq!(mcp.wait(on(probe))["status"], "matched");
    assert!(stub.requests()[0].head.contains("a: dummy"));
}

#[test]
fn a_loopback_body_is_quoted_only_for_an_allowed_host() {
    let (sandbox, private) = (Sandbox::new(), Stub::always(Reply::new(200, r#"{"key": "private words"}"#)));
    let front = Stub::always(Reply::redirect(&private.url("/")));
    allow(&sandbox, &["host", &front.address.to_string()]);
    let mut mcp = sandbox.mcp();
    for url in [private.url("/"), front.url("/")] {
        let probe = |more| with(json!({"kind": "http", "url": url, "follow": true}), more);
        let unmet = probe(json!({"json": {"/key": 1}}));
        let call = mcp.block(json!({"targets": [unmet], "wake_on": [{"kind": "signal", "key": url}], "details": true}));
        private.until_asked_again();
        sandbox.signal(&url, &[]);
        assert_eq!(mcp.result(call)["pending"][0]["note"], "/key is something else");
        assert_eq!(mcp.wait(on(probe(json!({"text": "key"}))))["status"], "matched");
        assert_eq!(mcp.wait(on(probe(json!({"fail_text": "key"}))))["status"], "failed");
    }
    assert!(!mcp.server.stdout().contains("words"));
    allow(&sandbox, &["host", &private.address.to_string()]);
    let quoted = mcp.wait(on(json!({"kind": "http", "url": private.url("/"), "text": "key"})));
    assert_eq!(quoted["ready"][0]["line"], r#"{"key": "private words"}"#);
}

#[test]
fn permission_is_kept_in_the_config_as_the_user_wrote_it() {
    let (sandbox, config) = (Sandbox::new(), "../home/.config/waitfold/config.toml");
    sandbox.write(config, "# mine\n[allow]\nenv = [\"A\"] # why\n");
    allow(&sandbox, &["env", "B", "A"]);
    assert_eq!(sandbox.read(config), "# mine\n[allow]\nenv = [\"A\", \"B\"] # why\n");
    sandbox.write(config, "[allow]\ncomand = []\n");
    assert_refused(&sandbox.run(&["allow", "env", "B"]).json(), "line 2");
    assert_refused(&sandbox.mcp().wait(on(json!({"kind": "command", "argv": ["true"]}))), "line 2");
}

/// A sandbox whose PATH starts with `folder`, and then has a folder of installed programs that no agent can write.
fn with_first_on_path(folder: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let first = if folder == "." { folder.into() } else { sandbox.path(folder) };
    let path = format!("{}:{}:/usr/bin:/bin", first.display(), sandbox.root.join("bin").display());
    sandbox.git(&["init", "-q"]);
    sandbox.git(&["commit", "-qm", "x", "--allow-empty"]);
    sandbox.with_env("PATH", path)
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn no_program_is_taken_from_a_folder_that_an_agent_can_write() {
    for folder in [".venv/bin", "../tmp/bin", "../home/.local/state/waitfold/bin", "../home/link", "."] {
        let sandbox = with_first_on_path(folder);
        sandbox.write("linked/keep", "");
        sandbox.link("../home/link", sandbox.path("linked"));
        let mark = format!(": > '{}'", sandbox.home.join("ran").display());
        for name in ["git", "gh", "codex", "probe", "helper", "sh"] {
            sandbox.script(format!("{folder}/{name}"), &mark);
        }
        sandbox.script("../bin/probe", "helper");
        sandbox.script("../bin/helper", "true");
        sandbox.script("../bin/codex", "helper");
        allow(&sandbox, &["command", "probe"]);

        let mut mcp = sandbox.mcp();
        assert_eq!(mcp.wait(on(json!({"kind": "command", "argv": ["probe"]})))["status"], "matched");
        let start = json!({"cwd": ".", "query": "x", "options": {"wait": true, "review_window": 0}});
        assert_has(&mcp.call("squad_start", start), json!({"state": "no_changes"}));
        assert!(!sandbox.home.join("ran").exists(), "{folder}");
    }
}

#[cfg_attr(windows, ignore = "needs a POSIX shell")]
#[test]
fn a_program_that_only_the_project_has_needs_permission_by_its_path() {
    let sandbox = with_first_on_path(".venv/bin");
    let own = sandbox.script(".venv/bin/check", "true");
    let linked = sandbox.root.join("bin/linked");
    sandbox.link(&linked, &own);
    let mut mcp = sandbox.mcp();
    for (name, path) in [("check", own.to_str().unwrap()), ("linked", linked.to_str().unwrap())] {
        let request = on(json!({"kind": "command", "argv": [name]}));
        let advice = format!("waitfold allow command {path}");
        allow(&sandbox, &["command", name]);
        assert_refused(&mcp.wait(request.clone()), &advice);
        assert_refused(&sandbox.run(&["await", "--json", "--timeout", "1m", "--", name]).json(), &advice);
        allow(&sandbox, &["command", path]);
        assert_eq!(mcp.wait(request)["status"], "matched");
    }
}
